apiVersion: v2
name: etcd-guard
description: A validating webhook that denies changes that would cost etcd its quorum
type: application
version: 0.1.0
appVersion: 0.1.0
# Match conditions and ValidatingAdmissionPolicy are stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [etcd, quorum, admission, webhook]
annotations:
  artifacthub.io/license: Apache-2.0
