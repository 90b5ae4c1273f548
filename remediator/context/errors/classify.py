"""What a clue means on its node: the same text has other causes on other nodes."""

import re
from collections import defaultdict
from collections.abc import Iterable

from exporter.report.device_ids import AMD, NVIDIA
from remediator.context.errors.matches import REGISTERED, Clue, error_line, log_of
from remediator.context.gpu_stack import Stack
from remediator.context.pod_state import State, unready_since
from remediator.model.finding import Code
from remediator.model.objects import Pod
from remediator.model.plugins import GKE_GPU_LABEL, Role, run_by_operator, setting
from remediator.model.remedies import CARD_FAULTS
from remediator.model.trust import is_admins

_STARTING_SECONDS = 300
_AT_NVML_START = re.compile(r"initiali[sz]e NVML|nvml init", re.IGNORECASE)
_DRIVER_CONTAINERS = ("driver-validation", "nvidia-driver-installer", "driver-init")
_GKE_DRIVER_DIRECTORY = "/home/kubernetes/bin/nvidia"
_OF_PLUGINS_ONLY = (
    *(Code.PLUGIN_CRASH_LOOPING, Code.PLUGIN_MOUNT_FAILED, Code.PLUGIN_NOT_REGISTERED),
    *(Code.PLUGIN_OUT_OF_WATCHERS, Code.MIG_NOT_EXPOSED),
)
# In a pod of the stack that fails, these say no more than that it does.
_JUST_FAILING = (
    Code.PLUGIN_CRASH_LOOPING,
    Code.PLUGIN_NOT_REGISTERED,
    Code.POD_DEVICE_UNRESOLVABLE,
)
_UNTIL_INSTALLED = (Code.DRIVER_NOT_LOADED, Code.RUNTIME_NOT_CONFIGURED, Code.PLUGIN_CRASH_LOOPING)


def by_meaning(stack: Stack, clues: Iterable[Clue]) -> dict[Code, list[Clue]]:
    """Under each code, the most telling first."""
    found = defaultdict(list)
    for clue in sorted(clues, key=_vagueness):
        code = _points_to(stack, clue)
        if code and not _awaits_installers(stack, clue, code):
            found[code].append(clue)
        if (
            code in CARD_FAULTS
            and clue.suspect.role
            and clue.suspect.trouble
            and is_admins(clue.pod)
        ):
            found[Code.PLUGIN_CRASH_LOOPING].append(clue)
    return dict(found)


def _vagueness(clue: Clue) -> tuple[bool, bool, bool]:
    """A pod that waits in an init container is usually waiting for one that fails."""
    trouble = clue.suspect.trouble
    waits = trouble is not None and trouble.state is State.WAITING
    vague = clue.name in (None, "waits-for-validator")
    return waits and vague, vague, clue.suspect.role is not Role.PLUGIN


def _awaits_installers(stack: Stack, clue: Clue, code: Code) -> bool:
    waiting = clue.suspect.role not in (Role.DRIVER, Role.TOOLKIT)
    return waiting and code in _UNTIL_INSTALLED and clue.vendor == NVIDIA and stack.installing


def _points_to(stack: Stack, clue: Clue) -> Code | None:
    pod, component, trouble = clue.suspect
    code = clue.signature.code if clue.signature and not _ruled_out(stack, clue) else None
    if code is Code.DRIVER_TOO_OLD and _lacks_runtime_class(stack, clue):
        return Code.RUNTIME_NOT_CONFIGURED
    if _host_lacks_library(stack, clue) or _awaits_gke_driver(stack, clue):
        return Code.DRIVER_NOT_LOADED
    # That a tenant's pod fails says nothing of the plugin, whatever it is called.
    if component is None or component.role in (Role.HELPER, Role.ALLOCATOR) or not is_admins(pod):
        return None if code in _OF_PLUGINS_ONLY or _is_stray(stack, clue) else code
    if trouble is None:
        return code
    only_waits = trouble.state is State.WAITING and clue.name in (None, "waits-for-validator")
    if only_waits and stack.is_recent(unready_since(pod), _STARTING_SECONDS):
        return None
    if _is_stray(stack, clue):
        return Code.PLUGIN_ON_GPULESS_NODE
    if code is not None and code not in _JUST_FAILING:
        return code
    container = trouble.container.name if trouble.container else None
    checks_driver = container in _DRIVER_CONTAINERS and not clue.advice
    needs_driver = component.role is Role.DRIVER or checks_driver
    if needs_driver and stack.offers_none(component.vendor) and not stack.driver_answers:
        return Code.DRIVER_NOT_LOADED
    return Code.PLUGIN_CRASH_LOOPING


