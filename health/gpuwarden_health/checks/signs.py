"""The signs of each fault that can be read from a GPU. A new check is one more row."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from gpuwarden.faults import FaultKind

Signals = Mapping[str, int | None]

SOFTWARE_THERMAL, HARDWARE_THERMAL, POWER_BRAKE = 0x20, 0x40, 0x80
_HYSTERESIS = 3
_CRITICAL_MARGIN = 2
_FABRIC_COMPLETE, _FABRIC_UNHEALTHY = 3, 2


class Sign(NamedTuple):
    name: str
    """Stored in reports."""
    kind: FaultKind
    signals: tuple[str, ...]
    """Fields of a Reading or of Trends. If one can't be read, the sign is neither on nor off."""
    test: Callable[..., object]
    message: str
    """Formatted with the signals."""
    lingers: Callable[[Signals], bool] = lambda signals: False
    """Whether the sign, now off, is still too close to count as gone."""
    ends_with_reset: bool = False
    """Only a reset turns it off, so its going proves one."""


def _near(temperature: str, limit: str, margin: int = 0) -> Callable[[Signals], bool]:
    def near(signals: Signals) -> bool:
        now, most = signals[temperature], signals[limit]
        return now is not None and most is not None and now >= most - margin - _HYSTERESIS

    return near


def _flag(kind: FaultKind, signal: str, message: str) -> Sign:
    resettable = kind is not FaultKind.MEMORY_FAILED
    return Sign(signal, kind, (signal,), bool, message, ends_with_reset=resettable)


def _recovery(name: str, kind: FaultKind, actions: tuple[int, ...], wish: str) -> Sign:
    message = f"the driver asks for {wish} (recovery action {{recovery_action}})"
    signals = ("recovery_action",)
    return Sign(
        name, kind, signals, actions.__contains__, message, ends_with_reset=3 not in actions
    )


def _fabric_mask_is_bad(mask: int) -> bool:
    """Two bits for each trouble: 0 unsupported, 1 true, 2 false. So a healthy mask isn't zero."""
    return any(mask >> shift & 3 == 1 for shift in (0, 2, 4, 6))


