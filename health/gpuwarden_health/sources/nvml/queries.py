"""Which NVML call gives which signal. Values go out raw: the checks decide what is plausible."""

import math
from collections.abc import Callable, Sequence
from ctypes import byref
from typing import Any

import pynvml as nvml

Handle = Any
_Call = Callable[[Handle], Any]
_ABSENT = (
    nvml.NVML_ERROR_FUNCTION_NOT_FOUND,
    nvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH,
    nvml.NVML_ERROR_NOT_SUPPORTED,
)
_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")


def code_of(error: Exception) -> int:
    """Besides its own errors, pynvml raises on text that isn't UTF-8, and when it is too old."""
    if isinstance(error, nvml.NVMLError):
        return int(error.value)
    lacking = isinstance(error, AttributeError)
    return int(nvml.NVML_ERROR_FUNCTION_NOT_FOUND if lacking else nvml.NVML_ERROR_UNKNOWN)


def _either(newer: _Call, older: _Call) -> _Call:
    def call(handle: Handle) -> Any:
        try:
            return newer(handle)
        except Exception as error:
            if code_of(error) not in _ABSENT:
                raise
        return older(handle)

    return call


def _fields(*ids: int) -> _Call:
    return lambda handle: [_field(field) for field in nvml.nvmlDeviceGetFieldValues(handle, ids)]


def _field(field: Any) -> int | Exception:
    """The call succeeds even when a field fails, and then that field's value is undefined."""
    if code := field.nvmlReturn:
        return Exception(code)
    kind = field.valueType
    value = getattr(field.value, _MEMBERS[kind]) if kind < len(_MEMBERS) else math.nan
    return int(value) if math.isfinite(value) else Exception(nvml.NVML_ERROR_UNKNOWN)


def _volatile(kind: int) -> _Call:
    return lambda handle: nvml.nvmlDeviceGetTotalEccErrors(handle, kind, nvml.NVML_VOLATILE_ECC)


def _limit(which: int) -> _Call:
    return lambda handle: nvml.nvmlDeviceGetTemperatureThreshold(handle, which)


def _sram_threshold(handle: Handle) -> int:
    status = nvml.c_nvmlEccSramErrorStatus_v1_t()
    nvml.nvmlDeviceGetSramEccErrorStatus(handle, byref(status))
    return int(status.bThresholdExceeded)


def _unrepairable(handle: Handle) -> int:
    """nvml.h puts the flag where pynvml expects a version, so pynvml's own call always says 0."""
    status = nvml.c_nvmlUnrepairableMemory_v1_t()
    version = status.version
    function = nvml._nvmlGetFunctionPointer("nvmlDeviceGetUnrepairableMemoryFlag_v1")
    nvml._nvmlCheckReturn(function(handle, byref(status)))
    return int(status.unrepairableMemory if status.version == version else status.version)


def _fabric(struct: str) -> _Call:
    def call(handle: Handle) -> Sequence[int]:
        info = getattr(nvml, struct)()
        nvml.nvmlDeviceGetGpuFabricInfoV(handle, byref(info))
        # The state is one byte in nvml.h, and four in pynvml.
        return info.state & 0xFF, info.status, info.healthMask, getattr(info, "healthSummary", 0)

    return call


Queries = dict[tuple[str, ...], _Call]

