rule_files: [../remediator.rules.yaml]
evaluation_interval: 1m

tests:
  - name: a fault that is being repaired pages nobody, until the repair is stuck
    interval: 1m
    input_series:
      - {series: 'gpuwarden_findings{node="a", code="plugin-stale-inventory", severity="critical", confidence="confirmed", attention="repairing", root="plugin-stale-inventory", role="cause"}', values: 1x40 stale}
      - {series: 'gpuwarden_findings{node="b", code="plugin-stale-inventory", severity="critical", confidence="confirmed", attention="repairing", root="plugin-stale-inventory", role="cause"}', values: 1x5 stale}
    alert_rule_test:
      - {eval_time: 20m, alertname: GPUPluginStaleInventory, exp_alerts: []}
      - {eval_time: 20m, alertname: GPURepairStuck, exp_alerts: []}
      - eval_time: 35m
        alertname: GPURepairStuck
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: critical, node: a, code: plugin-stale-inventory}
            exp_annotations:
              summary: The repair of plugin-stale-inventory on a has not finished in 30 minutes.
              runbook_url: docs/runbook.md#plugin-stale-inventory
      - {eval_time: 45m, alertname: GPURepairStuck, exp_alerts: []}

  - name: a finding with no alert of its own is not left out, and no other alerts twice
    interval: 1m
    input_series:
      - {series: 'gpuwarden_findings{node="a", code="brand-new", severity="warning", confidence="confirmed", attention="needs-person", root="brand-new", role="cause"}', values: 1x20 stale}
      - {series: 'gpuwarden_findings{node="b", code="gpu-missing", severity="critical", confidence="confirmed", attention="needs-person", root="gpu-missing", role="cause"}', values: 1x20 stale}
    alert_rule_test:
      - eval_time: 18m
        alertname: GPUOtherFinding
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: warning, node: a, code: brand-new, root: brand-new, role: cause}
            exp_annotations:
              summary: a has the finding brand-new.
              runbook_url: docs/runbook.md#brand-new
      - {eval_time: 25m, alertname: GPUOtherFinding, exp_alerts: []}

  - name: an alert outlasts a change of leader
    interval: 1m
    input_series:
      - {series: 'gpuwarden_findings{node="a", code="plugin-stale-inventory", severity="critical", confidence="confirmed", attention="needs-person", root="plugin-stale-inventory", role="cause", pod="old"}', values: 1x9 stale}
      - {series: 'gpuwarden_findings{node="a", code="plugin-stale-inventory", severity="critical", confidence="confirmed", attention="needs-person", root="plugin-stale-inventory", role="cause", pod="new"}', values: _x11 1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: GPUPluginStaleInventory
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: critical, node: a, code: plugin-stale-inventory, root: plugin-stale-inventory, role: cause}
            exp_annotations:
              summary: a offers GPUs that it no longer has, and is not being repaired.
              runbook_url: docs/runbook.md#plugin-stale-inventory
      - eval_time: 12m
        alertname: GPUPluginStaleInventory
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: critical, node: a, code: plugin-stale-inventory, root: plugin-stale-inventory, role: cause}
            exp_annotations:
              summary: a offers GPUs that it no longer has, and is not being repaired.
              runbook_url: docs/runbook.md#plugin-stale-inventory

  - name: a dry run beside a live remediator pages nobody
    interval: 1m
    input_series:
      - {series: 'gpuwarden_findings{node="a", code="plugin-stale-inventory", severity="critical", confidence="confirmed", attention="needs-person", root="plugin-stale-inventory", role="cause", pod="dry"}', values: 1x20}
      - {series: 'gpuwarden_findings{node="a", code="plugin-stale-inventory", severity="critical", confidence="confirmed", attention="repairing", root="plugin-stale-inventory", role="cause", pod="live"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: GPUPluginStaleInventory, exp_alerts: []}

  - name: what is only suspected is a warning
    interval: 1m
    input_series:
      - {series: 'gpuwarden_findings{node="a", code="plugin-stale-inventory", severity="critical", confidence="suspected", attention="needs-person", root="plugin-stale-inventory", role="cause"}', values: 1x20}
      - {series: 'gpuwarden_findings{node="a", code="plugin-stale-inventory", severity="warning", confidence="suspected", attention="needs-person", root="plugin-stale-inventory", role="cause"}', values: 1x20}
    alert_rule_test:
      - eval_time: 10m
        alertname: GPUPluginStaleInventory
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: warning, node: a, code: plugin-stale-inventory, root: plugin-stale-inventory, role: cause}
            exp_annotations:
              summary: a offers GPUs that it no longer has, and is not being repaired.
              runbook_url: docs/runbook.md#plugin-stale-inventory

  - name: a failed GPU on a schedulable node alerts, here after someone lifted our cordon
    interval: 1m
    input_series:
      - {series: 'gpuwarden_findings{node="a", code="gpu-fault", severity="critical", confidence="confirmed", attention="needs-person", root="gpu-fault", role="cause", gpu="GPU-a"}', values: 1x20}
      - {series: 'gpuwarden_node_cordoned{node="a", by="gpu-warden"}', values: 1x10 stale}
    alert_rule_test:
      - eval_time: 9m
        alertname: GPUFault
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: critical, node: a, code: gpu-fault, root: gpu-fault, role: cause, gpu: GPU-a}
            exp_annotations:
              summary: GPU-a on a needs a reset, a reboot or service.
              runbook_url: docs/runbook.md#gpu-fault
      - {eval_time: 9m, alertname: GPUFailedOnSchedulableNode, exp_alerts: []}
      - eval_time: 18m
        alertname: GPUFailedOnSchedulableNode
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: critical, node: a}
            exp_annotations:
              summary: a has a failed GPU and is not cordoned, so new pods can land there.
              runbook_url: docs/runbook.md#gpu-fault

  - name: the leader stalls, and the standby never turns
    interval: 1m
    input_series:
      - {series: 'gpuwarden_loop_turns_total{pod="leader"}', values: 0+60x15 900x20}
      - {series: 'gpuwarden_loop_turns_total{pod="standby"}', values: 0x35}
    alert_rule_test:
      - {eval_time: 15m, alertname: GPURemediatorSilent, exp_alerts: []}
      - eval_time: 30m
        alertname: GPURemediatorSilent
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: critical}
            exp_annotations:
              summary: No remediator is active, so no GPU fault is diagnosed or repaired.
              runbook_url: docs/alerts.md#when-gpu-warden-itself-alerts

  - name: no remediator is scraped
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: GPURemediatorSilent
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: critical}
            exp_annotations:
              summary: No remediator is active, so no GPU fault is diagnosed or repaired.
              runbook_url: docs/alerts.md#when-gpu-warden-itself-alerts

  - name: what the remediator depends on fails, and comes back
    interval: 1m
    input_series:
      - {series: 'gpuwarden_watch_up{kind="Pod"}', values: 0x20 1x50}
      - {series: 'gpuwarden_watch_up{kind="Node"}', values: 1x70}
      - {series: 'gpuwarden_database_up', values: 0x20 1x50}
      - {series: 'gpuwarden_actions_total{action="cordon", outcome="denied"}', values: 0+1x20 20x50}
      - {series: 'gpuwarden_actions_total{action="evict-pod", outcome="refused"}', values: 0+1x70}
      - {series: 'gpuwarden_notifications_pending', values: 3x20 0x50}
      - {series: 'gpuwarden_notifications_total{result="failed"}', values: 0+1x20 20x50}
    alert_rule_test:
      - eval_time: 15m
        alertname: GPURemediatorBlind
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: warning, kind: Pod}
            exp_annotations:
              summary: The remediator cannot watch Pod objects.
              runbook_url: docs/alerts.md#when-gpu-warden-itself-alerts
      - eval_time: 15m
        alertname: GPURemediatorDatabaseDown
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: warning}
            exp_annotations:
              summary: The remediator cannot use its database, so it makes no repairs.
              runbook_url: docs/alerts.md#when-gpu-warden-itself-alerts
      - eval_time: 15m
        alertname: GPURemediatorWritesFailing
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: warning, action: cordon}
            exp_annotations:
              summary: The remediator's cordon steps keep failing.
              runbook_url: docs/alerts.md#when-gpu-warden-itself-alerts
      - eval_time: 15m
        alertname: GPURemediatorSlackStuck
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: warning}
            exp_annotations:
              summary: The remediator's messages are not reaching Slack.
              runbook_url: docs/alerts.md#when-gpu-warden-itself-alerts
      - {eval_time: 60m, alertname: GPURemediatorBlind, exp_alerts: []}
      - {eval_time: 60m, alertname: GPURemediatorDatabaseDown, exp_alerts: []}
      - {eval_time: 60m, alertname: GPURemediatorWritesFailing, exp_alerts: []}
      - {eval_time: 60m, alertname: GPURemediatorSlackStuck, exp_alerts: []}

  - name: a pause that nobody ends
    interval: 1m
    input_series:
      - {series: 'gpuwarden_paused', values: 1x730}
    alert_rule_test:
      - {eval_time: 11h, alertname: GPURemediatorLeftPaused, exp_alerts: []}
      - eval_time: 12h5m
        alertname: GPURemediatorLeftPaused
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: warning}
            exp_annotations:
              summary: All GPU repairs have been paused for 12 hours.
              runbook_url: docs/alerts.md#when-gpu-warden-itself-alerts
