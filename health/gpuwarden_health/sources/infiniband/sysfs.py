"""Reads the RDMA ports, and where each sits among the GPUs. A NIC's firmware can make this slow."""

import operator
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from gpuwarden.names import canonical_pci
from gpuwarden_health.sources.observations import PORT_COUNTERS, Port


class _Place(NamedTuple):
    path: tuple[str, ...]
    """From the top of the device tree."""
    numa_node: int | None

    def closeness(self, other: "_Place") -> int:
        """More shared bridges are closer. The NUMA node settles a tie."""
        shared = sum(takewhile(bool, map(operator.eq, self.path, other.path)))
        return 2 * shared + (self.numa_node is not None and self.numa_node == other.numa_node)


class Sysfs:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._class = root / "sys/class/infiniband"
        # A device that fails may leave the tree, and a NIC that goes down loses its route.
        self._places: dict[str, _Place] = {}
        self._ports: dict[str, Port] = {}
        self._management: set[str] = set()

    def has_nics(self) -> bool:
        return any(self._class.glob("*"))

    def ports(self, gpus: Iterable[str]) -> list[Port]:
        """A port that can't be read is left out, unless its NIC has left the bus: that is down."""
        places = {pci: place for pci in gpus if pci and (place := self._place(pci))}
        self._management.update(self._nics_of(self._default_interfaces()))
        found = {
            address: port._replace(up=False)
            for address, port in self._ports.items()
            if not self._device(address.partition("/")[0]).exists()
        }
        for folder in sorted(self._class.glob("*/ports/*")):
            with suppress(OSError):
                if port := self._port(folder, places):
                    found[port.address] = port
        self._ports |= found
        return list(found.values())

    def _port(self, folder: Path, gpus: dict[str, _Place]) -> Port | None:
        nic = folder.parents[1]
        device = (nic / "device").resolve()
        pci = canonical_pci(device.name)
        if not pci or (device / "physfn").exists() or not (place := self._place(pci)):
            return None
        counters = {name: _number(folder / "counters" / name) for name in PORT_COUNTERS}
        return Port(
            address=f"{pci}/{folder.name}",
            name=f"{nic.name}/{folder.name}",
            up=(folder / "state").read_text().startswith("4:"),
            counters={name: count for name, count in counters.items() if count is not None},
            closeness={gpu: place.closeness(other) for gpu, other in gpus.items()},
            management=pci in self._management,
        )

    def _device(self, pci: str) -> Path:
        return self._root / "sys/bus/pci/devices" / pci

    def _place(self, pci: str) -> _Place | None:
        if pci not in self._places:
            with suppress(OSError, ValueError):
                device = self._device(pci).resolve(strict=True)
                path = device.relative_to(self._root.resolve() / "sys/devices").parts
                self._places[pci] = _Place(path, _number(device / "numa_node"))
        return self._places.get(pci)

    def _default_interfaces(self) -> Iterator[str]:
        """For IPv4 and for IPv6, the interface of the best default route."""
        ipv4 = [(int(r[6]), r[0]) for r in self._table("route") if r[1] == r[7] == "00000000"]
        ipv6 = [(int(r[5], 16), r[9]) for r in self._table("ipv6_route") if r[1] == "00"]
        yield from (min(routes)[1] for routes in (ipv4, ipv6) if routes)

    def _table(self, name: str) -> list[list[str]]:
        try:
            lines = (self._root / "proc/net" / name).read_text(errors="replace").splitlines()
        except OSError:
            return []
        return [row for row in map(str.split, lines) if len(row) >= 10]

    def _nics_of(self, interfaces: Iterable[str]) -> Iterator[str]:
        """Through any bond, VLAN or bridge."""
        for name in interfaces:
            folder = self._root / "sys/class/net" / name
            yield (folder / "device").resolve().name
            yield from self._nics_of(link.name[len("lower_") :] for link in folder.glob("lower_*"))


def _number(path: Path) -> int | None:
    """A counter may read "N/A (no PMA)", and an unknown NUMA node is -1."""
    try:
        number = int(path.read_text())
    except (OSError, ValueError):
        return None
    return number if number >= 0 else None
