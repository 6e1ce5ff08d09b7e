"""What one poll of one GPU said, once rubbish has been thrown out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from typing import Any

from gpuwarden.names import canonical_pci


@dataclass(frozen=True)
class Identity:
    uuid: str
    pci: str = ""
    index: int | None = None
    minor: int | None = None
    model: str = ""
    serial: str = ""


class Silence(StrEnum):
    """Why a GPU gave no reading."""

    LOST = "lost"
    ERROR = "error"
    MISSING = "missing"
    TIMEOUT = "timeout"
    # These say nothing about the GPU itself.
    UNREAD = "unread"
    NO_DRIVER = "no-driver"
    DENIED = "denied"
    DETACHED = "detached"
    PASSED_THROUGH = "passed-through"


@dataclass(frozen=True)
class Reading:
    """None is a signal that couldn't be read: unsupported, unless it is named in `failed`."""

    ecc_corrected: int | None = None
    ecc_uncorrectable: int | None = None
    temperature: int | None = None
    memory_temperature: int | None = None
    clock_reasons: int | None = None
    recovery_action: int | None = None
    operating_limit: int | None = None
    slowdown_limit: int | None = None
    shutdown_limit: int | None = None
    memory_limit: int | None = None
    thermal_margin: int | None = None
    remap_pending: int | None = None
    remap_failed: int | None = None
    retirement_pending: int | None = None
    channel_repair_pending: int | None = None
    tpc_repair_pending: int | None = None
    sram_threshold: int | None = None
    unrepairable: int | None = None
    links_up: int | None = None
    """A bit for each NVLink."""
    fabric_state: int | None = None
    fabric_status: int | None = None
    fabric_mask: int | None = None
    fabric_summary: int | None = None
    pcie_width: int | None = None
    pcie_replays: int | None = None
    mig: int | None = None
    architecture: int | None = None
    reset_required: bool = False
    """Some query answered that the GPU needs a reset."""
    peers: tuple[str, ...] = ()
    """The PCI address at the far end of each NVLink, where it is known."""
    failed: frozenset[str] = field(default_factory=frozenset)
    watching: bool = True
    """Its Xid events can be had."""
    watched: bool = True
    """Xid events have been watched without a break since the last reading."""


_COUNT, _FLAG = range(0xFFFF_FFFF), range(2)
# Newer GPUs state their limits as margins, such as -2 or 0, which are no temperatures.
_LIMIT = range(60, 131)
_PLAUSIBLE: dict[str, range] = {
    "ecc_corrected": range(2**48),
    "ecc_uncorrectable": _COUNT,
    "temperature": range(1, 150),
    "memory_temperature": range(1, 150),
    "clock_reasons": range(2**16),
    "recovery_action": range(32),
    "operating_limit": _LIMIT,
    "slowdown_limit": _LIMIT,
    "shutdown_limit": _LIMIT,
    "memory_limit": _LIMIT,
    "thermal_margin": range(-100, 150),
    "remap_pending": _FLAG,
    "remap_failed": _FLAG,
    "retirement_pending": _FLAG,
    "channel_repair_pending": _FLAG,
    "tpc_repair_pending": _FLAG,
    "sram_threshold": _FLAG,
    "unrepairable": _FLAG,
    "links_up": range(2**62),
    "fabric_state": range(4),
    "fabric_status": range(1000),
    "fabric_mask": range(2**24),
    "fabric_summary": range(8),
    "pcie_width": range(1, 33),
    "pcie_replays": _COUNT,
    "mig": _FLAG,
    "architecture": range(2, 256),
}
SIGNALS = tuple(_PLAUSIBLE)
# These describe the GPU, and may be cached by the driver: they are no sign of life.
_DESCRIPTIVE = {"mig", "architecture", *(name for name in SIGNALS if name.endswith("_limit"))}

# NVML's return codes.
_UNSUPPORTED = (2, 3, 13, 25, 26)
_DRIVER_GONE = (1, 9, 18)
_NO_PERMISSION, _NOT_FOUND, _TIMEOUT, _GPU_IS_LOST, _RESET_REQUIRED = 4, 6, 10, 15, 16
_SILENCES = {
    **dict.fromkeys(_DRIVER_GONE, Silence.NO_DRIVER),
    _NO_PERMISSION: Silence.DENIED,
    _NOT_FOUND: Silence.MISSING,
    _TIMEOUT: Silence.TIMEOUT,
}


def interpret(
    values: Mapping[str, int],
    errors: Mapping[str, int],
    peers: tuple[str, ...] = (),
    watching: bool = True,
    watched: bool = True,
) -> Reading | Silence:
    """`errors` holds NVML's return code for each signal that failed, and for `device` itself."""
    codes = errors.values()
    if _GPU_IS_LOST in codes:
        return Silence.LOST
    good = {name: value for name, value in values.items() if value in _PLAUSIBLE.get(name, ())}
    if good.get("shutdown_limit", 999) <= good.get("slowdown_limit", 0):
        del good["shutdown_limit"]
    failed = {name: code for name, code in errors.items() if code not in _UNSUPPORTED}
    if failed and _RESET_REQUIRED not in codes and good.keys() <= _DESCRIPTIVE:
        return _SILENCES.get(failed.get("device", min(failed.values())), Silence.ERROR)
    unsure = {*(SIGNALS if "device" in failed else ()), *failed, *values} - good.keys()
    signals: dict[str, Any] = good
    return Reading(
        **signals,
        reset_required=_RESET_REQUIRED in codes,
        peers=_addresses(peers),
        failed=frozenset(unsure),
        watching=watching,
        watched=watched,
    )


@lru_cache(maxsize=64)
def _addresses(peers: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(canonical_pci, peers))


def blind_spots(reading: Reading) -> tuple[str, ...]:
    unread = [name for name, value in vars(reading).items() if value is None]
    return _spots(*unread, *(() if reading.watching else ("xid_events",)))


@lru_cache(maxsize=64)
def _spots(*unread: str) -> tuple[str, ...]:
    needless = {"mig", "architecture", "thermal_margin", "fabric_summary"}
    if "remap_pending" not in unread:  # A GPU either remaps rows or retires pages.
        needless.add("retirement_pending")
    names = {"fabric" if "fabric" in name else dashed(name) for name in {*unread} - needless}
    return tuple(sorted(names))


def dashed(signal: str) -> str:
    return signal.replace("_", "-")
