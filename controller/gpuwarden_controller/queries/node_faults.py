"""What is wrong with nodes themselves: their own faults, and their network ports."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta

from gpuwarden.faults import FaultKind, NodeFaultKind
from gpuwarden.resources.report import NetworkPort
from gpuwarden_controller.cluster.facts import Report
from gpuwarden_controller.cluster.fleet import Fleet
from gpuwarden_controller.interface.answers import NodeFault

# Fewer nodes than this, or further apart, may be bad cables that have nothing in common.
_OUTAGE_NODES = 3
_TOGETHER = timedelta(minutes=5)


def faults_of(node: str, report: Report | None) -> Iterator[NodeFault]:
    if report is None:
        return
    for fault in report.faults:
        note = fault.kind == NodeFaultKind.SWITCH_ERROR
        yield NodeFault(
            node=node, kind=fault.kind, message=fault.message, since=fault.since, note=note
        )
    for port in report.bad_ports:
        kind = FaultKind.NETWORK_DEGRADED.value
        yield NodeFault(node=node, kind=kind, message=_describe(port), note=not port.gpus)


def node_faults(fleet: Fleet) -> list[NodeFault]:
    """Notes last, and otherwise by node."""
    reports = ((node, r) for node, r in fleet.reports.items() if r.faults or r.bad_ports)
    faults = (f for node, report in reports if node in fleet.nodes for f in faults_of(node, report))
    return sorted(faults, key=lambda fault: (fault.note, fault.node))


def count_node_faults(fleet: Fleet) -> dict[str, int]:
    reports = (report for node, report in fleet.reports.items() if node in fleet.nodes)
    counts = Counter(kind for r in reports if r.faults for kind in {f.kind for f in r.faults})
    return {kind.value: counts[kind] for kind in NodeFaultKind}


def network_outage(fleet: Fleet) -> int:
    """The most nodes whose open network faults began together, as when a switch dies."""
    starts = []
    for node, report in fleet.reports.items():
        if report.bad_ports and node in fleet.nodes:
            faults = (fault for gpu in report.gpus for fault in gpu.faults)
            if since := [f.since for f in faults if f.kind == FaultKind.NETWORK_DEGRADED]:
                starts.append(max(since))
    starts.sort()
    counts = (bisect_right(starts, at + _TOGETHER) - first for first, at in enumerate(starts))
    most = max(counts, default=0)
    return most if most >= _OUTAGE_NODES else 0


def _describe(port: NetworkPort) -> str:
    trouble = "was up, and is down" if port.down else f"has passed its limit for {port.exceeded}"
    trouble += ": its NIC has left the bus" if port.down and port.missing else ""
    unused = "" if port.gpus else "; no GPU depends on it"
    return f"network port {port.name} {trouble}{unused}"
