"""Stops trying with a GPU that keeps failing, and asks a person."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from gpuwarden.faults import Remedy
from gpuwarden.resources.history import Incident, Repeat
from gpuwarden.units import format_duration
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.records.incidents import ASKED_FOR, open_incident
from gpuwarden_controller.planning.remedies.repair import remedy_for

_MOST_REBOOTS = 2
# After a boot, the probe keeps a fault open until it has read the GPU clean.
_TIME_TO_BOOT = timedelta(minutes=15)
_WORDS = {
    Repeat.HARDWARE: "it had a hardware fault",
    Repeat.HEAT: "its heat evicted jobs",
    Repeat.ALERT: "an alert held it",
}


def count_repeats(incidents: Iterable[Incident], kind: Repeat, since: datetime) -> int:
    """A fault that is seen again, as after its quarantine was deleted, counts once."""
    counted = (i for i in incidents if i.repeat is kind and i.started_at >= since)
    return len({(i.node, i.fault_id) if i.fault_id else i.started_at for i in counted})


def limit_repeats(draft: Draft) -> None:
    status, incident = draft.status, open_incident(draft)
    if incident is None or status.fence is None or draft.view.identity.retired:
        return
    if incident.rebooted_at:
        draft.plan_again_at(incident.rebooted_at + _TIME_TO_BOOT)
    if not status.needs_person and (
        why := _too_often(draft, incident) or _incurable(draft, incident)
    ):
        status.needs_person = why
        draft.record("TooManyRepeats", f"{why}; a person must release it")
    if status.needs_person or remedy_for(status.faults) is Remedy.REPLACE:
        incident.needs_person = status.needs_person or "the card must be replaced"


def reboots_are_spent(draft: Draft) -> bool:
    incident = open_incident(draft)
    return incident is not None and incident.reboots >= _MOST_REBOOTS


def blames_surroundings(draft: Draft) -> bool:
    """Then a new card is not the cure."""
    incident = open_incident(draft)
    return incident is not None and incident.repeat in (Repeat.HEAT, Repeat.ALERT)


def _too_often(draft: Draft, incident: Incident) -> str | None:
    history, kind = draft.view.history, incident.repeat
    if kind is None:
        return None
    # Heat and alerts come and go with the seasons and the workload, so only a burst of them counts.
    rule = draft.policy.repeats if kind is Repeat.HARDWARE else draft.policy.strikes
    cleared = filter(None, (draft.status.cleared_at, history.cleared_at if history else None))
    since = max([incident.started_at - rule.window, *cleared])
    incidents = (*(history.incidents if history else ()), *draft.status.incidents)
    count = count_repeats({each.started_at: each for each in incidents}.values(), kind, since)
    window = format_duration(rule.window)
    return f"{_WORDS[kind]} {count} times in {window}" if count >= rule.limit else None


def _incurable(draft: Draft, incident: Incident) -> str | None:
    """Whoever resets or reboots on gpuwarden's word would otherwise do so for ever."""
    status = draft.status
    if incident.repeat is not Repeat.HARDWARE or remedy_for(status.faults) not in ASKED_FOR:
        return None
    kind = status.faults[0].kind
    if incident.relapses >= draft.policy.repair.attempts + _MOST_REBOOTS:
        return f"{kind} came back {incident.relapses} times before it could return to service"
    booted = incident.rebooted_at and draft.now >= incident.rebooted_at + _TIME_TO_BOOT
    if reboots_are_spent(draft) and booted and draft.fresh_gpu:
        return f"{kind} is open after {incident.reboots} reboots"
    return None
