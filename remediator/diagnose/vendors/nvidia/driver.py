"""An NVIDIA driver that is too old, at odds with its libraries, or without its fabric manager."""

from collections.abc import Iterator

from exporter.report.device_ids import NVIDIA
from remediator.context import advice
from remediator.context.health import lacks_fabric
from remediator.context.node import NodeContext
from remediator.diagnose.detector import Detector
from remediator.model.catalog import Code
from remediator.model.finding import Finding
from remediator.model.plugins import Role
from remediator.model.text import some_of


def version_mismatch(node: NodeContext) -> Iterator[Finding]:
    stack, code = node.stack, Code.DRIVER_VERSION_MISMATCH
    errors, evidence = node.errors_for(code), []
    if node.report and node.report.source("nvml").reason == "VersionMismatch":
        evidence.append("the exporter cannot start NVML: driver/library version mismatch")
    driver = stack.host.nvidia_driver
    module, library = (driver.module_version, driver.library_version) if driver else (None, None)
    if module and library and module != library and not stack.driver_answers:
        evidence.append(f"the loaded kernel module is {module}, and the library is {library}")
    if not errors and (not evidence or stack.installing):
        return
    yield node.finding(
        code,
        vendor=NVIDIA,
        confirmed=bool(evidence),
        critical=bool(evidence),
        errors=errors,
        summary="The NVIDIA libraries do not match the loaded kernel module, so no new GPU"
        " container can start.",
        evidence=evidence,
        fix=f"Run `{advice.cordon(node.object)}`, let the running pods finish (they still work, but"
        " could not start again here), and reboot. Restarting the plugin cannot help. Then keep the"
        " NVIDIA packages out of automatic upgrades.",
    )


def driver_too_old(node: NodeContext) -> Iterator[Finding]:
    if errors := node.errors_for(Code.DRIVER_TOO_OLD):
        gpus = node.report.gpus if node.report else ()
        versions = [gpu.driver_version for gpu in gpus if gpu.driver_version]
        yield node.finding(
            Code.DRIVER_TOO_OLD,
            vendor=NVIDIA,
            confirmed=False,
            errors=errors,
            summary="A container needs a newer NVIDIA driver than it finds.",
            evidence=[f"the node's driver is {version}" for version in versions[:1]],
            fix="Use an image built for the CUDA version that `nvidia-smi` shows on the node, or"
            " upgrade the driver. If `nvidia-smi` is missing inside the container, it does not get"
            " the NVIDIA runtime.",
        )


def fabric_manager_down(node: NodeContext) -> Iterator[Finding]:
    stack, code = node.stack, Code.FABRIC_MANAGER_DOWN
    errors, evidence = node.errors_for(code), []
    driver = stack.host.nvidia_driver
    switches = driver.nvswitches if driver and driver.fabric_manager_running is False else None
    # It cannot start without the driver, and passed-through GPUs are their guest's business.
    if switches and stack.driver_answers and NVIDIA in stack.gpus and not stack.is_starting:
        evidence.append(
            f"the node has NVSwitches ({switches} on the PCI bus), but nv-fabricmanager is not"
            " running"
        )
    waiting = [
        gpu.pci_address for gpu in (node.report.gpus if node.report else ()) if lacks_fabric(gpu)
    ]
    if waiting:
        evidence.append(f"these GPUs have not joined the NVLink fabric: {some_of(waiting)}")
    if not errors and not evidence:
        return
    version = f" ({driver.module_version})" if driver and driver.module_version else ""
    where = (
        "On the node, run `sudo systemctl enable --now nvidia-fabricmanager`. To see why it"
        " stopped, read `journalctl -u nvidia-fabricmanager`."
    )
    if installers := stack.serving(NVIDIA, Role.DRIVER):
        where = (
            f"The driver's pod starts it, and `{advice.logs(installers[0])}` says why it stopped."
        )
    yield node.finding(
        code,
        vendor=NVIDIA,
        confirmed=bool(evidence),
        critical=bool(evidence),
        errors=errors,
        summary="CUDA cannot start: the GPUs look fine, but the NVSwitch fabric is not set up.",
        evidence=evidence,
        fix="The fabric manager must be running, with exactly the same version as the"
        f" driver{version}. {where} On Blackwell boards it also needs the kernel modules mlx5_ib"
        f" and ib_umad. Until it runs, cordon the node: {advice.cordon(node.object)}",
    )


DETECTORS = [Detector(version_mismatch), Detector(driver_too_old), Detector(fabric_manager_down)]
