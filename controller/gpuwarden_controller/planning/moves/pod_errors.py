"""Which GPU errors may have killed a pod's work before any warning could."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from gpuwarden.faults import Action, FaultKind, fault_class
from gpuwarden.resources.pod_error import PodError
from gpuwarden_controller.cluster.facts import Report

KILLS_WORK = (FaultKind.ECC_CONTAINED, FaultKind.APPLICATION_ERROR)
"""Notes that end the process that met them, and leave the GPU sound."""
# A probe may hold a note back for half a minute. The times that are compared are whole seconds.
_LATE, _ROUNDING = timedelta(seconds=35), timedelta(seconds=2)
_NEW_ACTION, _FIRST_SXID = 154, 10_000


def new_errors(node: str, old: Report | None, new: Report) -> Iterator[PodError]:
    for gpu in new.gpus:
        before = old.gpu(gpu.uuid) if old and gpu.faults else None
        known = {fault.id: fault.xids for fault in before.faults} if before else {}
        for fault in gpu.faults:
            if fault.id not in known:
                at = fault.since
            elif fault.kind in KILLS_WORK and fault.xids != known[fault.id]:
                at = new.heartbeat or fault.since
            else:
                continue
            if fault.kind == FaultKind.APPLICATION_ERROR and only_news(
                {*fault.xids}.difference(known.get(fault.id, ()))
            ):
                continue
            if fault.kind in KILLS_WORK or fault_class(fault.kind).action is Action.EVICT:
                yield PodError(
                    gpu=gpu.uuid, node=node, fault=fault.kind, message=fault.message, at=at
                )


def only_news(codes: set[int]) -> bool:
    """A lost GPU's neighbours log Xid 154, and a switch its non-fatal SXids. Neither ends a job."""
    return bool(codes) and all(code == _NEW_ACTION or code >= _FIRST_SXID for code in codes)


def concerns(error: PodError, created: datetime, running: bool, crashed: datetime | None) -> bool:
    """Whether a pod that has this GPU, or was the last to leave it, is told."""
    if created > error.at + _ROUNDING:
        return False
    # A graver fault brings a running pod a warning.
    return crashed >= error.at - _LATE if crashed else running and error.fault in KILLS_WORK
