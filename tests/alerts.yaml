# For `promtool test rules`.
rule_files: [../charts/etcd-guard/files/alerts.yaml]
tests:
  - name: only a controller that is denied again and again raises the alert
    interval: 1m
    input_series:
      - series: etcd_guard_denials_total{job="etcd-guard", namespace="etcd-guard", caller="ops/backing-off"}
        values: 1x1 2x16 3x16 4x16
      - series: etcd_guard_denials_total{job="etcd-guard", namespace="etcd-guard", caller="ops/once"}
        values: 1x1 2x50
      - series: etcd_guard_denials_total{job="etcd-guard", namespace="etcd-guard", caller="user"}
        values: 1+1x50
    alert_rule_test:
      - eval_time: 30m
        alertname: EtcdGuardCallerStuck
        exp_alerts:
          - exp_labels: {severity: warning, caller: ops/backing-off}
            exp_annotations:
              summary: ops/backing-off keeps being denied.
              description: "A controller is waiting on an etcd. To see which, and why: kubectl get events -A --field-selector reason=Denied"
