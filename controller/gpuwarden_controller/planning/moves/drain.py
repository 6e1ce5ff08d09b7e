"""Drains a GPU: its pods' deadlines and warnings, and the eviction of those that stay too long."""

from datetime import datetime, timedelta
from typing import NamedTuple

from gpuwarden.resources.quarantine import Countdown, Device, PodStatus
from gpuwarden.units import format_time
from gpuwarden_controller.cluster.facts import Name, PodRef, Role, Taint, Use, name_of
from gpuwarden_controller.planning.causes.maintenance import tell_of_maintenance
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.moves.advice import advise
from gpuwarden_controller.planning.moves.countdown import is_time_to_warn
from gpuwarden_controller.planning.moves.grace import countdown_start, grace_of
from gpuwarden_controller.planning.moves.warning import GraceStart, grace_start, warn, withdraw
from gpuwarden_controller.planning.writes import Announce, EvictPod

# How long Kubernetes' evictor gets, where it is expected to act, before gpuwarden does.
EVICTOR_SLACK = timedelta(seconds=5)
LEFT_EARLY = "PodLeftBeforeDeadline"
_RETRY = timedelta(seconds=10)
_REREAD = timedelta(seconds=5)
_NONE = timedelta(0)


class _Deadline(NamedTuple):
    at: datetime
    slack: timedelta


class _Schedule:
    """When each pod goes, and each NoExecute rule is made."""

    def __init__(self, draft: Draft) -> None:
        self.before = {pod.uid: pod for pod in draft.before.pods}
        self.starts: dict[PodRef, GraceStart] = {}
        """Of the pods that asked for grace."""
        self.deadlines: dict[PodRef, _Deadline] = {}
        self.due: dict[Device, datetime] = {}


def drain(draft: Draft, in_trouble: bool) -> dict[Device, datetime]:
    """Returns the devices whose NoExecute rule is due, with its timeAdded."""
    schedule = _Schedule(draft)
    if countdown := draft.countdown:
        devices: dict[Name, Device | None] = dict.fromkeys(use.device for use in draft.view.uses)
        devices |= {name_of(device): device for device in draft.view.identity.devices}
        for name, device in devices.items():
            _schedule_device(draft, schedule, countdown, name, device)
    if in_trouble and any(use.groups for use in draft.view.uses):
        # The claim doesn't change when a group's pods do.
        draft.plan_again_at(draft.now + _REREAD)
    uses: dict[PodRef, list[Use]] = {}
    for use in draft.view.uses:
        for pod in draft.pods_on(use):
            uses.setdefault(pod, []).append(use)
    statuses = [_drain_pod(draft, schedule, pod, uses[pod]) for pod in sorted(uses)]
    draft.status.pods = tuple(statuses) if in_trouble else ()
    if any(pod.unread for pod in draft.view.pods.values()):
        draft.plan_again_at(draft.now + _REREAD)
    _record_early_leavers(draft)
    return schedule.due


def _record_early_leavers(draft: Draft) -> None:
    """Otherwise a pod that crashed during its grace would later pass for evicted."""
    countdown = draft.countdown_before
    # Pods also drop out of view with a name that this GPU no longer has.
    if countdown is None or set(draft.before.devices) - set(draft.status.devices):
        return
    for old in draft.before.pods:
        if old.evict_at and draft.now < old.evict_at and old.uid not in draft.view.pods:
            ref = PodRef(old.namespace, old.name, old.uid)
            message = (
                f"{ref} had ended or was deleted by {format_time(draft.now)}, before its eviction "
                f"from this GPU was due at {format_time(old.evict_at)}"
            )
            draft.record(LEFT_EARLY, message, warning=False, pods=[str(ref)])
            draft.events.append(Announce(LEFT_EARLY, message, False, ref, countdown.reason))


