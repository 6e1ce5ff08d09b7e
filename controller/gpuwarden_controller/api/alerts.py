"""Alertmanager's webhook: a firing alert holds its GPU, and a resolved one lifts that hold."""

import asyncio
from typing import Any, Literal

import structlog
from pydantic import BaseModel, ConfigDict, ValidationError

from gpuwarden.kube.errors import ApiError
from gpuwarden.names import digest
from gpuwarden.resources.base import Stored
from gpuwarden.resources.quarantine import MAX_REASON, Effect
from gpuwarden.text import clip, printable
from gpuwarden_controller.actions.changes import Actions, hold_id
from gpuwarden_controller.api.errors import as_problem
from gpuwarden_controller.interface.problems import Cause, Problem, invalid
from gpuwarden_controller.interface.requests import EXAMPLE_UUID, HoldTerms, parse_uuid
from gpuwarden_controller.queries import targets

log = structlog.get_logger()
Result = Literal["held", "lifted", "ignored", "refused", "failed"]
_AT_ONCE = 8


class Batch(BaseModel):
    """Alertmanager's webhook body, version 4. Each alert is checked on its own."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "alerts": [
                        {
                            "status": "firing",
                            "labels": {"alertname": "GPUSlow", "UUID": EXAMPLE_UUID},
                            "annotations": {"summary": "half the speed of its neighbours"},
                        }
                    ]
                }
            ]
        }
    )

    alerts: list[Any]


class _Alert(BaseModel):
    status: Literal["firing", "resolved"]
    labels: dict[str, str]
    annotations: dict[str, str] | None = None


class Outcome(Stored):
    result: Result
    id: str | None = None
    """The hold's."""
    detail: str = ""


class Outcomes(Stored):
    alerts: tuple[Outcome, ...]
    """In the order of the batch."""


async def take(actions: Actions, batch: Batch, by: str, effect: Effect) -> Outcomes:
    outcomes: dict[int, Outcome] = {}
    waiting = enumerate(batch.alerts)

    async def work() -> None:
        for index, item in waiting:
            outcomes[index] = await _take_one(actions, item, by, effect)
            # A refusal awaits nothing, and a batch of them must not stall the leader.
            await asyncio.sleep(0)

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    ordered = tuple(outcomes[index] for index in sorted(outcomes))
    if bad := [outcome.detail for outcome in ordered if outcome.result in ("refused", "failed")]:
        log.warning("alerts were not applied", count=len(bad), first=bad[:5])
    return Outcomes(alerts=ordered)


async def _take_one(actions: Actions, item: Any, by: str, effect: Effect) -> Outcome:
    try:
        return await _apply(actions, _Alert.model_validate(item), by, effect)
    except ValidationError as error:
        return Outcome(result="refused", detail=printable(str(invalid(error))))
    except ValueError as error:
        return Outcome(result="refused", detail=printable(str(error)))
    except (Problem, ApiError) as error:
        problem = as_problem(error)
        result: Result = "failed" if problem.cause is Cause.UNAVAILABLE else "refused"
        return Outcome(result=result, detail=printable(str(problem)))


async def _apply(actions: Actions, alert: _Alert, by: str, effect: Effect) -> Outcome:
    labels = alert.labels
    if not labels.get("UUID"):
        return Outcome(result="ignored", detail="it has no UUID label")
    uuid = parse_uuid(labels["UUID"])
    key = uuid.lower()
    # An alert is its labels. Its annotations may change while it fires.
    topic = digest(*(part for pair in sorted(labels.items()) for part in pair), length=32)
    if alert.status == "resolved":
        try:
            hold = await actions.lift(f"{key}.{hold_id(by, key, topic)}", by)
        except Problem as problem:
            if problem.cause is not Cause.NOT_FOUND:
                raise
            return Outcome(result="ignored", detail="it has no hold to lift")
        return Outcome(result="lifted", id=hold.id)
    summary = (alert.annotations or {}).get("summary")
    name = clip(printable(labels.get("alertname") or "without a name"), 128)
    reason = f"alert {name}"
    fields = {
        "effect": labels.get("gpuwarden_effect") or effect,
        "reason": clip(f"{reason}: {summary}" if summary else reason, MAX_REASON),
        "ttl": labels.get("gpuwarden_ttl") or None,
    }
    target = targets.by_id(actions.fleet, uuid)
    hold = await actions.enqueue(target, HoldTerms.model_validate(fields), by, topic, name)
    return Outcome(result="held", id=hold.id)
