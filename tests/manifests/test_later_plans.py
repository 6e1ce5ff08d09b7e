"""A plan keeps what a later release put in a status, and neither evicts nor releases for it."""

from datetime import timedelta

from gpuwarden.resources.base import Stored
from gpuwarden.resources.history import CardHistory
from gpuwarden.resources.quarantine import QuarantineStatus
from gpuwarden_controller.planning.records.history import updated
from tests.controller.planning.world import EVICTED, FENCED, START, World, key, tolerating, uuid

AT = START.isoformat()


def with_later(value):
    if isinstance(value, tuple):
        return tuple(map(with_later, value))
    if isinstance(value, Stored):
        return value.model_copy(update={k: with_later(v) for k, v in value} | {"addedLater": 1})
    return value


def unknowns(value, path=()):
    """The unknown fields of each part of it."""
    if isinstance(value, Stored):
        yield path, value.model_extra
    parts = enumerate(value) if isinstance(value, tuple) else ()
    for name, part in vars(value).items() if isinstance(value, Stored) else parts:
        # Devices are a copy of the slices, and go into rules, which take no other field.
        if name != "devices":
            yield from unknowns(part, (*path, name))


def store(world, status):
    world.put("quarantine", key(0), world.stored["quarantine"][key(0)]._replace(status=status))
    world.settle()


def edit(world, **fields):
    store(world, QuarantineStatus.model_validate(world.status(0).to_json() | fields))


def evicting():
    world = World()
    world.run(0, tolerating(3600))
    world.fail(0)
    return world


def test_a_plan_stores_no_field_that_its_own_release_does_not_know():
    assert [path for path, unknown in unknowns(evicting().status(0)) if unknown] == []


def test_unknown_fields_survive_a_plan():
    world = evicting()
    store(world, marked := with_later(world.status(0)))

    world.hold(0, "NoSchedule")

    written = world.status(0).with_unknown_of(marked)
    after = dict(unknowns(written))
    assert written == world.status(0) and written.holds and written.pods
    assert [path for path, unknown in unknowns(marked) if after[path] != unknown] == []


def test_a_new_countdown_inherits_no_unknown_field_from_the_last():
    old = evicting().status(0)
    later = old.countdown.model_copy(update={"started_at": START + timedelta(days=1)})
    written = old.model_copy(update={"countdown": later}).with_unknown_of(with_later(old))
    assert written.fence.model_extra and not written.countdown.model_extra


def test_a_history_keeps_unknown_fields_of_an_incident_that_is_still_open():
    status = evicting().status(0)
    history = with_later(CardHistory(gpu=uuid(0), incidents=status.incidents))
    written = updated(history, status, START, START).with_unknown_of(history)
    assert dict(unknowns(written)) == dict(unknowns(history))


def test_a_hold_of_an_unknown_effect_fences_and_evicts_nobody():
    world = World()
    pod = world.run(0)
    world.hold(0, "NoCompute")
    world.wait(600)
    assert (world.effects(0), world.evicted_after(pod)) == (FENCED, None)


def test_a_repair_at_an_unknown_step_keeps_its_gpu_out_until_a_person_releases_it():
    world = World()
    world.fail(0, "power-brake")
    edit(world, repair={"step": "Reflashing", "since": AT, "attempt": 1, "id": "a"})
    world.heal(0)
    world.wait(7200, beat=300)
    assert (world.effects(0), world.status(0).repair.step) == (FENCED, "Reflashing")
    world.release(0)
    world.wait(600)
    assert world.effects(0) == []


def test_a_check_up_with_an_unknown_result_keeps_its_gpu_out_until_a_person_releases_it():
    world = World()
    world.fail(0, "power-brake")
    edit(world, checkup={"at": AT, "since": AT, "new": True, "result": "Doubtful"})
    world.heal(0)
    world.wait(7200, beat=300)
    assert (world.effects(0), world.status(0).checkup.result) == (FENCED, "Doubtful")
    world.release(0)
    world.wait(600)
    assert world.effects(0) == []


def test_a_pod_that_was_warned_in_an_unknown_way_is_not_taken_for_warned():
    world = World()
    world.pod_updates = "failing"
    pod = world.run(0, tolerating(10))
    world.fail(0)
    edit(world, pods=[world.status(0).pods[0].to_json() | {"warnedBy": "Pigeon"}])
    world.wait(30)
    assert world.evicted_after(pod) is None


def test_an_incident_that_counts_towards_something_unknown_keeps_that():
    world = World({"strikes": {"limit": 1}})
    world.fail(0, "power-brake")
    edit(world, incidents=[world.status(0).incidents[0].to_json() | {"repeat": "cosmic-rays"}])
    world.hold(0)
    assert (world.effects(0), world.status(0).incidents[0].repeat) == (EVICTED, "cosmic-rays")
