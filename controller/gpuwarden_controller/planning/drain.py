"""Sees the pods off a GPU: their deadlines, their warnings, and those that outstay them."""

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
        _see_to(draft, pod, uses[pod], deadlines.get(pod), before.get(pod.uid))
        for pod in sorted(uses)
    ]
    draft.set(pods=tuple(statuses) if in_trouble else ())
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
        if timing.rule_at and draft.reached(timing.rule_at):
            due.append(device)
        unseen = timing.rule_at is None or device in identity.unpublished
        for use, at in timing.deadlines.items():
            if at is None or device in identity.contested:
                continue
            deadline = _Deadline(at, timedelta(0) if unseen or use.extended else EVICTOR_SLACK)
            for pod in draft.running_on(use):
                deadlines[pod] = min(deadline, deadlines.get(pod, deadline))
    return due, deadlines


def _see_to(
    draft: Draft, ref: PodRef, uses: list[Use], deadline: _Deadline | None, old: PodStatus | None
) -> PodStatus:
    pod = draft.view.pods[ref.uid]
    status = old or PodStatus(
        namespace=ref.namespace, name=ref.name, uid=ref.uid, claim=uses[0].claim
    )
    if pod.terminating:
        # Pods aren't watched, and one can finish before its claim says so.
        draft.reached(draft.now + _RETRY)
        advice = advise(draft, ref, uses, status.advice)
        return status.model_copy(update={"refusal": None, "advice": advice})
    _notify(draft, ref, deadline)
    if deadline and status.evict_at != deadline.at:
        status = status.model_copy(
            update={"disruption_budgets": tuple(sorted(pod.disruptions_allowed or ()))}
        )
    refusal = _evict_survivor(draft, ref, deadline, status.refusal) if deadline else None
    update = {
        "evict_at": deadline.at if deadline else None,
        "disruption_budgets": status.disruption_budgets if deadline else (),
        "refusal": refusal,
        "advice": advise(draft, ref, uses, status.advice),
    }
    return status.model_copy(update=update)


def _notify(draft: Draft, ref: PodRef, deadline: _Deadline | None) -> None:
    """A pod with several GPUs in trouble shows the earliest deadline."""
    shown, key, countdown = draft.view.pods[ref.uid].notice, draft.view.key, draft.status.countdown
    if deadline and countdown:
        notice = Notice(format_time(deadline.at), countdown.reason, key)
        if shown is None or (shown != notice if shown.by == key else notice[0] < shown[0]):
            draft.pod_writes.append(NotifyPod(ref, notice))
    elif shown and shown.by == key:
        draft.pod_writes.append(NotifyPod(ref, None))


def _evict_survivor(
    draft: Draft, ref: PodRef, deadline: _Deadline, refused: str | None
) -> str | None:
    """Returns why the Eviction API refuses, if it does."""
    if not draft.reached(deadline.at + deadline.slack):
        return None
    refusal = draft.view.pods[ref.uid].refusal
    if refusal is None or draft.reached(refusal.at + _RETRY):
        draft.pod_writes.append(EvictPod(ref))
    if refusal and refused is None:
        message = f"{ref} is past its deadline, and its eviction is refused: {refusal.message}"
        draft.record("EvictionRefused", message, pods=(str(ref),))
        draft.events.append(Announce("GPUEvictionRefused", message, pod=ref))
    return refusal.message if refusal else refused
