"""The countdown of a maintenance hold. It spends no budget, and may be known ahead of time."""

from datetime import timedelta

from gpuwarden.kube import kinds
from gpuwarden.resources.quarantine import Countdown, Effect, PodStatus
from gpuwarden.text import clip, printable
from gpuwarden_controller.cluster.facts import PodRef
from gpuwarden_controller.planning.causes.demands import Demand, maintenance_demand
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.moves.grace import countdown_start, rounded_up

# A pod is warned this long before its grace would have to begin. It stops working when it is.
LEAD = timedelta(minutes=10)
_NEEDED = {kinds.CLAIM, kinds.EVICTION, kinds.MAINTENANCE}


def count_down_for_maintenance(draft: Draft, hold: Demand, reason: str) -> None:
    """For a hold that has begun. `reason` may be that of a fault, whose jobs are leaving anyway."""
    before, planned = draft.before.countdown, draft.status.planned
    running = before if before and before.maintenance else None
    if running is None and draft.view.behind & _NEEDED:
        return
    soonest = countdown_start(draft.now, True)
    known = running or (planned if planned and planned.started_at <= soonest else None)
    draft.status.disruption_wait_since = None
    draft.status.countdown = Countdown(
        started_at=known.started_at if known else countdown_start(draft.now, bool(draft.view.uses)),
        value=hold.cause,
        key=_key(draft, known),
        reason=clip(printable(reason), 256),
        alert=hold.alert or None,
        maintenance=hold.maintenance,
    )


def plan_countdown(draft: Draft) -> None:
    """Keep in `status.planned` the countdown of the next hold that will evict."""
    status, old, identity = draft.status, draft.status.planned, draft.view.identity
    holds = [hold for hold in status.maintenance if hold.effect is Effect.NO_EXECUTE]
    status.planned = None
    if not holds or status.countdown or draft.observing or identity.retired or not identity.devices:
        return
    hold = min(holds, key=lambda hold: hold.start or draft.now)
    if draft.view.behind & _NEEDED or hold.start is None:
        status.planned = old
        return
    demand, at = maintenance_demand(hold), rounded_up(hold.start)
    known = old if old and old.started_at == at else None
    status.planned = Countdown(
        started_at=at,
        value=demand.cause,
        key=_key(draft, known),
        reason=clip(printable(demand.reason), 256),
        maintenance=hold.id,
        planned_at=known.planned_at if known else draft.now,
    )


def _key(draft: Draft, known: Countdown | None) -> str:
    """Jobs keep the key that they were warned under: they may not tolerate a new one."""
    warned = any(pod.evict_at for pod in draft.before.pods)
    return known.key if known and warned else draft.policy.taint_key


def is_time_to_warn(draft: Draft, ref: PodRef, old: PodStatus | None, owed: timedelta) -> bool:
    """Nothing is fenced before a hold starts, so a job that restarts on its warning may land here
    again. Such a pod is warned only at the start, or the job would restart over and over.
    """
    planned, before = draft.status.planned, draft.before.planned
    if planned is None:
        return True
    if old and old.evict_at and before and before.started_at == planned.started_at:
        return True
    due = planned.started_at - owed - LEAD
    draft.plan_again_at(due)
    last_born = max(due, planned.planned_at or due)
    return draft.now >= due and draft.view.pods[ref.uid].created <= last_born
