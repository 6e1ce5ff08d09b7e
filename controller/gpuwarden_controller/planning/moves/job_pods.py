"""Keeps, in a GPU's status, which jobs of many pods are on it. `jobs.py` acts on that."""

from datetime import timedelta

from gpuwarden.resources.job import JobPod
from gpuwarden.resources.quarantine import WaitsFor
from gpuwarden_controller.planning.draft import Draft

# Long enough to outlast a failover, or a disruption budget that protects the job's other pods.
_REMEMBERED = timedelta(hours=1)
_MOST = 32
"""Of those that are there, and of those that have left."""


def note_job_pods(draft: Draft, overdue: set[str]) -> None:
    """`overdue` has the UIDs of the running pods whose eviction this plan orders."""
    before, present = {entry.uid: entry for entry in draft.before.job_pods}, []
    placed = {place.uid for place in draft.status.places or ()}
    for pod in draft.status.pods:
        # What was stored wins: the pod may be unreadable just now, or have been relabelled.
        entry, found = before.pop(pod.uid, None), draft.view.pods[pod.uid]
        if entry is None and found.job:
            entry = JobPod(job=found.job, name=pod.name, uid=pod.uid, created=found.created)
        if entry:
            due = draft.now if pod.uid in overdue and not found.unread else None
            changes = {
                "evict_at": pod.evict_at,
                "warned_at": pod.evict_at and (entry.warned_at or draft.now),
                "overdue_at": pod.evict_at and (entry.overdue_at or due),
                "left_at": None,
                "stays": None
                if pod.evict_at or (pod.uid in placed and pod.waits_for in (None, WaitsFor.OWNER))
                else True,
            }
            present.append(entry.model_copy(update=changes))
    left = []
    for old in before.values():
        left_at, ran = old.left_at or draft.now, draft.view.pods.get(old.uid)
        gone = old.evict_at and not draft.observing and (ran is None or ran.terminating)
        if gone and draft.now < left_at + _REMEMBERED:
            left.append(
                old.model_copy(update={"left_at": left_at, "evicted": bool(old.overdue_at)})
            )
            draft.plan_again_at(left_at + _REMEMBERED)
    draft.status.job_pods = (*left[-_MOST:], *present[:_MOST])
