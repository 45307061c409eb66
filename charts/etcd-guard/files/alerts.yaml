# The chart replaces the job and namespace in these selectors with the release's own.
groups:
  - name: etcd-guard
    rules:
      - alert: EtcdGuardDown
        expr: absent(up{job="etcd-guard", namespace="etcd-guard"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of etcd-guard is up.
          description: Changes to etcd fail, and drains stop at its Pods. To let them through, label the namespace etcd-guard.io/guard=false.
      - alert: EtcdGuardCannotJudge
        expr: >-
          sum by (outcome) (increase(etcd_guard_decisions_total{job="etcd-guard", namespace="etcd-guard",
          outcome=~"retry|undecided|overloaded|overrun|oversized|malformed"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Reviews keep ending as {{ $labels.outcome }}.
          description: The log of etcd-guard gives the reason for each.
      - alert: EtcdGuardBlind
        expr: sum(increase(etcd_guard_blind_decisions_total{job="etcd-guard", namespace="etcd-guard"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: etcd-guard judged a change without being able to read etcd.
          description: Its log names the etcd. Look for missing credentials, or a NetworkPolicy in the way.
      - alert: EtcdGuardDenying
        expr: >-
          sum by (resource) (increase(etcd_guard_decisions_total{job="etcd-guard", namespace="etcd-guard",
          outcome="denied"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Changes to {{ $labels.resource }} have been denied for half an hour.
          description: A drain or a rollout is probably waiting on an unhealthy etcd. Run kubectl etcd list -A.
      # A controller's back-off reaches 1,000 s, so a shorter window would lose sight of it between two tries.
      - alert: EtcdGuardCallerStuck
        expr: >-
          sum by (caller) (increase(etcd_guard_denials_total{job="etcd-guard", namespace="etcd-guard",
          caller!="user"}[20m])) > 0
        for: 25m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.caller }} keeps being denied."
          description: "A controller is waiting on an etcd. To see which, and why: kubectl get events -A --field-selector reason=Denied"
      - alert: EtcdGuardCertificateStuck
        expr: increase(etcd_guard_certificate_errors_total{job="etcd-guard", namespace="etcd-guard"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} cannot load, renew or publish its certificate."
          description: Its log gives the reason.
      - alert: EtcdGuardCertificateExpiring
        expr: (etcd_guard_certificate_expiry_timestamp_seconds{job="etcd-guard", namespace="etcd-guard"} > 0) - time() < 7 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The certificate of {{ $labels.pod }} expires within a week.
          description: Once it does, every change to etcd fails.
