"""A GPU's gauges and counters, in base units."""

from ctypes import byref

import pynvml as nv

from exporter.vendors.nvidia.nvml.calls import OpenCard

_MEGA = 1_000_000
_CLOCKS = {
    "graphics": nv.NVML_CLOCK_GRAPHICS,
    "sm": nv.NVML_CLOCK_SM,
    "memory": nv.NVML_CLOCK_MEM,
}
_THRESHOLDS = {
    "gpu:shutdown": nv.NVML_TEMPERATURE_THRESHOLD_SHUTDOWN,
    "gpu:slowdown": nv.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN,
    "gpu:max": nv.NVML_TEMPERATURE_THRESHOLD_GPU_MAX,
    "memory:max": nv.NVML_TEMPERATURE_THRESHOLD_MEM_MAX,
}
_THROTTLES = {
    "idle": nv.nvmlClocksEventReasonGpuIdle,
    "application_clocks": nv.nvmlClocksEventReasonApplicationsClocksSetting,
    "power_cap": nv.nvmlClocksEventReasonSwPowerCap,
    "hw_slowdown": nv.nvmlClocksThrottleReasonHwSlowdown,
    "sync_boost": nv.nvmlClocksEventReasonSyncBoost,
    "sw_thermal": nv.nvmlClocksEventReasonSwThermalSlowdown,
    "hw_thermal": nv.nvmlClocksThrottleReasonHwThermalSlowdown,
    "power_brake": nv.nvmlClocksThrottleReasonHwPowerBrakeSlowdown,
}
_ECC_TYPES = {
    "corrected": nv.NVML_MEMORY_ERROR_TYPE_CORRECTED,
    "uncorrected": nv.NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
}
_RETIREMENT_CAUSES = {
    "corrected": nv.NVML_PAGE_RETIREMENT_CAUSE_MULTIPLE_SINGLE_BIT_ECC_ERRORS,
    "uncorrected": nv.NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR,
}
_PLAIN = {
    "pcie_link_width": nv.nvmlDeviceGetCurrPcieLinkWidth,
    "pcie_link_max_width": nv.nvmlDeviceGetMaxPcieLinkWidth,
    "pcie_link_generation": nv.nvmlDeviceGetCurrPcieLinkGeneration,
    "pcie_link_max_generation": nv.nvmlDeviceGetMaxPcieLinkGeneration,
    "pcie_replays_total": nv.nvmlDeviceGetPcieReplayCounter,
    "persistence_enabled": nv.nvmlDeviceGetPersistenceMode,
    "retirement_pending": nv.nvmlDeviceGetRetiredPagesPendingStatus,
}
_MEMORY_TEMPERATURE = (nv.NVML_FI_DEV_MEMORY_TEMP, 0)
_RECOVERY_ACTION = (nv.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, 0)


def read(card: OpenCard) -> None:
    for key, call in _PLAIN.items():
        card.keep(key, card.ask(call))
    fields = card.fields([_MEMORY_TEMPERATURE, _RECOVERY_ACTION])
    # Cards with no such sensor have been seen to answer 0.
    card.keep("temperature_celsius:memory", fields.get(_MEMORY_TEMPERATURE) or None)
    card.keep("recovery_action", fields.get(_RECOVERY_ACTION))
    for part in (read_memory, _load, _heat_and_power, _clocks, _memory_errors, _licence):
        part(card)


def read_memory(card: OpenCard) -> None:
    if memory := card.ask(nv.nvmlDeviceGetMemoryInfo, nv.nvmlMemory_v2):
        card.keep("memory_reserved_bytes", memory.reserved)
    if memory := memory or card.ask(nv.nvmlDeviceGetMemoryInfo):
        card.keep("memory_total_bytes", memory.total)
        card.keep("memory_used_bytes", memory.used)
        card.keep("memory_free_bytes", memory.free)


