"""A simulated node's /sys: each GPU beneath a PCIe switch of its own, with its NIC beside it."""

import os
from pathlib import Path

from gpuwarden_simulator.files import swap
from gpuwarden_simulator.gpus.driver.session import Card


def show_binding(root: Path, card: Card) -> None:
    device = _device(root, card["pci"])
    swap(device / "vendor", "0x10de\n")
    swap(device / "class", "0x030200\n")
    link, listed = device / "driver", root / "sys/bus/pci/drivers/vfio-pci" / card["pci"]
    link.unlink(missing_ok=True)
    listed.unlink(missing_ok=True)
    if card["vfio"]:
        _link(listed, device)
    if card["bound"] or card["vfio"]:
        link.symlink_to(f"../../../../bus/pci/drivers/{'vfio-pci' if card['vfio'] else 'nvidia'}")


def show_port(root: Path, card: Card) -> None:
    if not (port := card["port"]):
        return
    device = _device(root, f"{card['pci'][:-4]}01.0")
    nic = device / "infiniband" / port["nic"]
    (nic / "ports/1/counters").mkdir(parents=True, exist_ok=True)
    _link(nic / "device", device)
    for name, count in port["counters"].items():
        swap(nic / "ports/1/counters" / name, f"{count}\n")
    swap(nic / "ports/1/state", "4: ACTIVE\n" if port["up"] else "1: DOWN\n")
    _link(root / "sys/class/infiniband" / port["nic"], nic)


def _device(root: Path, pci: str) -> Path:
    bus = pci.rpartition(":")[0]
    device = root / f"sys/devices/pci{bus}/{bus}:1f.0/{pci}"
    device.mkdir(parents=True, exist_ok=True)
    _link(root / "sys/bus/pci/devices" / pci, device)
    return device


def _link(link: Path, target: Path) -> None:
    if not link.is_symlink():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(target, link.parent))
