"""Faults of nodes themselves, which no release or repair of a GPU cures."""

from collections.abc import Iterator

from gpuwarden.faults import FaultKind, NodeFaultKind
from gpuwarden_controller.cluster.fleet import Fleet
from gpuwarden_controller.queries.doctor.findings import Finding, Level, found
from gpuwarden_controller.queries.node_faults import network_outage, node_faults


def examine(fleet: Fleet) -> Iterator[Finding]:
    """A blind probe is among the findings about probes."""
    faults = node_faults(fleet)
    if failed := {f.node for f in faults if f.kind == NodeFaultKind.SWITCH_FAILED}:
        cure = "drain and reboot these nodes; `gpuwarden status` gives the SXid"
        yield found(Level.ERROR, "fabric", "an NVSwitch has failed", cure, failed)
    if cut_off := {f.node for f in faults if f.kind == FaultKind.NETWORK_DEGRADED}:
        cause = "their switch, as they failed together" if network_outage(fleet) else "the cables"
        cure = f"check {cause}; `gpuwarden status` names the ports"
        message = "InfiniBand or RoCE ports are down or failing"
        yield found(Level.WARNING, "network", message, cure, cut_off)
