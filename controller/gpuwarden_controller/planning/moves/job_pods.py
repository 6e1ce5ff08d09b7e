"""Keeps, in a GPU's status, which jobs of many pods are on it. `jobs.py` acts on that."""

from datetime import timedelta

from gpuwarden.resources.job import JobPod
from gpuwarden_controller.cluster.facts import Role
from gpuwarden_controller.planning.draft import Draft

# Long enough to outlast a failover, or a disruption budget that protects the job's other pods.
_REMEMBERED = timedelta(hours=1)
_MAX_LEFT = 32


def note_job_pods(draft: Draft) -> None:
    before = {entry.uid: entry for entry in draft.before.job_pods}
    present = []
    for pod in draft.status.pods:
        # What was stored wins: the pod may be unreadable just now, or have been relabelled.
        known, found = before.pop(pod.uid, None), draft.view.pods[pod.uid]
        if job := known.job if known else found.job:
            created = known.created if known else found.created
            present.append(
                JobPod(job=job, name=pod.name, uid=pod.uid, created=created, evict_at=pod.evict_at)
            )
    left = [entry for old in before.values() if (entry := _after_leaving(draft, old))]
    draft.status.job_pods = (*left[-_MAX_LEFT:], *present)
    for entry in left:
        draft.plan_again_at((entry.left_at or draft.now) + _REMEMBERED)


def _after_leaving(draft: Draft, old: JobPod) -> JobPod | None:
    pod = draft.view.pods.get(old.uid)
    if old.evict_at is None or draft.observing or (pod and not pod.terminating):
        return None
    if old.left_at:
        return old if draft.now < old.left_at + _REMEMBERED else None
    ruled = any(rule.role is Role.EVICT for rule in draft.view.rules)
    # The controller itself evicts a pod that had its grace ahead of a planned hold.
    ruled |= bool(draft.before.countdown and draft.before.countdown.maintenance)
    return JobPod(
        job=old.job,
        name=old.name,
        uid=old.uid,
        created=old.created,
        evict_at=old.evict_at,
        left_at=draft.now,
        evicted=ruled and draft.now >= old.evict_at,
    )
