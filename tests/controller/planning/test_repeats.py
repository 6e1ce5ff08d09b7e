from datetime import timedelta

import pytest

from gpuwarden.resources.history import MAX_INCIDENTS, CardHistory, Incident
from gpuwarden_controller.planning.records.nodes import node_needs
from tests.controller.planning.world import FENCED, World, key, uuid

DAY = 86400


class Card(World):
    boot_id = ""

    def __init__(self, policy=None, nodes=1):
        super().__init__(policy, nodes=nodes, gpus=2)

    def incidents(self, gpu=0):
        return self.stored["history"][key(gpu)].incidents

    def episode(self, kind, then_days=0.1):
        self.fail(0, kind)
        self.wait(60)
        self.heal(0)
        self.wait(4200, beat=600)
        self.wait(then_days * DAY, beat=DAY)

    def needs(self):
        return list(node_needs(self.fleet.quarantines_on("node-0")).messages)

    def report(self, node):
        super().report(node)
        self.put("report", node, self.stored["report"][node]._replace(boot_id=self.boot_id))

    def boot(self, name):
        self.boot_id = name
        self.probe_says(0)


def test_the_history_outlives_the_quarantine_and_holds_the_evidence():
    card = Card()
    card.run(0, name="train")
    card.episode("ecc-uncorrectable", then_days=40)
    (incident,) = card.incidents()
    assert card.status(0) is None
    assert (incident.fault, incident.node, incident.outcome) == (
        "ecc-uncorrectable",
        "node-0",
        "recovered",
    )
    assert (incident.evicts, incident.jobs) == (True, ("default/train",))


@pytest.mark.parametrize(
    ("kind", "days", "held"),
    [
        ("reset-pending", 0.1, True),
        ("gpu-lost", 14, True),
        ("gpu-lost", 16, False),
        ("thermal-throttle", 0.1, False),
        ("power-brake", 0.1, False),
    ],
)
def test_a_third_hardware_fault_in_thirty_days_waits_for_a_person(kind, days, held):
    card = Card()
    for _ in range(2):
        card.episode(kind, days)
        assert card.effects(0) == []
    card.restart_controller()
    card.episode(kind)
    assert (card.effects(0), card.needs()) == ((FENCED, ["replace"]) if held else ([], []))


def test_a_release_starts_the_count_again_even_after_its_quarantine_has_gone():
    card = Card()
    for _ in range(3):
        card.episode("reset-pending")
    card.release(0)
    card.wait(20 * DAY, beat=DAY)
    assert card.status(0) is None
    card.episode("reset-pending")
    assert (card.effects(0), len(card.incidents())) == ([], 4)


def test_a_fault_that_is_seen_again_after_its_quarantine_was_deleted_counts_once():
    card = Card()
    card.fail(0, "reset-pending")
    for _ in range(4):
        card.wait(10)
        card.delete_quarantine(key(0))
        card.settle()
    assert card.status(0).needs_person is None


def test_a_link_that_goes_down_with_a_neighbour_is_not_the_cards_repeat():
    card = Card()
    card.fail(1, "gpu-lost")
    for _ in range(4):
        card.episode("link-degraded")
    assert card.effects(0) == []


def test_heat_that_keeps_evicting_ends_with_a_person_and_blames_no_card():
    card = Card()
    for _ in range(10):
        if not card.effects(0):
            card.run(0)
        card.episode("thermal-critical")
    assert (len(card.evicted), card.status(0).phase, card.needs()) == (3, "NeedsPerson", [])


@pytest.mark.parametrize(("alert", "effects"), [("GPUSlow", FENCED), (None, [])])
def test_an_alert_that_keeps_firing_ends_with_a_person_but_a_persons_holds_dont(alert, effects):
    card = Card()
    for _ in range(3):
        card.hold(0, "NoSchedule", alert=alert)
        card.wait(60)
        card.edit_spec(0, holds=())
        card.wait(60)
    assert (card.effects(0), card.needs()) == (effects, [])


def test_a_node_is_asked_to_reboot_twice_and_then_a_person_is():
    card = Card()
    card.boot("first")
    card.fail(0, "gpu-lost")
    asked = 0
    while card.needs() == ["reboot"] and asked < 10:
        asked += 1
        card.boot(f"boot-{asked}")
        card.wait(600)
    card.wait(600)
    assert (asked, card.needs()) == (2, ["replace"])
    assert "after 2 reboots" in card.status(0).message


def test_a_second_reboot_that_cures_it_returns_the_gpu():
    card = Card()
    card.boot("first")
    card.fail(0, "gpu-lost")
    for name in ("second", "third"):
        card.wait(600)
        card.boot(name)
    card.wait(60)
    card.heal(0)
    card.wait(1200)
    assert (card.effects(0), card.needs()) == ([], [])


def test_a_fault_that_returns_after_every_reset_by_hand_ends_with_a_person():
    card = Card()
    for _ in range(5):
        card.fail(0, "reset-required")
        card.heal(0)
    assert "came back 4 times" in card.status(0).needs_person


def test_flapping_fills_no_more_than_the_limit_and_spares_the_hardware_faults():
    card = Card({"releaseAfter": 0})
    card.episode("gpu-lost")
    for _ in range(MAX_INCIDENTS + 5):
        card.fail(0, "power-brake")
        card.heal(0)
        card.wait(1)
    assert (len(card.incidents()), card.incidents()[0].fault) == (MAX_INCIDENTS, "gpu-lost")


def test_incidents_expire_after_the_policys_history():
    card = Card({"history": "30d"})
    card.episode("gpu-lost", then_days=40)
    card.episode("power-brake")
    assert [incident.fault for incident in card.incidents()] == ["power-brake"]
    assert card.now - card.incidents()[0].started_at < timedelta(days=1)


def test_dates_in_the_future_neither_add_repeats_nor_switch_them_off():
    world = World({"releaseAfter": "1m", "strikes": {"limit": 16}})
    later = world.now + timedelta(days=400)
    times = (later + timedelta(days=day) for day in range(3))
    incidents = [
        Incident(started_at=t, ended_at=t, fault="gpu-lost", repeat="hardware") for t in times
    ]
    world.put("history", key(3), CardHistory(gpu=uuid(3), cleared_at=later, incidents=incidents))
    for _ in range(3):
        assert not (world.status(3) and world.status(3).needs_person)
        world.fail(3)
        world.heal(3)
        world.wait(600)
    assert "3 times" in world.status(3).needs_person


def test_a_fault_of_the_whole_fabric_is_charged_neither_to_the_first_gpu_nor_to_the_last():
    world = World()
    for _ in range(4):
        for change in (world.fail, world.heal):
            for gpu in range(8):
                change(gpu, "link-degraded")
                world.wait(2)
        world.wait(4000, beat=800)
    assert world.tainted() == set()
    assert {each.repeat for gpu in range(8) for each in world.status(gpu).incidents} == {None}
