"""NVIDIA cards that are bound to VFIO. NVML doesn't list them, so only sysfs knows of them."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from gpuwarden.policy.probe import ProbePolicy
from gpuwarden_health.sources.host import Host
from gpuwarden_health.sources.observations import Observation, PassedThrough

_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"


class VfioSource:
    def __init__(self, host: Host, policy: Callable[[], ProbePolicy]) -> None:
        self._host, self._policy = host, policy
        self._read_at = -math.inf

    def read(self, now: float) -> Iterator[Observation]:
        if now >= self._read_at + self._policy().slow_interval.total_seconds():
            self._read_at = now
            bound = self._host.bound_to_vfio()
            yield PassedThrough(frozenset(device.name for device in bound if _is_card(device)))

    def close(self) -> None:
        """It keeps nothing open."""


def _is_card(device: Path) -> bool:
    """Not an NVSwitch, a card's audio function, or one of its virtual functions."""
    with suppress(OSError):
        vendor, kind = ((device / name).read_text().strip() for name in ("vendor", "class"))
        whole = not (device / "physfn").exists()
        return vendor == _NVIDIA and kind.startswith(_DISPLAY_CLASS) and whole
    return False
