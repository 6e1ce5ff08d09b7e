"""Reading RDMA ports from trees shaped like a real /sys."""

import os
import shutil

import pytest

from gpuwarden_health.sources.infiniband.sysfs import Sysfs

NEAR, SAME_ROOT, SAME_NUMA, FAR = GPUS = [f"0000:{bus}:00.0" for bus in ("1b", "2b", "3b", "9b")]
NIC = "0000:1a:00.0"
ROUTES = "Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT\n"


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def default_route(interface, metric=0):
    return f"{interface}\t00000000\t0100000A\t0003\t0\t0\t{metric}\t00000000\t0\t0\t0\n"


@pytest.fixture
def root(tmp_path):
    switch = "pci0000:15/0000:15:01.0/0000:16:00.0"
    places = {
        NIC: (f"{switch}/0000:17:00.0", 0),
        NEAR: (f"{switch}/0000:17:01.0", 0),
        SAME_ROOT: ("pci0000:15/0000:15:02.0", 0),
        SAME_NUMA: ("pci0000:37/0000:37:01.0", 0),
        FAR: ("pci0000:97/0000:97:01.0", 1),
    }
    for pci, (path, numa_node) in places.items():
        put((device := tmp_path / "sys/devices" / path / pci) / "numa_node", f"{numa_node}\n")
        link(tmp_path / "sys/bus/pci/devices" / pci, device)
    device = (tmp_path / "sys/bus/pci/devices" / NIC).resolve()
    put((nic := device / "infiniband/mlx5_0") / "ports/1/state", "4: ACTIVE\n")
    put(nic / "ports/1/counters/symbol_error", "7\n")
    put(nic / "ports/1/counters/link_downed", "N/A (no PMA)\n")
    link(nic / "device", device)
    link(tmp_path / "sys/class/infiniband/mlx5_0", nic)
    link(tmp_path / "sys/class/net/eth1/device", device)
    link(tmp_path / "sys/class/net/bond0/lower_eth1", tmp_path / "sys/class/net/eth1")
    link(tmp_path / "sys/class/net/bond0.7/lower_bond0", tmp_path / "sys/class/net/bond0")
    return tmp_path


def test_a_port_is_read_with_its_place_among_the_gpus(root):
    (port,) = Sysfs(root).ports([*GPUS, "", "0000:ff:00.0"])
    assert port[:4] == (f"{NIC}/1", "mlx5_0/1", True, {"symbol_error": 7})
    near, same_root, same_numa, far = (port.closeness[gpu] for gpu in GPUS)
    assert near > same_root > same_numa > far == 0 and not port.management


@pytest.mark.parametrize("state", ["1: DOWN", "2: INIT", "3: ARMED"])
def test_only_an_active_port_is_up(root, state):
    put(root / "sys/class/infiniband/mlx5_0/ports/1/state", state)
    assert not Sysfs(root).ports(GPUS)[0].up


@pytest.mark.parametrize(
    ("table", "text", "management"),
    [
        ("route", ROUTES + default_route("eth1"), True),
        ("route", ROUTES + default_route("bond0.7"), True),
        ("route", ROUTES + default_route("eth1", 200) + default_route("eth0", 100), False),
        ("route", ROUTES + "eth1 0000000A 00000000 0001 0 0 0 000000FF 0 0 0\n", False),
        (
            "ipv6_route",
            f"{'0' * 32} 00 {'0' * 32} 00 {'f' * 32} 00000400 1 0 00000003 eth1\n",
            True,
        ),
    ],
)
def test_the_nic_of_the_default_route_is_for_management_even_once_that_route_has_gone(
    root, table, text, management
):
    sysfs = Sysfs(root)
    for routes in (text, ""):
        put(root / "proc/net" / table, routes)
        assert sysfs.ports(GPUS)[0].management is management


def test_a_virtual_function_and_a_software_device_are_left_out(root):
    (root / "sys/bus/pci/devices" / NIC / "physfn").symlink_to("..")
    put(root / "sys/class/infiniband/rxe0/ports/1/state", "1: DOWN\n")
    assert Sysfs(root).ports(GPUS) == []


def test_a_nic_whose_driver_unloads_is_unknown_and_one_that_leaves_the_bus_is_down(root):
    sysfs = Sysfs(root)
    (before,) = sysfs.ports(GPUS)
    (root / "sys/class/infiniband/mlx5_0").unlink()
    assert sysfs.ports(GPUS) == []
    shutil.rmtree((root / "sys/bus/pci/devices" / NIC).resolve())
    assert sysfs.ports(GPUS) == [before._replace(up=False)]


def test_a_gpu_that_leaves_the_bus_keeps_its_place(root):
    sysfs = Sysfs(root)
    before = sysfs.ports(GPUS)
    (root / "sys/bus/pci/devices" / NEAR).unlink()
    assert sysfs.ports(GPUS) == before