def _load(card: OpenCard) -> None:
    if rates := card.ask(nv.nvmlDeviceGetUtilizationRates):
        card.keep("utilization_ratio:gpu", rates.gpu, over=100)
        card.keep("utilization_ratio:memory", rates.memory, over=100)
    if encoder := card.ask(nv.nvmlDeviceGetEncoderUtilization):
        card.keep("utilization_ratio:encoder", encoder[0], over=100)
    if decoder := card.ask(nv.nvmlDeviceGetDecoderUtilization):
        card.keep("utilization_ratio:decoder", decoder[0], over=100)
    if (state := card.ask(nv.nvmlDeviceGetPerformanceState)) != nv.NVML_PSTATE_UNKNOWN:
        card.keep("performance_state", state)


def _heat_and_power(card: OpenCard) -> None:
    thermometers = (nv.nvmlDeviceGetTemperatureV, nv.nvmlDeviceGetTemperature)
    card.keep("temperature_celsius:gpu", card.first(thermometers, nv.NVML_TEMPERATURE_GPU))
    for name, threshold in _THRESHOLDS.items():
        limit = card.ask(nv.nvmlDeviceGetTemperatureThreshold, threshold)
        card.keep(f"temperature_threshold_celsius:{name}", limit or None)
    card.keep("fan_speed_ratio", card.ask(nv.nvmlDeviceGetFanSpeed), over=100)
    card.keep("power_watts", card.ask(nv.nvmlDeviceGetPowerUsage), over=1000)
    card.keep("power_limit_watts", card.ask(nv.nvmlDeviceGetEnforcedPowerLimit), over=1000)
    card.keep("energy_joules_total", card.ask(nv.nvmlDeviceGetTotalEnergyConsumption), over=1000)


def _clocks(card: OpenCard) -> None:
    for name, clock in _CLOCKS.items():
        card.keep(f"clock_hertz:{name}", card.ask(nv.nvmlDeviceGetClockInfo, clock), _MEGA)
        card.keep(f"clock_max_hertz:{name}", card.ask(nv.nvmlDeviceGetMaxClockInfo, clock), _MEGA)
    active = card.first(
        (nv.nvmlDeviceGetCurrentClocksEventReasons, nv.nvmlDeviceGetCurrentClocksThrottleReasons)
    )
    if active is None:
        return
    supported = card.first(
        (
            nv.nvmlDeviceGetSupportedClocksEventReasons,
            nv.nvmlDeviceGetSupportedClocksThrottleReasons,
        )
    )
    for name, bit in _THROTTLES.items():
        if supported is None or bit & (supported | active):
            card.keep(f"throttled:{name}", bool(active & bit))


def _memory_errors(card: OpenCard) -> None:
    if mode := card.ask(nv.nvmlDeviceGetEccMode):
        card.keep("ecc_enabled", mode[0])
    for name, kind in _ECC_TYPES.items():
        recent = card.ask(nv.nvmlDeviceGetTotalEccErrors, kind, nv.NVML_VOLATILE_ECC)
        lifetime = card.ask(nv.nvmlDeviceGetTotalEccErrors, kind, nv.NVML_AGGREGATE_ECC)
        card.keep(f"ecc_errors_total:{name}", recent)
        card.keep(f"ecc_lifetime_errors_total:{name}", lifetime)
    for name, cause in _RETIREMENT_CAUSES.items():
        if (pages := card.ask(nv.nvmlDeviceGetRetiredPages, cause)) is not None:
            card.keep(f"retired_pages_total:{name}", len(pages))
    if rows := card.ask(nv.nvmlDeviceGetRemappedRows):
        corrected, uncorrected, pending, failed = rows
        card.keep("remapped_rows_total:corrected", corrected)
        card.keep("remapped_rows_total:uncorrected", uncorrected)
        card.keep("remap_pending", bool(pending))
        card.keep("remap_failed", bool(failed))
    sram = nv.c_nvmlEccSramErrorStatus_v1_t()
    if card.ask(nv.nvmlDeviceGetSramEccErrorStatus, byref(sram)) is not None:
        card.keep("sram_threshold_exceeded", bool(sram.bThresholdExceeded))


def _licence(card: OpenCard) -> None:
    licences = card.ask(nv.nvmlDeviceGetGridLicensableFeatures)
    if licences and licences.isGridLicenseSupported:
        features = licences.gridLicensableFeatures[: licences.licensableFeaturesCount]
        card.keep("vgpu_licensed", any(feature.featureState for feature in features))
