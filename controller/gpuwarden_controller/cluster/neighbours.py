"""A probe from 0.1.0 blames every GPU for a reboot that the driver asks for because one is lost."""

from gpuwarden.faults import FaultKind
from gpuwarden.resources.report import Fault
from gpuwarden_controller.cluster.facts import Gpu


def spare_neighbours(gpus: tuple[Gpu, ...]) -> tuple[Gpu, ...]:
    """The same GPUs, as a newer probe would have reported them."""
    faults = [fault for gpu in gpus for fault in gpu.faults]
    asking = sum(fault.kind == FaultKind.REBOOT_REQUIRED for fault in faults)
    if not asking or (asking == 1 and all(fault.kind != FaultKind.GPU_LOST for fault in faults)):
        return gpus
    return tuple(gpu._replace(faults=tuple(map(_spared, gpu.faults))) for gpu in gpus)


def _spared(fault: Fault) -> Fault:
    # A newer probe adds `nodeWide` to this evidence, and has judged for itself.
    if (
        fault.kind != FaultKind.REBOOT_REQUIRED
        or fault.xids
        or {*fault.evidence} != {"recoveryAction"}
    ):
        return fault
    return fault.model_copy(update={"kind": FaultKind.REBOOT_PENDING.value})
