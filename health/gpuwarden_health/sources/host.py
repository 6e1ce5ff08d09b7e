"""What the probe reads from /proc and /sys."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path


@dataclass(frozen=True)
class Host:
    root: Path
    kernel_log: Path
    driver_root: Path | None = None

    def boot_id(self) -> str:
        try:
            return self._boot_id_file.read_bytes()[:64].decode("ascii", "ignore").strip()
        except OSError:
            return ""

    def is_passed_through(self, pci: str) -> bool:
        try:
            return "vfio" in (self.root / "sys/bus/pci/devices" / pci / "driver").readlink().name
        except OSError:
            return False

    @cached_property
    def _boot_id_file(self) -> Path:
        return self.root / "proc/sys/kernel/random/boot_id"
