apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: karmadas.operator.karmada.io
spec:
  group: operator.karmada.io
  scope: Namespaced
  names: {kind: Karmada, plural: karmadas}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
      subresources:
        status: {}
