"""Plans what concerns a whole node: its conditions, and the notes in its report."""

from collections.abc import Iterator
from typing import NamedTuple

from gpuwarden.faults import Action, Remedy
from gpuwarden.policy import NodePolicy
from gpuwarden.resources.report import Fault
from gpuwarden_controller.cluster.facts import Gpu, Quarantine, Report

CONDITIONS = {Remedy.REBOOT: "GPUNeedsReboot", Remedy.REPLACE: "GPUNeedsReplacement"}


class Needs(NamedTuple):
    """The message of each condition that is true."""

    messages: dict[Remedy, str]

    @property
    def annotation(self) -> str:
        """Written with the conditions, so that a watch on metadata alone can tell what they say."""
        return "; ".join(f"{remedy}: {message}" for remedy, message in self.messages.items())


def node_needs(quarantines: list[Quarantine]) -> Needs:
    messages = {}
    for remedy in CONDITIONS:
        gpus = [q for q in quarantines if q.status.node_needs == remedy]
        if gpus:
            messages[remedy] = ", ".join(f"{q.spec.target} ({q.status.cause})" for q in gpus)
    return Needs(messages)


def new_notes(old: Report | None, new: Report, policy: NodePolicy) -> Iterator[tuple[Gpu, Fault]]:
    for gpu in new.gpus:
        before = old.gpu(gpu.uuid) if old and gpu.faults else None
        known = {fault.id for fault in before.faults} if before else set()
        for fault in gpu.faults:
            if fault.id not in known and policy.action_for(fault.kind) is Action.NOTE:
                yield gpu, fault
