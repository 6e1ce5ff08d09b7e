"""After a rollback, what a later release stored is kept, and is never acted on by a guess."""

import json
from datetime import UTC, datetime, timedelta
from enum import Enum
from typing import get_args

import pytest
from pydantic import BaseModel

from gpuwarden.kube import kinds
from gpuwarden.kube.errors import ApiError
from gpuwarden.resources.base import Choice, Stored
from gpuwarden.resources.quarantine import Effect, Hold
from tests.controller.reconcile.looking import BOTH, until_sights, until_status, until_taints
from tests.manifests.test_stored_objects import MODELS

LATER = {"addedLater": {"list": [1, "two"]}}
pytestmark = pytest.mark.slow


def has_later(*parts):
    return all(LATER.items() <= part.items() for part in parts)


def types_in(annotation):
    yield annotation
    is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    fields = annotation.model_fields.values() if is_model else ()
    for inner in (*get_args(annotation), *(field.annotation for field in fields)):
        yield from types_in(inner)


@pytest.mark.parametrize("kind", MODELS.values())
def test_every_part_of_a_stored_kind_keeps_unknown_fields_and_values(kind):
    parts = {part for part in types_in(kind) if isinstance(part, type)} - {kind}
    checked = {part for part in parts if issubclass(part, BaseModel | Enum)}
    assert checked and {part for part in checked if not issubclass(part, Stored | Choice)} == set()


def test_an_unknown_value_is_written_back_and_is_none_of_the_known_ones():
    stored = {"id": "a", "effect": "NoCompute", "reason": "r"} | LATER
    hold = Hold.model_validate(stored)
    assert stored.items() <= hold.model_copy(update={"by": "ada"}).to_json().items()
    assert not hold.effect.known and hold.effect not in list(Effect) and Effect.NO_EXECUTE.known
    with pytest.raises(ValueError, match="NoCompute"):
        Effect.parse("NoCompute")
    with pytest.raises(ValueError, match="effect"):
        Hold.model_validate(stored | {"effect": 7})


@pytest.mark.parametrize("typo", [{"expiresAT": "2030-01-01T00:00:00Z"}, {"effect": "NoExcute"}])
async def test_a_typo_in_a_persons_spec_is_still_refused(sandbox, typo):
    terms = {"effect": "NoSchedule", "reason": "r"} | typo
    specs = {
        (kinds.QUARANTINE, "gpu-1"): {"target": {"gpu": "GPU-1"}, "holds": [terms | {"id": "a"}]},
        (kinds.MAINTENANCE, "maintenance-a"): terms,
    }
    for (kind, name), spec in specs.items():
        with pytest.raises(ApiError, match=r"expiresAT|NoExcute"):
            await sandbox.client.create(kind, {"metadata": {"name": name}, "spec": spec})


async def test_a_history_is_kept_whole_and_its_cards_third_fault_is_counted(sandbox):
    sandbox.set_policy({"repeats": {"limit": 3}})
    node = await sandbox.add_node(count=1)
    key, incidents = node.uuid(0).lower(), []
    for days, repeat in ((3, "hardware"), (2, "cosmic-rays"), (1, "hardware")):
        at = f"{datetime.now(UTC) - timedelta(days=days):%FT%TZ}"
        incidents.append({"startedAt": at, "endedAt": at, "fault": "x", "repeat": repeat} | LATER)
    spec = {"gpu": node.uuid(0), "incidents": incidents} | LATER
    await sandbox.client.create(kinds.HISTORY, {"metadata": {"name": key}, "spec": spec})
    await sandbox.start_controller()

    await node.report({0: ["ecc-uncorrectable"]})

    status = await until_status(sandbox, node.uuid(0), lambda status: status.needs_person)
    assert "3 times" in status.needs_person
    saved = (await sandbox.client.get(kinds.HISTORY, key))["spec"]
    assert [each["repeat"] for each in saved["incidents"][:3]] == [i["repeat"] for i in incidents]
    assert len(saved["incidents"]) == 4 and has_later(saved, *saved["incidents"][:3])