FAST: Queries = {
    ("ecc_corrected",): _volatile(nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED),
    ("ecc_uncorrectable",): _volatile(nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED),
    ("temperature",): _either(
        lambda handle: nvml.nvmlDeviceGetTemperatureV(handle, nvml.NVML_TEMPERATURE_GPU),
        lambda handle: nvml.nvmlDeviceGetTemperature(handle, nvml.NVML_TEMPERATURE_GPU),
    ),
    ("clock_reasons",): _either(
        nvml.nvmlDeviceGetCurrentClocksEventReasons, nvml.nvmlDeviceGetCurrentClocksThrottleReasons
    ),
    ("memory_temperature", "recovery_action"): _fields(
        nvml.NVML_FI_DEV_MEMORY_TEMP, nvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION
    ),
}
SLOW: Queries = {
    ("operating_limit",): _limit(nvml.NVML_TEMPERATURE_THRESHOLD_GPU_MAX),
    ("slowdown_limit",): _limit(nvml.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN),
    ("shutdown_limit",): _limit(nvml.NVML_TEMPERATURE_THRESHOLD_SHUTDOWN),
    ("memory_limit",): _limit(nvml.NVML_TEMPERATURE_THRESHOLD_MEM_MAX),
    ("thermal_margin",): nvml.nvmlDeviceGetMarginTemperature,
    # The call is unsupported in MIG mode, where the fields may still answer.
    ("remap_pending", "remap_failed"): _either(
        lambda handle: nvml.nvmlDeviceGetRemappedRows(handle)[2:],
        _fields(nvml.NVML_FI_DEV_REMAPPED_PENDING, nvml.NVML_FI_DEV_REMAPPED_FAILURE),
    ),
    ("retirement_pending",): nvml.nvmlDeviceGetRetiredPagesPendingStatus,
    ("channel_repair_pending", "tpc_repair_pending"): nvml.nvmlDeviceGetRepairStatus,
    ("sram_threshold",): _sram_threshold,
    ("unrepairable",): _unrepairable,
    ("fabric_state", "fabric_status", "fabric_mask", "fabric_summary"): _either(
        _fabric("c_nvmlGpuFabricInfo_v3_t"), _fabric("c_nvmlGpuFabricInfo_v2_t")
    ),
    ("pcie_width",): nvml.nvmlDeviceGetCurrPcieLinkWidth,
    ("pcie_replays",): nvml.nvmlDeviceGetPcieReplayCounter,
    ("mig",): lambda handle: nvml.nvmlDeviceGetMigMode(handle)[0],
    ("architecture",): nvml.nvmlDeviceGetArchitecture,
}
IDENTITY: Queries = {
    ("pci",): lambda handle: nvml.nvmlDeviceGetPciInfo(handle).busId,
    ("index",): nvml.nvmlDeviceGetIndex,
    ("minor",): nvml.nvmlDeviceGetMinorNumber,
    ("model",): nvml.nvmlDeviceGetName,
    ("serial",): nvml.nvmlDeviceGetSerial,
}
UUID: Queries = {("uuid",): nvml.nvmlDeviceGetUUID}


def ask(handle: Handle, queries: Queries) -> tuple[dict[str, Any], dict[str, int]]:
    """The values that came, and NVML's return code for each that didn't."""
    values: dict[str, Any] = {}
    errors: dict[str, int] = {}
    for names, call in queries.items():
        try:
            answer = call(handle)
        except Exception as error:
            errors |= dict.fromkeys(names, code_of(error))
            continue
        for name, value in zip(names, answer if len(names) > 1 else (answer,), strict=True):
            if isinstance(value, Exception):
                errors[name] = value.args[0]
            else:
                values[name] = value
    return values, errors


def links(handle: Handle) -> tuple[int, list[str]]:
    """A bit for each NVLink that is up, and the PCI address at the far end of each link."""
    up, peers = 0, list[str]()
    refusal = None
    for link in range(nvml.NVML_NVLINK_MAX_LINKS):
        try:
            active = nvml.nvmlDeviceGetNvLinkState(handle, link) == nvml.NVML_FEATURE_ENABLED
        except nvml.NVMLError as error:
            if error.value not in (*_ABSENT, nvml.NVML_ERROR_INVALID_ARGUMENT):
                raise
            refusal = error.value
            if (
                refusal != nvml.NVML_ERROR_NOT_SUPPORTED
            ):  # Only that one may concern this link alone.
                break
            continue
        up |= active << link
        peers += [""] * (link - len(peers)) + [_peer(handle, link) if active else ""]
    if not peers:
        raise nvml.NVMLError(refusal)
    return up, peers


def _peer(handle: Handle, link: int) -> str:
    try:
        return str(nvml.nvmlDeviceGetNvLinkRemotePciInfo(handle, link).busId)
    except (nvml.NVMLError, UnicodeDecodeError):
        return ""