SIGNS: tuple[Sign, ...] = (
    _flag(FaultKind.MEMORY_FAILED, "remap_failed", "a row remap failed"),
    _flag(FaultKind.MEMORY_FAILED, "sram_threshold", "SRAM errors passed their threshold"),
    _flag(FaultKind.MEMORY_FAILED, "unrepairable", "the memory can't be repaired"),
    _recovery("asks_reboot", FaultKind.REBOOT_REQUIRED, (2, 7), "a reboot"),
    _recovery("asks_reset", FaultKind.RESET_REQUIRED, (1, 6), "a reset"),
    _flag(FaultKind.RESET_REQUIRED, "reset_required", "queries answer that a reset is required"),
    _recovery("asks_p2p_drain", FaultKind.RESET_PENDING, (3,), "peer traffic to stop"),
    _recovery("asks_drain", FaultKind.RESET_PENDING, (4,), "a drain, then a reset"),
    _flag(FaultKind.RESET_PENDING, "remap_pending", "a row remap is pending"),
    _flag(FaultKind.RESET_PENDING, "retirement_pending", "a page retirement is pending"),
    _flag(FaultKind.RESET_PENDING, "channel_repair_pending", "a memory channel repair is pending"),
    _flag(FaultKind.RESET_PENDING, "tpc_repair_pending", "a TPC repair is pending"),
    Sign(
        "near_shutdown",
        FaultKind.THERMAL_CRITICAL,
        ("temperature", "shutdown_limit"),
        lambda temperature, limit: temperature >= limit - _CRITICAL_MARGIN,
        "the GPU is at {temperature} °C and shuts down at {shutdown_limit} °C",
        _near("temperature", "shutdown_limit", _CRITICAL_MARGIN),
    ),
    Sign(
        "gpu_at_limit",
        FaultKind.THERMAL_THROTTLE,
        ("temperature", "slowdown_limit"),
        lambda temperature, limit: temperature >= limit,
        "the GPU is at {temperature} °C and slows down at {slowdown_limit} °C",
        _near("temperature", "slowdown_limit"),
    ),
    Sign(
        "memory_at_limit",
        FaultKind.THERMAL_THROTTLE,
        ("memory_temperature", "memory_limit"),
        lambda temperature, limit: temperature >= limit,
        "the memory is at {memory_temperature} °C and slows down at {memory_limit} °C",
        _near("memory_temperature", "memory_limit"),
    ),
    Sign(
        "hardware_thermal",
        FaultKind.THERMAL_THROTTLE,
        ("clock_reasons",),
        lambda reasons: reasons & HARDWARE_THERMAL,
        "hardware thermal slowdown",
        _near("temperature", "slowdown_limit"),
    ),
    Sign(
        "software_thermal",
        FaultKind.THERMAL_LIMITED,
        ("clock_reasons",),
        lambda reasons: reasons & SOFTWARE_THERMAL,
        "software thermal slowdown",
        _near("temperature", "operating_limit"),
    ),
    Sign(
        "power_brake",
        FaultKind.POWER_BRAKE,
        ("clock_reasons",),
        lambda reasons: reasons & POWER_BRAKE,
        "the power brake is slowing the clocks",
    ),
    Sign(
        "corrected_rate",
        FaultKind.ECC_STORM,
        ("corrected_per_minute", "corrected_limit"),
        lambda rate, limit: rate > limit,
        "{corrected_per_minute} corrected ECC errors a minute",
    ),
    Sign(
        "link_down",
        FaultKind.LINK_DEGRADED,
        ("links_down",),
        bool,
        "NVLinks that were up are down (mask {links_down:#x})",
    ),
    Sign(
        "fabric_failed",
        FaultKind.LINK_DEGRADED,
        ("fabric_state", "fabric_status"),
        lambda state, status: state == _FABRIC_COMPLETE and status,
        "the GPU failed to join the fabric (status {fabric_status})",
    ),
    Sign(
        "fabric_mask",
        FaultKind.LINK_DEGRADED,
        ("fabric_state", "fabric_mask"),
        lambda state, mask: state and _fabric_mask_is_bad(mask),
        "the fabric is unhealthy (mask {fabric_mask:#x})",
    ),
    Sign(
        "fabric_summary",
        FaultKind.LINK_DEGRADED,
        ("fabric_state", "fabric_summary"),
        lambda state, summary: state and summary == _FABRIC_UNHEALTHY,
        "the driver calls the fabric unhealthy",
    ),
    Sign(
        "pcie_narrow",
        FaultKind.PCIE_DEGRADED,
        ("pcie_width", "widest"),
        lambda width, widest: width < widest,
        "the PCIe link has {pcie_width} lanes, and had {widest}",
    ),
    Sign(
        "pcie_replay_rate",
        FaultKind.PCIE_DEGRADED,
        ("replays_per_minute", "replay_limit"),
        lambda rate, limit: rate > limit,
        "{replays_per_minute} PCIe replays a minute",
    ),
)
BY_NAME = {sign.name: sign for sign in SIGNS}

SUSTAINED = {
    FaultKind.THERMAL_THROTTLE,
    FaultKind.THERMAL_LIMITED,
    FaultKind.POWER_BRAKE,
    FaultKind.ECC_STORM,
    FaultKind.LINK_DEGRADED,
}
TWO_SAMPLES = {FaultKind.THERMAL_CRITICAL}


def read_signs(signals: Signals) -> dict[str, bool]:
    """Whether each sign is on. Those that can't be read are left out."""
    return {
        sign.name: bool(sign.test(*values))
        for sign in SIGNS
        if None not in (values := [signals[name] for name in sign.signals])
    }
