"""Drains a GPU: its pods' deadlines and warnings, and the eviction of those that stay too long."""

from datetime import datetime, timedelta
from typing import NamedTuple

from gpuwarden.resources.quarantine import Device, PodStatus
from gpuwarden.units import format_time
from gpuwarden_controller.cluster.facts import Notice, PodRef, Taint, Use, name_of
from gpuwarden_controller.planning.advice import advise
from gpuwarden_controller.planning.draft import Draft
from gpuwarden_controller.planning.grace import schedule
from gpuwarden_controller.planning.writes import Announce, EvictPod, NotifyPod

# How long Kubernetes' evictor gets, where it is expected to act, before gpuwarden does.
EVICTOR_SLACK = timedelta(seconds=5)
_RETRY = timedelta(seconds=10)


class _Deadline(NamedTuple):
    at: datetime
    slack: timedelta


def drain(draft: Draft, in_trouble: bool) -> list[Device]:
    """Returns the devices whose NoExecute rule is due."""
    due, deadlines = _deadlines(draft)
    uses: dict[PodRef, list[Use]] = {}
    for use in draft.view.uses:
        for pod in draft.pods_on(use):
            uses.setdefault(pod, []).append(use)
    before = {pod.uid: pod for pod in draft.before.pods}
    statuses = [
        _drain_pod(draft, pod, uses[pod], deadlines.get(pod), before.get(pod.uid))
        for pod in sorted(uses)
    ]
    draft.status.pods = tuple(statuses) if in_trouble else ()
    return due


def _deadlines(draft: Draft) -> tuple[list[Device], dict[PodRef, _Deadline]]:
    countdown, identity = draft.status.countdown, draft.view.identity
    due: list[Device] = []
    deadlines: dict[PodRef, _Deadline] = {}
    if countdown is None:
        return due, deadlines
    taint = Taint(countdown.key, countdown.value, "NoExecute")
    busy = draft.busy_uses()
    for device in identity.devices:
        uses = [use for use in busy if use.device == name_of(device)]
        timing = schedule(uses, taint, countdown.started_at, draft.now)
        if timing.rule_at and draft.now >= timing.rule_at:
            due.append(device)
        elif timing.rule_at:
            draft.plan_again_at(timing.rule_at)
        unseen = timing.rule_at is None or device in identity.unpublished
        for use, at in timing.deadlines.items():
            if at is None or device in identity.contested:
                continue
            deadline = _Deadline(at, timedelta(0) if unseen or use.extended else EVICTOR_SLACK)
            for pod in draft.running_on(use):
                deadlines[pod] = min(deadline, deadlines.get(pod, deadline))
    return due, deadlines


def _drain_pod(
    draft: Draft, ref: PodRef, uses: list[Use], deadline: _Deadline | None, old: PodStatus | None
) -> PodStatus:
    pod = draft.view.pods[ref.uid]
    old = old or PodStatus(namespace=ref.namespace, name=ref.name, uid=ref.uid, claim=uses[0].claim)
    evict_at, budgets, refusal = old.evict_at, old.disruption_budgets, None
    if pod.terminating:
        # Pods aren't watched, and one can finish before its claim says so.
        draft.plan_again_at(draft.now + _RETRY)
    elif deadline:
        _notify(draft, ref, deadline)
        if evict_at != deadline.at:
            evict_at, budgets = deadline.at, tuple(sorted(pod.disruptions_allowed or ()))
        refusal = _evict_if_overdue(draft, ref, deadline, old.refusal)
    else:
        _notify(draft, ref, None)
        evict_at, budgets = None, ()
    return PodStatus(
        namespace=ref.namespace,
        name=ref.name,
        uid=ref.uid,
        claim=old.claim,
        evict_at=evict_at,
        advice=advise(draft, ref, uses, old.advice),
        disruption_budgets=budgets,
        refusal=refusal,
    )


def _notify(draft: Draft, ref: PodRef, deadline: _Deadline | None) -> None:
    """A pod with several GPUs in trouble shows the earliest deadline."""
    shown, key, countdown = draft.view.pods[ref.uid].notice, draft.view.key, draft.status.countdown
    if deadline and countdown:
        notice = Notice(format_time(deadline.at), countdown.reason, key)
        if shown is None or (shown != notice if shown.by == key else notice[0] < shown[0]):
            draft.pod_writes.append(NotifyPod(ref, notice))
    elif shown and shown.by == key:
        draft.pod_writes.append(NotifyPod(ref, None))


def _evict_if_overdue(
    draft: Draft, ref: PodRef, deadline: _Deadline, refused: str | None
) -> str | None:
    """Returns why the Eviction API refuses, if it does."""
    if draft.now < deadline.at + deadline.slack:
        draft.plan_again_at(deadline.at + deadline.slack)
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
