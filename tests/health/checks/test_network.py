"""InfiniBand and RoCE ports, on a virtual clock."""

import pytest

from gpuwarden_health.sources.observations import Port, Ports
from tests.health.rigs import Bench, stored_status

FENCED = {0: {"network-degraded"}, 1: {"network-degraded"}}


def sample(bench, times=1, up=True, management=False, **counters):
    """Each 30 s. The first port is beside GPUs 0 and 1, and the second beside the others."""
    near = [
        {card.pci: 6 if n // 2 == side else 2 for n, card in enumerate(bench.cards)}
        for side in (0, 1)
    ]
    counters = {"link_downed": 0, "symbol_error": 0, "local_link_integrity_errors": 0} | counters
    ports = [
        Port("a/1", "mlx5_0/1", up, counters, near[0], management),
        Port("b/1", "mlx5_1/1", True, {}, near[1]),
    ]
    for _ in range(times):
        bench.now += 30
        bench.take(Ports(ports))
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
    sample(bench)
    bench.take(Ports([storage]))
    for _ in range(5):
        bench.take(Ports([storage._replace(up=False)]))
        sample(bench)
    assert not bench.tainted()
    assert stored_status(bench.node).ports[-1].down


def test_a_release_accepts_a_dead_port_until_it_has_been_up_again(bench):
    for _ in range(2):
        sample(bench)
        sample(bench, 3, up=False)
        assert bench.tainted() == FENCED
        bench.ask(acknowledged=bench.ids())
        sample(bench, 20, up=False)
        assert not bench.tainted()
