"""The labels of NVIDIA's GPU Operator, and the attributes of its DRA driver."""

from collections.abc import Mapping

from exporter.cluster.rules import ClusterRules

_WHOLE_GPUS = "nvidia.com/gpu"
_UPGRADE = "nvidia.com/gpu-driver-upgrade-state"
# Not the steps before these, in which jobs may run on for days, nor the validation after them.
_BUSY_STATES = {
    _UPGRADE: (
        "pod-deletion-required",
        "drain-required",
        "node-maintenance-required",
        "post-maintenance-required",
        "pod-restart-required",
    ),
    "nvidia.com/mig.config.state": ("pending", "rebooting"),
}


class NvidiaCluster(ClusterRules):
    def maintenance(self, labels: Mapping[str, str]) -> str | None:
        for name, value in sorted(labels.items()):
            paused = name.startswith("nvidia.com/gpu.deploy.") and "paused-for-" in value
            if paused or value in _BUSY_STATES.get(name, ()):
                return f"the Node has the label {name}={value}"
        return None

    def plugin_id(self, attributes: Mapping[str, str | None]) -> tuple[str, str] | None:
        if attributes.get("type") == "vfio":  # NVML no longer lists its UUID
            return None
        # A MIG device that is made on demand has only its parent's.
        uuid = attributes.get("uuid", attributes.get("parentUUID"))
        return (_WHOLE_GPUS, uuid) if uuid else None