def _lacks_runtime_class(stack: Stack, clue: Clue) -> bool:
    """Where the plugin has to ask for NVIDIA's runtime, so have the workloads."""
    if clue.name != "driver-insufficient" or clue.suspect.role or clue.pod.spec.runtime_class_name:
        return False
    # The GPU Operator gives its own pods the class whatever the default is.
    plugins = (pod for pod in stack.serving(NVIDIA) if not run_by_operator(pod))
    needed = any(pod.spec.runtime_class_name for pod in plugins)
    return needed and not _is_default_runtime(stack) and not stack.host.cdi_kinds


def _is_default_runtime(stack: Stack) -> bool:
    runtime = stack.host.runtime
    return runtime is not None and "nvidia" in (runtime.default or "")


def _host_lacks_library(stack: Stack, clue: Clue) -> bool:
    """The runtime is in place, and has no library to give."""
    if clue.name != "library-not-injected" or stack.report is None or NVIDIA not in stack.gpus:
        return False
    missing = stack.report.source("nvml").reason == "LibraryNotFound"
    return missing and (_is_default_runtime(stack) or bool(clue.pod.spec.runtime_class_name))


def _awaits_gke_driver(stack: Stack, clue: Clue) -> bool:
    """GKE's plugin waits without a word until a driver is installed."""
    pod, _, trouble = clue.suspect
    on_gke = GKE_GPU_LABEL in stack.node.metadata.labels
    if not on_gke or clue.suspect.role is not Role.PLUGIN or run_by_operator(pod):
        return False
    if not is_admins(pod):
        return False
    if NVIDIA in stack.capacity or stack.driver_answers or not stack.offers_none(NVIDIA):
        return False
    if stack.is_recent(stack.restarted_at, _STARTING_SECONDS) or stack.plugin_is_young(NVIDIA):
        return False
    if trouble:
        silent = not clue.line or _GKE_DRIVER_DIRECTORY in clue.line
        return trouble.state is State.WAITING and silent
    log = log_of(stack.fleet.view, pod)
    return clue.signature is None and not error_line(log) and not REGISTERED.search(log)


def _is_stray(stack: Stack, clue: Clue) -> bool:
    """Whether a pod of the stack fails only because the node has no GPU."""
    component = clue.suspect.component
    if component is None or component.vendor in stack.gpus:
        return False
    if stack.lacks_gpus(component.vendor):
        return stack.bus_is_known or clue.signature is None or clue.signature.without_gpu
    # With nothing else to go by: this text is what such nodes are known for.
    return clue.name == "driver-unreachable" and not stack.is_marked_for_gpus


def _ruled_out(stack: Stack, clue: Clue) -> bool:
    """Whether the node's state contradicts the usual meaning of a text."""
    trouble = clue.suspect.trouble
    if clue.name == "kfd-absent":
        # On a node that has offered them, the plugin only started before the driver.
        gpus = stack.report.gpus if stack.report else ()
        bound = any(gpu.kernel_driver == "amdgpu" for gpu in gpus)
        return clue.vendor != AMD or (bound and AMD in stack.capacity)
    match clue.signature.code if clue.signature else None:
        case (
            Code.DRIVER_NOT_LOADED
            | Code.DRIVER_VERSION_MISMATCH
            | Code.GPU_MISSING
            | Code.GPU_FAULT
        ):
            # It complained before all was in order.
            over = trouble is None or trouble.state is State.ENDED
            return over and clue.vendor == NVIDIA and stack.driver_answers
        case Code.MIG_NOT_EXPOSED | Code.MIG_INSTANCES_MISSING:
            if stack.report and stack.driver_answers:
                return not any(gpu.mig_enabled for gpu in stack.report.gpus)
            # With MIG, NVML starts, and refuses later.
            return bool(_AT_NVML_START.search(clue.line)) and not _mentions_mig(stack, clue.pod)
        case Code.POD_LOST_DEVICE_ACCESS:
            return trouble is not None and clue.suspect.role in (Role.PLUGIN, Role.DISCOVERY)
    return False


def _mentions_mig(stack: Stack, pod: Pod) -> bool:
    layout = stack.node.metadata.labels.get("nvidia.com/mig.config", "all-disabled")
    strategy = setting(pod, "MIG_STRATEGY", "--mig-strategy")
    return strategy in ("single", "mixed") or layout != "all-disabled"
