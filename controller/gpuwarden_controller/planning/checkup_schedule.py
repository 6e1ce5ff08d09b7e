"""Chooses the GPUs that get a check-up. Each node's GPUReport keeps when its cards were checked."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from gpuwarden.policy import Mode
from gpuwarden.resources.checkup import Checkup, CheckupResult
from gpuwarden.resources.quarantine import Phase
from gpuwarden_controller.cluster.budgets import Budget
from gpuwarden_controller.cluster.facts import Quarantine, Report
from gpuwarden_controller.cluster.fleet import Fleet

# A node's probe reports within this long of its joining.
_NEW_FOR = timedelta(hours=1)
# Or a broken template would fence one idle GPU after another.
PAUSE_AFTER_STALL = timedelta(minutes=15)
_CONCLUSIVE = (CheckupResult.PASSED, CheckupResult.FAILED, CheckupResult.WAIVED)


class Schedule(NamedTuple):
    records: dict[str, dict[str, datetime | None] | None]
    """By node, the changes to its `checked`. None removes one card's entry, or all of them."""
    requests: dict[str, bool]
    """By UUID, whether the card is new."""


def schedule_checkups(
    fleet: Fleet, nodes: Iterable[str], on_since: datetime, now: datetime
) -> Schedule:
    """The cards of a node that was there before `on_since` count as checked when first seen."""
    schedule = Schedule({}, {})
    due: list[tuple[datetime, str]] = []
    for name in nodes:
        report, node, policy = (
            fleet.reports.get(name),
            fleet.nodes.get(name),
            fleet.policy_for(name),
        )
        if report is None or node is None or not (policy.checkups.enabled and policy.repair.verify):
            if report and node and report.checked is not None:
                schedule.records[name] = None
            continue
        joined = node.created and node.created >= max(on_since, now - _NEW_FOR)
        if report.checked is None:
            if report.gpus:
                proven = () if joined else report.gpus
                schedule.records[name] = {gpu.uuid: now for gpu in proven}
            continue
        if changes := _results(fleet, name, report):
            schedule.records[name] = changes
        if policy.mode is Mode.OBSERVE or fleet.halted or now >= report.stale_at:
            continue
        for gpu in report.gpus:
            quarantine, checked = (
                fleet.quarantines.get(gpu.uuid.lower()),
                report.checked.get(gpu.uuid),
            )
            if gpu.uuid in changes or is_under_way(quarantine):
                continue
            every = policy.checkups.interval
            in_service = quarantine is None or quarantine.status.phase is Phase.RELEASED
            if checked is None:
                schedule.requests[gpu.uuid] = True
            elif every and now >= checked + every and gpu.readable and in_service:
                due.append((checked, gpu.uuid))
    room = _room(fleet, now) - len(schedule.requests) if due else 0
    for _, uuid in sorted(due):
        if room <= 0:
            break
        view = fleet.view(uuid.lower())
        if view.identity.devices and not view.uses:
            schedule.requests[uuid], room = False, room - 1
    return schedule


def is_under_way(quarantine: Quarantine | None) -> bool:
    request = quarantine and quarantine.spec.checkup
    checkup = quarantine and quarantine.status.checkup
    return bool(request and not (checkup and checkup.at == request.at and checkup.result))


def is_stalled(checkup: Checkup | None, now: datetime) -> bool:
    if checkup and checkup.result is CheckupResult.NOT_STARTED:
        return now < checkup.since + PAUSE_AFTER_STALL
    return bool(checkup and checkup.stalls)


def _results(fleet: Fleet, node: str, report: Report) -> dict[str, datetime | None]:
    checked, changes = report.checked or {}, dict[str, datetime | None]()
    for quarantine in fleet.quarantines_on(node):
        uuid, checkup = quarantine.spec.target.gpu or "", quarantine.status.checkup
        if not (checkup and checkup.result in _CONCLUSIVE and checkup.node == node):
            continue
        if report.gpu(uuid) and (uuid not in checked or checked[uuid] < checkup.since):
            changes[uuid] = checkup.since
    # Only when a card comes in, so that one that the probe misses for a while isn't new after.
    if changes.keys() - checked.keys():
        changes |= {uuid: None for uuid in checked if report.gpu(uuid) is None}
    return changes


def _room(fleet: Fleet, now: datetime) -> int:
    quarantines = fleet.quarantines.values()
    if fleet.pods_waiting or any(is_stalled(q.status.checkup, now) for q in quarantines):
        return 0
    # A new card that still has a job on it, or a fault, is not about to need a place.
    waiting = (q for q in quarantines if is_under_way(q) and not q.status.faults)
    taken = sum(
        bool(q.status.checkup and q.status.checkup.job) or not q.status.pods for q in waiting
    )
    return fleet.budgets.limit(Budget.CHECKUPS) - taken
