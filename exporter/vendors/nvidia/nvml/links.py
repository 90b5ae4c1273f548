"""NVLinks and the fabric."""

from ctypes import byref

import pynvml as nv

from exporter.vendors.nvidia.nvml.calls import OpenCard, pci_address

# Each kind's field up to Hopper, its field from Blackwell on, and its counter on old drivers.
_ERRORS = {
    "replay": (nv.NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, None, nv.NVML_NVLINK_ERROR_DL_REPLAY),
    "recovery": (
        nv.NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY,
        nv.NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS,
        nv.NVML_NVLINK_ERROR_DL_RECOVERY,
    ),
    "crc": (
        nv.NVML_FI_DEV_NVLINK_ERROR_DL_CRC,
        nv.NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS,
        nv.NVML_NVLINK_ERROR_DL_CRC_FLIT,
    ),
}
_LINK_COUNT = (nv.NVML_FI_DEV_NVLINK_LINK_COUNT, 0)


def read(card: OpenCard) -> list[int]:
    """Returns the links that are up."""
    count = min(int(card.fields([_LINK_COUNT]).get(_LINK_COUNT, 0)), nv.NVML_NVLINK_MAX_LINKS)
    states = {link: card.ask(nv.nvmlDeviceGetNvLinkState, link) for link in range(count)}
    for link, state in states.items():
        card.keep(f"nvlink_up:{link}", None if state is None else bool(state))
    up = [link for link, state in states.items() if state]
    if links := [link for link, state in states.items() if state is not None]:
        for kind, (field, newer_field, counter) in _ERRORS.items():
            counts = _errors(card, links, (field, newer_field), counter)
            # A sum that misses a link for a moment would seem to leap when it is back.
            if counts and counts.keys() >= set(up):
                card.keep(f"nvlink_errors_total:{kind}", sum(counts.values()))
    _fabric(card)
    return up


def _errors(
    card: OpenCard, links: list[int], fields: tuple[int | None, ...], counter: int
) -> dict[int, float]:
    """By link."""
    for field in filter(None, fields):
        if counts := card.fields([(field, link) for link in links]):
            return {link: count for (_, link), count in counts.items()}
    answers = {link: card.ask(nv.nvmlDeviceGetNvLinkErrorCounter, link, counter) for link in links}
    return {link: count for link, count in answers.items() if count is not None}


def _fabric(card: OpenCard) -> None:
    versions = (
        (nv.nvmlDeviceGetGpuFabricInfoV, nv.c_nvmlGpuFabricInfo_v3_t()),
        (nv.nvmlDeviceGetGpuFabricInfo, nv.c_nvmlGpuFabricInfo_t()),
    )
    info = next((info for call, info in versions if card.ask(call, byref(info)) is not None), None)
    if info is None:
        return
    # One byte in nvml.h; the binding reads the padding after it too.
    card.keep("fabric_state", state := info.state & 0xFF)
    if state == nv.NVML_GPU_FABRIC_STATE_COMPLETED:
        card.keep("fabric_status", info.status)
    if state != nv.NVML_GPU_FABRIC_STATE_NOT_SUPPORTED:
        card.keep("fabric_health", getattr(info, "healthSummary", None) or None)


def switch_ports(card: OpenCard, links: list[int]) -> list[tuple[str, int]]:
    if not links:
        return []
    ports = card.fields([(nv.NVML_FI_DEV_NVLINK_REMOTE_NVLINK_ID, link) for link in links])
    return [
        (pci_address(remote), int(port))
        for (_, link), port in ports.items()
        if (remote := card.ask(nv.nvmlDeviceGetNvLinkRemotePciInfo, link)) and remote.busId
    ]
