apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: otherstores.loopback.test
spec:
  group: loopback.test
  scope: Namespaced
  names: {kind: OtherStore, plural: otherstores}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
      subresources:
        status: {}
