"""InfiniBand and RoCE ports, on a virtual clock."""

import pytest

from gpuwarden_health.sources.observations import Port, Ports
from tests.health.rigs import Bench, stored_status

FENCED = {0: {"network-degraded"}, 1: {"network-degraded"}}


def beside(bench, side):
    return {card.pci: 6 if n // 2 == side else 2 for n, card in enumerate(bench.cards)}


def sample(bench, times=1, up=True, more=(), missing=False, unread=False, **state):
    """Each 30 s. The first port is beside GPUs 0 and 1, and the second beside the others."""
    fields = {name: state.pop(name) for name in Port._fields if name in state}
    counters = {"link_downed": 0, "symbol_error": 0, "local_link_integrity_errors": 0} | state
    first = Port("a/1", "mlx5_0/1", up, counters, beside(bench, 0), rate=400, guid="a")
    ports = [Port("b/1", "mlx5_1/1", True, {}, beside(bench, 1), guid="b"), *more]
    ports += [] if missing or unread else [first._replace(**fields)]
    for _ in range(times):
        bench.now += 30
        bench.take(Ports(ports, frozenset({"a/1"} if missing else ())))
        bench.poll(0)


def test_a_port_that_stays_down_fences_its_gpus_across_restarts_until_it_is_up(bench):
    sample(bench)
    sample(bench, 2, up=False)
    assert not bench.tainted()
    sample(bench, up=False)
    assert bench.tainted() == FENCED
    assert bench.report().faults[0].message == "network port mlx5_0/1 was up, and is down"
    ids = bench.ids()
    bench.restart()
    bench.take(Ports([]))
    bench.run(3)
    bench.reboot()
    sample(bench, up=False)
    assert bench.ids() == ids
    sample(bench)
    assert not bench.tainted()


def test_a_port_that_went_down_while_the_probe_was_away_is_remembered_as_up(bench):
    sample(bench)
    bench.restart()
    sample(bench, 3, up=False)
    assert bench.tainted() == FENCED


def test_after_a_boot_a_port_has_longer_to_come_up(bench):
    sample(bench)
    bench.reboot()
    sample(bench, 10, up=False)
    assert not bench.tainted()
    sample(bench, up=False)
    assert bench.tainted() == FENCED


@pytest.mark.parametrize(
    ("samples", "fenced"),
    [
        ([{"link_downed": 1}, {"link_downed": 2}, {"link_downed": 3}], True),
        ([{"up": False}, {}, {}] * 3, True),
        ([{"symbol_error": 100}, {"symbol_error": 121}], True),
        ([{"local_link_integrity_errors": 1}], True),
        ([{"symbol_error": 120}], False),
        ([{"link_downed": 2, "symbol_error": 65535}], False),
        ([{"up": False}, {"link_downed": 1, "symbol_error": 900}], False),
        ([{"link_downed": n, "times": 61} for n in range(1, 6)], False),
        ([{"symbol_error": 100}, {"symbol_error": 0}], False),
    ],
)
def test_drops_and_errors_past_their_limits_fence_until_the_port_is_quiet(bench, samples, fenced):
    sample(bench)
    for state in samples:
        sample(bench, **state)
    bench.restart()
    sample(bench, **samples[-1] | {"times": 5})
    assert bench.tainted() == (FENCED if fenced else {})
    sample(bench, **samples[-1] | {"times": 6})
    assert not bench.tainted()


@pytest.mark.parametrize(
    ("first", "network"),
    [
        ({"up": False}, {}),
        ({"management": True}, {}),
        ({}, {"ignore": ["mlx5_0"]}),
        ({}, {"ignore": ["mlx5_0/1"]}),
        ({}, {"enabled": False}),
    ],
)
def test_an_unused_management_or_ignored_port_raises_nothing(first, network):
    bench = Bench(policy={"probe": {"network": network}})
    sample(bench, **first)
    sample(bench, 20, **first | {"up": False, "link_downed": 9})
    assert not bench.tainted()


def test_errors_from_before_the_probe_first_ran_raise_nothing(bench):
    sample(bench, 5, link_downed=200, symbol_error=65535)
    assert not bench.tainted()


@pytest.mark.parametrize("closeness", [2, 0])
def test_a_port_that_is_no_gpus_nearest_fences_none(bench, closeness):
    storage = Port("c/1", "mlx5_2/1", True, {}, {card.pci: closeness for card in bench.cards})
    sample(bench, more=[storage])
    sample(bench, 5, more=[storage._replace(up=False)])
    assert not bench.tainted()
    assert [port.name for port in stored_status(bench.node).ports if port.down] == ["mlx5_2/1"]


def test_a_release_accepts_a_dead_port_until_it_has_been_up_again(bench):
    for _ in range(2):
        sample(bench)
        sample(bench, 3, up=False)
        assert bench.tainted() == FENCED
        bench.ask(acknowledged=bench.ids())
        sample(bench, 20, up=False)
        assert not bench.tainted()


OFF = {"up": False, "ethernet": True, "switched_off": True}


@pytest.mark.parametrize("away", [OFF, {"unread": True}])
def test_a_port_that_is_switched_off_or_loses_its_driver_raises_nothing_however_often(bench, away):
    for turn in range(5):
        sample(bench, link_downed=turn)
        sample(bench, 4, **away)
        assert ("unread-port" in bench.node.blind_spots) == ("unread" in away)
        bench.restart()
        sample(bench, 8, up=False, link_downed=turn + 1)
        assert not bench.tainted()
    sample(bench, 3, up=False)
    assert bench.tainted() == FENCED
    sample(bench, 20, **away)
    assert bench.tainted() == FENCED


def lose_the_nic(bench):
    sample(bench)
    bench.restart()
    bench.reboot()
    sample(bench, 10, missing=True)
    assert not bench.tainted()
    sample(bench, missing=True)
    assert bench.tainted() == FENCED
    assert "its NIC has left the bus" in bench.report().faults[0].message
    bench.restart()


@pytest.mark.parametrize(
    ("new", "side", "returns"),
    [
        ({"guid": "a"}, 0, True),
        ({"guid": "a"}, 1, True),
        ({"guid": "new"}, 0, True),
        ({"guid": "a", "up": False}, 0, False),
        ({"guid": "new", "up": False}, 0, False),
        ({"guid": "new"}, 1, False),
        ({"guid": "new", "ethernet": True}, 0, False),
    ],
)
def test_a_nic_that_is_gone_after_a_boot_fences_until_it_is_moved_or_replaced(
    bench, new, side, returns
):
    lose_the_nic(bench)
    port = Port("c/1", "mlx5_2/1", True, {}, beside(bench, side))._replace(**new)
    sample(bench, 2, missing=True, more=[port])
    assert bench.tainted() == ({} if returns else FENCED)
    assert any(port.down for port in stored_status(bench.node).ports) != returns


def test_nics_that_share_a_guid_are_not_taken_for_each_other(bench):
    sample(bench, guid="b")
    sample(bench, 3, missing=True)
    assert bench.tainted() == FENCED


def test_a_nic_that_is_back_in_its_slot_returns_its_gpus(bench):
    lose_the_nic(bench)
    sample(bench)
    assert not bench.tainted()


def test_an_unused_port_that_gets_a_used_ones_address_is_still_unused(bench):
    sample(bench)
    bench.reboot()
    moved = Port("c/1", "mlx5_2/1", True, {}, beside(bench, 0), guid="a")
    sample(bench, 20, up=False, guid="spare", model="other", more=[moved])
    assert not (bench.faults(0) or bench.faults(1))


def test_a_nic_that_no_gpu_needs_is_forgotten_if_a_boot_finds_it_gone(bench):
    sample(bench, closeness={})
    bench.reboot()
    sample(bench, missing=True)
    assert [port.name for port in stored_status(bench.node).ports] == ["mlx5_1/1"]


def test_a_port_whose_place_a_bond_takes_is_forgotten(bench):
    sample(bench)
    sample(bench, 3, up=False)
    bench.take(Ports([], bonded=frozenset({"a/1"})))
    bench.poll()
    assert not bench.tainted()


@pytest.mark.parametrize(("away", "fenced"), [(60, True), (4000, False)])
def test_drops_add_up_across_a_restart_and_a_boot_but_only_within_an_hour(bench, away, fenced):
    sample(bench)
    sample(bench, link_downed=1)
    bench.reboot()
    sample(bench)
    sample(bench, link_downed=1)
    bench.restart(away)
    sample(bench, link_downed=2 if fenced else 9)
    assert bench.tainted() == (FENCED if fenced else {})


@pytest.mark.parametrize(("counter", "most"), [("link_downed", 255), ("symbol_error", 65535)])
@pytest.mark.parametrize(("cure", "samples"), [({}, 11), ({"guid": "new"}, 1)])
def test_a_full_counter_is_no_recovery(bench, counter, most, cure, samples):
    sample(bench)
    sample(bench, **{counter: most})
    bench.restart()
    sample(bench, 200, **{counter: most})
    assert (bench.tainted(), bench.node.blind_spots) == (FENCED, {"port-counters"})
    sample(bench, samples, **cure)
    assert not (bench.tainted() or bench.node.blind_spots)


@pytest.mark.parametrize(("others_are_ethernet", "fenced"), [(False, False), (True, True)])
def test_in_a_tie_infiniband_wins(bench, others_are_ethernet, fenced):
    other = Port("c/1", "mlx5_2/1", True, {}, beside(bench, 0), ethernet=others_are_ethernet)
    sample(bench, ethernet=True, more=[other])
    sample(bench, 5, up=False, ethernet=True, more=[other])
    assert bench.tainted() == (FENCED if fenced else {})


def test_a_port_that_returns_slower_is_noted_until_it_is_fast_again(bench):
    sample(bench)
    bench.restart()
    bench.reboot()
    sample(bench, 4, rate=100)
    assert (bench.faults(), bench.faults(2), bench.tainted()) == ({"link-missing"}, set(), {})
    assert "runs at 100 Gb/s, and has run at 400" in bench.report().faults[0].message
    sample(bench, 12)
    assert not bench.faults()
    sample(bench, 4, rate=200, guid="an older model")
    assert not bench.faults()


@pytest.mark.parametrize(
    ("state", "others_up", "noted"),
    [
        ({}, True, True),
        ({}, False, False),
        ({"model": "other"}, True, False),
        ({"address": "a/2"}, True, False),
        ({"switched_off": True}, True, False),
    ],
)
def test_a_port_that_was_never_up_is_noted_if_most_like_it_are(bench, state, others_up, noted):
    more = [Port(f"{bus}.0/1", bus, others_up, {}, beside(bench, 1)) for bus in "cde"]
    sample(bench, 4, up=False, more=more, **{"address": "a.0/1"} | state)
    assert (bench.faults(), bench.tainted()) == ({"link-missing"} if noted else set(), {})
