"""How far a replica's replacement has got."""

from datetime import datetime, timedelta
from enum import Enum, auto

from gpuwarden.units import format_duration
from gpuwarden_controller.cluster.facts import ReplicaSet

# The scheduler may turn a new pod down once, before it has seen the pod's claim.
_REALLY_UNSCHEDULABLE = timedelta(seconds=10)


class Progress(Enum):
    READY = auto()
    STARTING = auto()
    UNSCHEDULABLE = auto()
    FAILING = auto()
    REFUSED = auto()


def progress_of(
    uid: str, replicas: ReplicaSet, now: datetime, patience: timedelta
) -> tuple[Progress, str]:
    """For a pod that is detached. Replacements aren't paired with pods, so those that are detached
    form a queue: each may go once the Deployment is whole without it and those before it.
    """
    queue = sorted((s for s in replicas.siblings if s.detached), key=lambda s: (s.available, s.uid))
    uids = [each.uid for each in queue]
    if uid not in uids:
        return Progress.STARTING, ""
    needed = replicas.wanted - sum(each.available for each in queue[uids.index(uid) + 1 :])
    own = [each for each in replicas.siblings if not each.detached]
    if sum(each.available for each in own) >= needed:
        return Progress.READY, ""
    if replicas.refusal and len(own) < needed:
        return Progress.REFUSED, replicas.refusal
    stuck = [
        s
        for s in own
        if s.unschedulable_since and now >= s.unschedulable_since + _REALLY_UNSCHEDULABLE
    ]
    if stuck and len(own) - len(stuck) < needed:
        return Progress.UNSCHEDULABLE, ""
    for each in (each for each in own if not each.available):
        if each.failure or (each.scheduled_at and now >= each.scheduled_at + patience):
            return Progress.FAILING, each.failure or f"not ready after {format_duration(patience)}"
    return Progress.STARTING, ""
