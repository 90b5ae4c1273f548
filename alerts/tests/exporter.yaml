rule_files: [../exporter.rules.yaml]
evaluation_interval: 1m

tests:
  - name: a lost card is one alert, and none where the remediator knows
    interval: 1m
    input_series:
      - {series: 'gpuwarden_gpu_health_reason{node="a", pci_address="0000:3b:00.0", uuid="GPU-a", code="lost"}', values: 1x10 stale}
      - {series: 'gpuwarden_gpu_health{node="a", pci_address="0000:3b:00.0", uuid="GPU-a", health="failed"}', values: 1x10 0x10}
      - {series: 'gpuwarden_gpu_health_reason{node="b", pci_address="0000:3b:00.0", uuid="GPU-b", code="lost"}', values: 1x20}
      - {series: 'gpuwarden_findings{node="b", code="gpu-missing"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: GPUCardLost, exp_alerts: []}
      - eval_time: 5m
        alertname: GPUCardLost
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: critical, node: a, pci_address: "0000:3b:00.0", uuid: GPU-a}
            exp_annotations:
              summary: The driver has lost the GPU in slot 0000:3b:00.0 of a.
              runbook_url: docs/runbook.md#gpu-missing
      - {eval_time: 5m, alertname: GPUCardFailed, exp_alerts: []}
      - {eval_time: 12m, alertname: GPUCardLost, exp_alerts: []}

  - name: a failed card alerts, and one of unknown health does not
    interval: 1m
    input_series:
      - {series: 'gpuwarden_gpu_health{node="a", pci_address="0000:3b:00.0", uuid="GPU-a", health="failed"}', values: 1x10 0x10}
      - {series: 'gpuwarden_gpu_health{node="b", pci_address="0000:3b:00.0", uuid="GPU-b", health="failed"}', values: 0x20}
      - {series: 'gpuwarden_gpu_health{node="b", pci_address="0000:3b:00.0", uuid="GPU-b", health="unknown"}', values: 1x20}
      - {series: 'gpuwarden_gpu_health{node="c", pci_address="0000:3b:00.0", uuid="GPU-c", health="failed"}', values: 1x20}
      - {series: 'gpuwarden_findings{node="c", code="gpu-fault"}', values: 1x20}
    alert_rule_test:
      - eval_time: 5m
        alertname: GPUCardFailed
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: critical, node: a, pci_address: "0000:3b:00.0", uuid: GPU-a}
            exp_annotations:
              summary: The GPU in slot 0000:3b:00.0 of a has failed.
              runbook_url: docs/runbook.md#gpu-fault
      - {eval_time: 12m, alertname: GPUCardFailed, exp_alerts: []}

  - name: a short slowdown is not told, nor a fabric that the remediator knows to be down
    interval: 1m
    input_series:
      - {series: 'gpuwarden_gpu_health{node="a", pci_address="0000:3b:00.0", uuid="GPU-a", health="degraded"}', values: 1x20}
      - {series: 'gpuwarden_gpu_health{node="b", pci_address="0000:3b:00.0", uuid="GPU-b", health="degraded"}', values: 0x9 1x10}
      - {series: 'gpuwarden_gpu_health{node="c", pci_address="0000:3b:00.0", uuid="GPU-c", health="degraded"}', values: 1x20}
      - {series: 'gpuwarden_findings{node="c", code="fabric-manager-down"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: GPUCardDegraded, exp_alerts: []}
      - eval_time: 18m
        alertname: GPUCardDegraded
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: warning, node: a, pci_address: "0000:3b:00.0", uuid: GPU-a}
            exp_annotations:
              summary: The GPU in slot 0000:3b:00.0 of a is degraded.
              runbook_url: docs/runbook.md#gpu-degraded

  - name: a's last card leaves the bus; b's bus cannot be read; c's card moves to another slot
    interval: 1m
    input_series:
      - {series: 'gpuwarden_gpu_info{node="a", pci_address="0000:3b:00.0", uuid="GPU-a", vendor="nvidia", kernel_driver="nvidia"}', values: 1x5 stale}
      - {series: 'gpuwarden_source_state{node="a", source="pci", state="ok"}', values: 1x30}
      - {series: 'gpuwarden_gpu_info{node="b", pci_address="0000:3b:00.0", uuid="GPU-b", vendor="nvidia", kernel_driver="nvidia"}', values: 1x5 stale}
      - {series: 'gpuwarden_source_state{node="b", source="pci", state="ok"}', values: 1x5 0x25}
      - {series: 'gpuwarden_gpu_info{node="c", pci_address="0000:3b:00.0", uuid="GPU-c", vendor="nvidia", kernel_driver="nvidia"}', values: 1x5 stale}
      - {series: 'gpuwarden_gpu_info{node="c", pci_address="0000:3c:00.0", uuid="GPU-c", vendor="nvidia", kernel_driver="nvidia"}', values: _x6 1x24}
      - {series: 'gpuwarden_source_state{node="c", source="pci", state="ok"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: GPUCardCountDropped, exp_alerts: []}
      - eval_time: 20m
        alertname: GPUCardCountDropped
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: warning, node: a}
            exp_annotations:
              summary: a has fewer GPUs than it had within the last day.
              runbook_url: docs/runbook.md#gpu-missing

  - name: a card with no driver, but not one that is passed through or being upgraded
    interval: 1m
    input_series:
      - {series: 'gpuwarden_gpu_info{node="a", pci_address="0000:3b:00.0", uuid="GPU-a", vendor="nvidia", kernel_driver="nouveau"}', values: 1x60}
      - {series: 'gpuwarden_gpu_info{node="b", pci_address="0000:3b:00.0", uuid="GPU-b", vendor="nvidia", kernel_driver="vfio-pci"}', values: 1x60}
      - {series: 'gpuwarden_gpu_ignored{node="b", pci_address="0000:3b:00.0", uuid="GPU-b"}', values: 1x60}
      - {series: 'gpuwarden_gpu_info{node="c", pci_address="0000:3b:00.0", uuid="GPU-c", vendor="nvidia"}', values: 1x60}
      - {series: 'gpuwarden_source_problem_info{node="c", source="nvml", reason="Maintenance"}', values: 1x60}
      - {series: 'gpuwarden_gpu_info{node="d", pci_address="0000:3b:00.0", uuid="GPU-d", vendor="nvidia", kernel_driver="nvidia"}', values: 1x60}
    alert_rule_test:
      - {eval_time: 20m, alertname: GPUCardWithoutDriver, exp_alerts: []}
      - eval_time: 35m
        alertname: GPUCardWithoutDriver
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: critical, node: a, pci_address: "0000:3b:00.0"}
            exp_annotations:
              summary: The GPU in slot 0000:3b:00.0 of a has no NVIDIA driver.
              runbook_url: docs/runbook.md#driver-not-loaded

  - name: drift alerts with the exporter alone, and not where the remediator has it in hand
    interval: 1m
    input_series:
      - {series: 'gpuwarden_offered_devices{node="a", resource="nvidia.com/gpu", presence="vanished"}', values: 1x10 0x10}
      - {series: 'gpuwarden_offered_devices{node="b", resource="nvidia.com/gpu", presence="vanished"}', values: 1x20}
      - {series: 'gpuwarden_offered_devices{node="c", resource="nvidia.com/gpu", presence="unknown"}', values: 1x20}
      - {series: 'gpuwarden_allocation_info{node="a", namespace="ml", pod="train-a", presence="vanished"}', values: 1x10 stale}
      - {series: 'gpuwarden_allocation_info{node="b", namespace="ml", pod="train-b", presence="vanished"}', values: 1x20}
      - {series: 'gpuwarden_allocation_info{node="c", namespace="ml", pod="train-c", presence="unknown"}', values: 1x20}
      - {series: 'gpuwarden_findings{node="b", code="plugin-stale-inventory"}', values: 1x20}
      - {series: 'gpuwarden_findings{node="b", code="pod-pinned-to-vanished-gpu"}', values: 1x20}
    alert_rule_test:
      - eval_time: 6m
        alertname: GPUKubeletOffersVanished
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: critical, node: a, resource: nvidia.com/gpu}
            exp_annotations:
              summary: a offers nvidia.com/gpu devices that it no longer has.
              runbook_url: docs/runbook.md#plugin-stale-inventory
      - eval_time: 6m
        alertname: GPUPodHoldsVanished
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: critical, node: a, namespace: ml, pod: train-a}
            exp_annotations:
              summary: Pod ml/train-a on a holds a GPU that is gone.
              runbook_url: docs/runbook.md#pod-pinned-to-vanished-gpu
      - {eval_time: 12m, alertname: GPUKubeletOffersVanished, exp_alerts: []}
      - {eval_time: 12m, alertname: GPUPodHoldsVanished, exp_alerts: []}

  - name: a healthy card that is not offered; b's has failed, and c's is Intel's
    interval: 1m
    input_series:
      - {series: 'gpuwarden_gpu_advertised{node="a", pci_address="0000:3b:00.0", uuid="GPU-a"}', values: 0x20 1x10}
      - {series: 'gpuwarden_gpu_health{node="a", pci_address="0000:3b:00.0", uuid="GPU-a", health="healthy"}', values: 1x30}
      - {series: 'gpuwarden_gpu_info{node="a", pci_address="0000:3b:00.0", uuid="GPU-a", vendor="nvidia", kernel_driver="nvidia"}', values: 1x30}
      - {series: 'gpuwarden_gpu_advertised{node="b", pci_address="0000:3b:00.0", uuid="GPU-b"}', values: 0x30}
      - {series: 'gpuwarden_gpu_health{node="b", pci_address="0000:3b:00.0", uuid="GPU-b", health="healthy"}', values: 0x30}
      - {series: 'gpuwarden_gpu_info{node="b", pci_address="0000:3b:00.0", uuid="GPU-b", vendor="nvidia", kernel_driver="nvidia"}', values: 1x30}
      - {series: 'gpuwarden_gpu_advertised{node="c", pci_address="0000:3b:00.0", uuid="GPU-c"}', values: 0x30}
      - {series: 'gpuwarden_gpu_health{node="c", pci_address="0000:3b:00.0", uuid="GPU-c", health="healthy"}', values: 1x30}
      - {series: 'gpuwarden_gpu_info{node="c", pci_address="0000:3b:00.0", uuid="GPU-c", vendor="intel"}', values: 1x30}
    alert_rule_test:
      - eval_time: 16m
        alertname: GPUCardsNotOffered
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: warning, node: a}
            exp_annotations:
              summary: The kubelet of a does not offer 1 of its healthy GPUs.
              runbook_url: docs/runbook.md#plugin-not-registered
      - {eval_time: 22m, alertname: GPUCardsNotOffered, exp_alerts: []}

  - name: a limit matters only on a node with GPUs
    interval: 1m
    input_series:
      - {series: 'gpuwarden_host_limit_used{node="a", limit="inotify-instances"}', values: 127x20 60x10}
      - {series: 'gpuwarden_host_limit_max{node="a", limit="inotify-instances"}', values: 128x30}
      - {series: 'gpuwarden_host_limit_used{node="b", limit="inotify-instances"}', values: 127x30}
      - {series: 'gpuwarden_host_limit_max{node="b", limit="inotify-instances"}', values: 128x30}
      - {series: 'gpuwarden_gpu_info{node="a", pci_address="0000:3b:00.0", uuid="GPU-a", vendor="nvidia", kernel_driver="nvidia"}', values: 1x30}
    alert_rule_test:
      - eval_time: 16m
        alertname: GPUHostLimitNearlySpent
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: warning, node: a, limit: inotify-instances}
            exp_annotations:
              summary: "a is nearly out of inotify-instances: its device plugin may fail to restart."
              runbook_url: docs/runbook.md#plugin-out-of-watchers
      - {eval_time: 22m, alertname: GPUHostLimitNearlySpent, exp_alerts: []}

  - name: one exporter goes down, then the last
    interval: 1m
    input_series:
      - {series: 'up{job="gpu-exporter", node="a"}', values: 0x40}
      - {series: 'up{job="gpu-exporter", node="b"}', values: 1x20 stale}
    alert_rule_test:
      - {eval_time: 5m, alertname: GPUExporterDown, exp_alerts: []}
      - eval_time: 15m
        alertname: GPUExporterDown
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: warning, node: a}
            exp_annotations:
              summary: gpu-exporter on a does not answer.
              runbook_url: docs/alerts.md#when-gpu-warden-itself-alerts
      - {eval_time: 15m, alertname: GPUExporterAbsent, exp_alerts: []}
      - eval_time: 35m
        alertname: GPUExporterAbsent
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: critical}
            exp_annotations:
              summary: Prometheus cannot scrape any gpu-exporter, so no GPU is being watched.
              runbook_url: docs/alerts.md#when-gpu-warden-itself-alerts

  - name: an exporter that answers and no longer probes
    interval: 1m
    input_series:
      - {series: 'gpuwarden_probe_timestamp_seconds{node="a"}', values: 0+60x5 300x40}
      - {series: 'up{job="gpu-exporter", node="a"}', values: 1x45}
      - {series: 'gpuwarden_probe_timestamp_seconds{node="b"}', values: 0+60x45}
      - {series: 'up{job="gpu-exporter", node="b"}', values: 1x45}
    alert_rule_test:
      - {eval_time: 20m, alertname: GPUExporterStalled, exp_alerts: []}
      - eval_time: 40m
        alertname: GPUExporterStalled
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: warning, node: a}
            exp_annotations:
              summary: gpu-exporter on a has stopped reading the GPUs, and is serving old values.
              runbook_url: docs/alerts.md#when-gpu-warden-itself-alerts

  - name: a source that cannot be read; b is in maintenance, and c has no GPU
    interval: 1m
    input_series:
      - {series: 'gpuwarden_source_state{node="a", source="nvml", state="unknown"}', values: 1x40}
      - {series: 'gpuwarden_gpu_info{node="a", pci_address="0000:3b:00.0", uuid="GPU-a", vendor="nvidia", kernel_driver="nvidia"}', values: 1x40}
      - {series: 'gpuwarden_source_state{node="b", source="nvml", state="unknown"}', values: 1x40}
      - {series: 'gpuwarden_gpu_info{node="b", pci_address="0000:3b:00.0", uuid="GPU-b", vendor="nvidia", kernel_driver="nvidia"}', values: 1x40}
      - {series: 'gpuwarden_source_problem_info{node="b", source="nvml", reason="Maintenance"}', values: 1x60}
      - {series: 'gpuwarden_source_state{node="c", source="kmsg", state="unknown"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: GPUExporterCannotRead, exp_alerts: []}
      - eval_time: 35m
        alertname: GPUExporterCannotRead
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: warning, node: a, source: nvml}
            exp_annotations:
              summary: gpu-exporter on a cannot read nvml.
              runbook_url: docs/alerts.md#when-gpu-warden-itself-alerts

  - name: writes that all fail; b's get through now and then
    interval: 1m
    input_series:
      - {series: 'gpuwarden_publishes_total{node="a", result="failure"}', values: 0+1x30}
      - {series: 'gpuwarden_publishes_total{node="a", result="success"}', values: 0+1x5 5x25}
      - {series: 'gpuwarden_publishes_total{node="b", result="failure"}', values: 0+1x30}
      - {series: 'gpuwarden_publishes_total{node="b", result="success"}', values: 0+1x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: GPUExporterCannotPublish, exp_alerts: []}
      - eval_time: 25m
        alertname: GPUExporterCannotPublish
        exp_alerts:
          - exp_labels: {app: gpu-warden, severity: warning, node: a}
            exp_annotations:
              summary: gpu-exporter on a cannot write its report to its GPUNode.
              runbook_url: docs/alerts.md#when-gpu-warden-itself-alerts