async def test_a_quarantine_keeps_its_unknowns_and_its_fence_and_can_be_shown(sandbox):
    node = await sandbox.add_node(count=1)
    controller, key = await sandbox.start_controller(), node.uuid(0).lower()
    await node.report({0: ["power-brake"]})
    await until_status(sandbox, node.uuid(0), "Fenced")
    await controller.stop()
    added = {"status": {"phase": "Pondering", "fence": LATER} | LATER}
    await sandbox.client.patch(kinds.QUARANTINE, key, added, sub="status")
    shown = await sandbox.plane.output("gpuwarden_controller", "explain", node.uuid(0), "-ojson")
    assert json.loads(shown)["state"] == "pending"

    await controller.start()

    await until_status(sandbox, node.uuid(0), "Fenced")
    status = (await sandbox.client.get(kinds.QUARANTINE, key))["status"]
    assert has_later(status, status["fence"])
    await until_taints(sandbox, {"gpu-0": ("NoSchedule",)})


async def test_a_maintenance_keeps_its_unknowns_when_new_terms_are_accepted(sandbox):
    node, name = await sandbox.add_node(count=1), "maintenance-a"
    spec = {"nodes": [node.name], "effect": "NoSchedule", "reason": "firmware"}
    await sandbox.client.create(kinds.MAINTENANCE, {"metadata": {"name": name}, "spec": spec})
    await sandbox.client.patch(kinds.MAINTENANCE, name, {"status": LATER}, sub="status")
    await sandbox.start_controller()
    await until_taints(sandbox, {"gpu-0": ("NoSchedule",)})
    status = (await sandbox.client.get(kinds.MAINTENANCE, name))["status"]
    assert has_later(status) and spec.items() <= status["accepted"].items()


async def test_the_probe_keeps_a_fault_that_it_does_not_know_until_a_person_releases_it(sandbox):
    node = await sandbox.add_node(count=2)
    probe = await sandbox.start_probe(node)
    await until_sights(sandbox, node, ["reading"] * 2)
    node.machine.inject(1, "ecc-uncorrectable")
    await sandbox.start_controller()
    await until_taints(sandbox, {"gpu-1": BOTH})
    await probe.stop()
    file = sandbox.directory / "probe-state" / node.name / f"{node.name}.json"
    memory = json.loads(file.read_text()) | LATER

    def parts(status):
        first, second = sorted(status["gpus"], key=lambda gpu: gpu["minor"])
        return status, first, second["faults"][0]

    for part in parts(memory["status"]):
        part |= LATER
    status, first, _ = parts(memory["status"])
    fault = {"id": "later-1", "kind": "invented-later", "since": status["heartbeat"]}
    first["faults"], status["faults"] = [fault], [fault | {"id": "of-the-node"}]
    first["baselines"]["laterCount"] = 7
    file.write_text(json.dumps(memory))

    await probe.start()

    await until_taints(sandbox, {"gpu-0": ("NoSchedule",), "gpu-1": BOTH})
    await until_sights(sandbox, node, ["reading"] * 2)
    published = (await sandbox.client.get(kinds.REPORT, node.name))["status"]
    memory = json.loads(file.read_text())
    for status, first, fault in map(parts, (published, memory["status"])):
        assert has_later(memory, status, first, fault) and first["baselines"]["laterCount"] == 7
        assert [f["id"] for f in first["faults"] + status["faults"]] == ["later-1", "of-the-node"]
    release = {"spec": {"release": {"at": published["heartbeat"]}}}
    await sandbox.client.patch(kinds.QUARANTINE, node.uuid(0).lower(), release)

    async def still_listed():
        return any(
            f.id == "later-1" for g in (await sandbox.report(node)).status.gpus for f in g.faults
        )

    await sandbox.until_no(still_listed, "the released fault")
    await until_taints(sandbox, {"gpu-1": BOTH})
