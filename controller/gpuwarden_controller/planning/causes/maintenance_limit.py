"""Accepts a maintenance hold whole, or not at all: where budget.maintenance is spent."""

from collections.abc import Iterable
from datetime import datetime

from gpuwarden.resources.maintenance import MaintenanceSpec, MaintenanceStatus
from gpuwarden.text import counted
from gpuwarden.units import format_time
from gpuwarden_controller.cluster.budgets import Budget
from gpuwarden_controller.cluster.fleet import Fleet
from gpuwarden_controller.cluster.maintenance import Maintenance


def judge(fleet: Fleet, hold: Maintenance, now: datetime) -> MaintenanceStatus:
    """A spec that doesn't fit waits for room, and leaves the terms that were accepted before."""
    accepted, message = hold.status.accepted, ""
    if accepted != hold.spec and not hold.spec.ended(now):
        others = [other.room for other in fleet.maintenance.by_name.values() if other is not hold]
        message = over_limit(fleet, hold.spec, hold.room, filter(None, others), now)
        accepted = accepted if message else hold.spec
    return MaintenanceStatus(
        observed_generation=hold.generation, accepted=accepted, message=message
    )


def over_limit(
    fleet: Fleet,
    spec: MaintenanceSpec,
    old: MaintenanceSpec | None,
    others: Iterable[MaintenanceSpec],
    now: datetime,
) -> str:
    """Why there is no room for `spec`, if at some moment of it there is none."""
    own, limit = set(fleet.maintenance.under(spec)), fleet.budgets.limit(Budget.MAINTENANCE)
    rivals = [
        (other, set(fleet.maintenance.under(other))) for other in others if not other.ended(now)
    ]
    first = max(now, spec.start or now)
    # The number of GPUs that are held rises only when a hold starts.
    starts = {other.start for other, _ in rivals if other.start and spec.in_force(other.start)}
    for moment in sorted({first, *(start for start in starts if start > first)}):
        if old and old.in_force(moment) and own <= set(fleet.maintenance.under(old)):
            continue
        taken = set().union(*(keys for other, keys in rivals if other.in_force(moment))) - own
        if len(own) + len(taken) > limit:
            when = f"at {format_time(moment)}" if moment > now else "now"
            beside = f", other maintenance holds {len(taken)} {when}" if taken else ""
            size = counted(len(own), "GPU")
            return f"it covers {size}{beside}, and budget.maintenance allows {limit} at once"
    return ""


def is_finished(fleet: Fleet, hold: Maintenance, now: datetime) -> bool:
    """It has ended, and each of its GPUs has recorded how."""
    if not hold.spec.ended(now):
        return False
    statuses = (quarantine.status for quarantine in fleet.quarantines.values())
    return not any(each.id == hold.name for status in statuses for each in status.maintenance)
