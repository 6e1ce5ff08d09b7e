# Fleet gauges are the same on every replica, so they are combined with max().
groups:
  - name: gpuwarden-gpus
    rules:
      - alert: GPUWardenNodeNeedsReboot
        expr: max(gpuwarden_nodes_needing{remedy="reboot"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Nodes that need a reboot to get a drained GPU back: {{ $value }}."
          runbook: docs/runbook.md#gpuwardennodeneedsreboot
      - alert: GPUWardenNodeNeedsReplacement
        expr: max(gpuwarden_nodes_needing{remedy="replace"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Nodes that need a GPU replaced: {{ $value }}."
          runbook: docs/runbook.md#gpuwardennodeneedsreplacement
      - alert: GPUWardenFabricFailed
        expr: max(gpuwarden_faulty_nodes{fault="switch-failed"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Nodes on which an NVSwitch has failed: {{ $value }}."
          runbook: docs/runbook.md#gpuwardenfabricfailed
      # The alerts below keep quiet about what such an outage explains.
      - alert: GPUWardenNetworkOutage
        expr: max(gpuwarden_network_outage_nodes) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Nodes that lost InfiniBand or RoCE ports together: {{ $value }}."
          runbook: docs/runbook.md#gpuwardennetworkoutage
      - alert: GPUWardenGPUNeedsPerson
        expr: max(gpuwarden_gpus{state="needs-person"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "GPUs that stay out until a person releases them: {{ $value }}."
          runbook: docs/runbook.md#gpuwardengpuneedsperson
      - alert: GPUWardenGPUStaysOut
        expr: >-
          max by (fault) (gpuwarden_faulty_gpus{state=~"evicted|fenced",
          fault!~"ecc-contained|pcie-degraded|link-missing|application-error"}) > 0
          unless on (fault) (gpuwarden_faulty_gpus{fault="network-degraded"}
          and on () gpuwarden_network_outage_nodes > 0)
        for: 2h
        labels: {severity: info}
        annotations:
          summary: "GPUs have been out of service with {{ $labels.fault }} for two hours."
          runbook: docs/runbook.md#gpuwardengpustaysout
      - alert: GPUWardenEvictionOverdue
        expr: max(gpuwarden_overdue_pods) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Pods that are still on a bad GPU after their deadline: {{ $value }}."
          runbook: docs/runbook.md#gpuwardenevictionoverdue
      - alert: GPUWardenRepairFailed
        expr: sum(increase(gpuwarden_repair_attempts_total{result="failed"}[30m])) > 0
        labels: {severity: info}
        annotations:
          summary: "A repair attempt failed in the last 30 minutes."
          runbook: docs/runbook.md#gpuwardenrepairfailed
      - alert: GPUWardenRepairNotStarting
        expr: max(gpuwarden_repairs_not_started) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "GPUs that stay out because their repair Job can't start: {{ $value }}."
          runbook: docs/runbook.md#gpuwardenrepairnotstarting
      - alert: GPUWardenBudgetBlocking
        expr: >-
          max by (budget) (gpuwarden_budget_waiting) > 0
          unless on (budget) (gpuwarden_budget_waiting{budget="fence-only"}
          <= on () group_left () max(gpuwarden_network_outage_gpus{state="blocked"}))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "GPUs in trouble that wait for the {{ $labels.budget }} budget: {{ $value }}."
          runbook: docs/runbook.md#gpuwardenbudgetblocking
      - alert: GPUWardenBudgetNearlyFull
        expr: >-
          max by (budget) (gpuwarden_budget_used{budget=~"evict-class|fence-only"} /
          (gpuwarden_budget_limit > 0)) >= 0.8
          unless on (budget) (gpuwarden_budget_used{budget="fence-only"}
          and on () gpuwarden_network_outage_nodes > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.budget }} budget is {{ $value | humanizePercentage }} full."
          runbook: docs/runbook.md#gpuwardenbudgetnearlyfull
      - alert: GPUWardenOnlyObserving
        expr: >-
          max(gpuwarden_gpus{state="observed"})
          - (max(gpuwarden_network_outage_gpus{state="observed"}) or vector(0)) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPUs in trouble that observe mode leaves in service: {{ $value }}."
          runbook: docs/runbook.md#gpuwardenonlyobserving
  - name: gpuwarden-probes
    rules:
      - alert: GPUWardenProbeSilent
        expr: max by (state) (gpuwarden_probes{state=~"stale|missing"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "GPU nodes whose report is {{ $labels.state }}: {{ $value }}."
          runbook: docs/runbook.md#gpuwardenprobesilent
      - alert: GPUWardenProbeBlind
        expr: max(gpuwarden_probes{state="blind"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Nodes whose probe can read no GPU: {{ $value }}."
          runbook: docs/runbook.md#gpuwardenprobeblind
      - alert: GPUWardenProbeStuck
        expr: gpuwarden_probe_abandoned_workers > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "An NVML call is stuck in the driver on {{ $labels.instance }}."
          runbook: docs/runbook.md#gpuwardenprobestuck
      - alert: GPUWardenProbeCannotWrite
        expr: >-
          count by (instance) (gpuwarden_probe_state_error == 1 or
          increase(gpuwarden_probe_report_writes_total{result="error"}[5m]) > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The probe at {{ $labels.instance }} can't write its report or its state file."
          runbook: docs/runbook.md#gpuwardenprobecannotwrite
  - name: gpuwarden-controller
    rules:
      - alert: GPUWardenNoLeader
        expr: absent(gpuwarden_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No controller leads, so no GPU is fenced or released."
          runbook: docs/runbook.md#gpuwardennoleader
      - alert: GPUWardenKnownBadVersion
        expr: max(gpuwarden_known_bad_version) == 1
        labels: {severity: critical}
        annotations:
          summary: "This Kubernetes release is known bad, so no rule is made."
          runbook: docs/runbook.md#gpuwardenknownbadversion
      - alert: GPUWardenPolicyRefused
        expr: count(gpuwarden_policy_error == 1 or gpuwarden_probe_policy_error == 1) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Daemons that refuse the policy file, and keep the last good one: {{ $value }}."
          runbook: docs/runbook.md#gpuwardenpolicyrefused
      - alert: GPUWardenCertificateRefused
        expr: gpuwarden_tls_error == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The controller at {{ $labels.instance }} refuses its new TLS files."
          runbook: docs/runbook.md#gpuwardencertificaterefused
      - alert: GPUWardenCacheBehind
        expr: min by (kind) (gpuwarden_cache_current) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A controller can't watch {{ $labels.kind }}, so some or all of its work waits."
          runbook: docs/runbook.md#gpuwardencachebehind
      - alert: GPUWardenAPIErrors
        expr: sum by (code) (rate(gpuwarden_api_errors_total{code!~"404|409|410|429"}[5m])) > 0.02
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The controller's calls to the API server keep failing ({{ $labels.code }})."
          runbook: docs/runbook.md#gpuwardenapierrors
      - alert: GPUWardenQuarantineUnreadable
        expr: max(gpuwarden_unreadable_quarantines) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPUQuarantines that the controller can't read: {{ $value }}."
          runbook: docs/runbook.md#gpuwardenquarantineunreadable
      - alert: GPUWardenWebhookRefusing
        expr: sum(increase(gpuwarden_webhook_alerts_total{result="refused"}[30m])) > 0
        labels: {severity: info}
        annotations:
          summary: "An alert from Alertmanager could not become a hold."
          runbook: docs/runbook.md#gpuwardenwebhookrefusing
      - alert: GPUWardenNotificationsFailing
        expr: sum(increase(gpuwarden_notifications_total{result="failed"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "News of an incident could not be sent to the webhook."
          runbook: docs/runbook.md#gpuwardennotificationsfailing