def _schedule_device(
    draft: Draft, schedule: _Schedule, countdown: Countdown, name: Name, device: Device | None
) -> None:
    """Hold the rule back until all are warned, and then for any grace that Kubernetes would cut.

    It is dated from the last warning whenever it is made, so no job gets both waits.
    `device` is None if the name is now another card's.
    """
    view, taint = draft.view, Taint(countdown.key, countdown.value, "NoExecute")
    graces = {u: grace_of(u, taint) for u in draft.busy_uses() if u.device == name}
    going = {
        use: [
            pod
            for pod in draft.running_on(use)
            if is_time_to_warn(draft, pod, schedule.before.get(pod.uid), grace.owed)
        ]
        for use, grace in graces.items()
        if grace.owed is not None
    }
    starts = {
        pod: grace_start(draft, countdown, pod, schedule.before.get(pod.uid), grace.owed)
        for use, grace in graces.items()
        if grace.owed
        for pod in going[use]
    }
    ours = [grace.owed for grace in graces.values() if not grace.honoured]
    wait = max(filter(None, ours), default=_NONE)
    dated = max((s.at for s in starts.values()), default=_date_of_rule(draft, countdown, name))
    # Grace that was given ahead of a planned hold must not shorten that of a job not yet seen.
    dated = max(dated, countdown.started_at)
    unfound = [u for u, grace in graces.items() if grace.owed and u.groups and u.other_consumers]
    if unfound:
        draft.waiting_for = f"a list of the pods of PodGroup {unfound[0].groups[0]}"
    warned = not unfound and all(start.warned_by for start in starts.values())
    # A rule would evict a job on another card, or a monitor whose toleration Kubernetes drops.
    spared = {u.device for u in view.bystanders if not (u.admin and grace_of(u, taint).honoured)}
    begun = draft.status.countdown is not None
    ruled = begun and warned and None not in ours and name not in spared
    if graces and device in view.identity.contested:
        # Its jobs may be another card's. They lose their warning, so no rule may stay over them.
        return
    if ruled and wait and draft.now < dated + wait:
        draft.plan_again_at(dated + wait)
    elif ruled and device:
        schedule.due[device] = dated
    schedule.starts |= starts
    for use, grace in graces.items():
        if grace.owed is None:
            continue
        for pod in going[use]:
            start = starts[pod].at if grace.owed else countdown.started_at
            in_time = ruled and dated - start < EVICTOR_SLACK
            by_rule = in_time and device and device not in view.identity.unpublished
            slack = EVICTOR_SLACK if by_rule and not use.extended else _NONE
            deadline = _Deadline(max(start + max(grace.owed, wait), countdown.started_at), slack)
            schedule.deadlines[pod] = min(deadline, schedule.deadlines.get(pod, deadline))


def _date_of_rule(draft: Draft, countdown: Countdown, name: Name) -> datetime:
    """A rule that was dated for a late warning is not made again when that pod has gone."""
    latest = countdown_start(draft.now, True)
    for rule in draft.view.rules:
        same = (rule.role, rule.selector) == (Role.EVICT, name)
        if same and rule.time_added and countdown.started_at <= rule.time_added <= latest:
            return rule.time_added
    return countdown.started_at


def _drain_pod(draft: Draft, schedule: _Schedule, ref: PodRef, uses: list[Use]) -> PodStatus:
    pod, deadline = draft.view.pods[ref.uid], schedule.deadlines.get(ref)
    old = schedule.before.get(ref.uid) or PodStatus(
        namespace=ref.namespace, name=ref.name, uid=ref.uid, claim=uses[0].claim
    )
    start = schedule.starts.get(ref)
    tell_of_maintenance(draft, ref)
    evict_at, budgets, refusal = old.evict_at, old.disruption_budgets, None
    if pod.terminating:
        # Pods aren't watched, and one can finish before its claim says so.
        draft.plan_again_at(draft.now + _RETRY)
        start = GraceStart(old.grace_from, old.warned_by) if old.grace_from else None
    elif deadline:
        warn(draft, ref, deadline.at, start, old)
        if evict_at != deadline.at and pod.disruptions_allowed is not None:
            budgets = tuple(sorted(pod.disruptions_allowed))
        evict_at, refusal = deadline.at, _evict_if_overdue(draft, ref, deadline, old.refusal)
    else:
        withdraw(draft, ref, old)
        evict_at, budgets = None, ()
    return PodStatus(
        namespace=ref.namespace,
        name=ref.name,
        uid=ref.uid,
        claim=old.claim,
        evict_at=evict_at,
        grace_from=start.at if start else None,
        warned_by=start.warned_by if start else None,
        advice=advise(draft, ref, uses, old.advice),
        disruption_budgets=budgets,
        refusal=refusal,
    )


def _evict_if_overdue(
    draft: Draft, ref: PodRef, deadline: _Deadline, refused: str | None
) -> str | None:
    """Returns why the Eviction API refuses, if it does."""
    if draft.now < deadline.at + deadline.slack:
        draft.plan_again_at(deadline.at + deadline.slack)
        return None
    if draft.status.countdown is None:
        # A planned hold has not begun to evict, as what it needs can't be read.
        return None
    refusal = draft.view.pods[ref.uid].refusal
    if refusal and draft.now < refusal.at + _RETRY:
        draft.plan_again_at(refusal.at + _RETRY)
    else:
        draft.pod_writes.append(EvictPod(ref))
    if refusal and refused is None:
        message = f"{ref} is past its deadline, and its eviction is refused: {refusal.message}"
        draft.record("EvictionRefused", message, pods=(str(ref),))
        draft.events.append(Announce("GPUEvictionRefused", message, pod=ref))
    return refusal.message if refusal else refused
