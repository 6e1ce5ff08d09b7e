"""The state of every GPU, node by node. A node is worked out again only when it has changed."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from gpuwarden.faults import Action, severity_rank
from gpuwarden.names import NVIDIA_DRIVER
from gpuwarden.resources.quarantine import Phase
from gpuwarden.resources.report import Fault
from gpuwarden_controller.operations.answers import ProbeState, State
from gpuwarden_controller.operations.outside import OutsideRules, taints_on
from gpuwarden_controller.planning import facts
from gpuwarden_controller.planning.demands import HOLD_CAUSE
from gpuwarden_controller.planning.facts import Name, Published, Quarantine, Rule
from gpuwarden_controller.planning.fleet import Fleet
from gpuwarden_controller.planning.inventory import Pool

URGENCY = {state: rank for rank, state in enumerate(State)}
STATE_OF_PHASE = {
    phase: State.HEALTHY if phase is Phase.RELEASED else State[phase.name] for phase in Phase
}
_RESTING = (None, Phase.RELEASED, Phase.RETIRED)
Devices = list[tuple[Name, Published]]


class Entry(NamedTuple):
    id: str
    """The UUID or, for a device of another driver, the name of its quarantine."""
    name: str
    state: State
    cause: str = ""
    faults: tuple[str, ...] = ()


class Row(NamedTuple):
    node: str
    probe: ProbeState
    urgency: int
    gpus: tuple[Entry, ...]
    """In the order of their names."""


def probe_state(report: facts.Report | None, now: datetime) -> ProbeState:
    if report is None or report.heartbeat is None:
        return ProbeState.MISSING
    if report.stale_at <= now:
        return ProbeState.STALE
    return ProbeState.BLIND if report.blind else ProbeState.READING


def is_held(quarantine: Quarantine, now: datetime) -> bool:
    holds = quarantine.spec.holds
    return bool(holds) and any(hold.active(now) for hold in holds)


def open_faults(quarantine: Quarantine | None, gpu: facts.Gpu | None) -> list[Fault]:
    """Those in the status, and those only the report has: notes, and news. Gravest first."""
    status = quarantine.status if quarantine else None
    known: tuple[Fault, ...] = (*(gpu.faults if gpu else ()), *(status.faults if status else ()))
    by_id = {f.id: f for f in known if not (status and f.id in status.acknowledged)}
    return sorted(by_id.values(), key=lambda fault: severity_rank(fault.kind))


def devices_by_gpu(fleet: Fleet, pools: list[Pool]) -> dict[str, Devices]:
    """The published devices of each physical GPU, the whole GPU's first."""
    found: defaultdict[str, Devices] = defaultdict(list)
    for pool in pools:
        if pool.key[0] == NVIDIA_DRIVER:
            for name in sorted(pool.devices, key=len):
                full, device = (*pool.key, name), pool.devices[name]
                if uuid := device.uuid or fleet.gpu_behind(full):
                    found[uuid].append((full, device))
    return found


def published(fleet: Fleet, quarantine: Quarantine) -> Devices:
    """The device that a quarantine targets by name, if a slice lists it."""
    device = quarantine.spec.target.device
    pool = fleet.inventory.pools.get((device.driver, device.pool)) if device else None
    found = pool.devices.get(device.device) if pool and device else None
    return [(facts.name_of(device), found)] if device and found else []


def entry_of(
    fleet: Fleet, node: str, id_: str, devices: Devices, rules: list[Rule], now: datetime
) -> Entry:
    quarantine, report = fleet.quarantines.get(id_.lower()), fleet.reports.get(node)
    gpu = report.gpu(id_) if report else None
    name = devices[0][0][2] if devices else _last_name(quarantine, gpu)
    faults = open_faults(quarantine, gpu) if quarantine or (gpu and gpu.faults) else []
    kinds = tuple(dict.fromkeys(fault.kind for fault in faults)) if faults else ()
    if quarantine and quarantine.status.phase not in (None, Phase.RELEASED):
        status = quarantine.status
        return Entry(id_, name, STATE_OF_PHASE[status.phase or Phase.RELEASED], status.cause, kinds)
    causes = [k for k in kinds if fleet.policy_for(node).action_for(k) is not Action.NOTE]
    if causes or (quarantine and is_held(quarantine, now)):
        return Entry(id_, name, State.PENDING, causes[0] if causes else HOLD_CAUSE, kinds)
    for _, _, taint in taints_on(devices, rules):
        if taint.effect in ("NoSchedule", "NoExecute"):
            return Entry(id_, name, State.TAINTED, taint.key, kinds)
    read = gpu and gpu.readable and probe_state(report, now) is ProbeState.READING
    return Entry(id_, name, State.HEALTHY if read else State.UNKNOWN, "", kinds)


def _last_name(quarantine: Quarantine | None, gpu: facts.Gpu | None) -> str:
    if quarantine:
        for device in (quarantine.spec.target.device, *quarantine.status.devices):
            if device:
                return device.device
    return gpu.pci if gpu else ""


class Census:
    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self._known: dict[str, tuple[object, Row]] = {}

    def rows(self, now: datetime, only: str | None = None, start: str = "") -> Iterator[Row]:
        """Nodes that have GPUs or a report, by name. Await nothing until you are done with it.

        Devices that belong to no node come under the name "".
        """
        fleet, outside = self.fleet, OutsideRules(self.fleet)
        quarantines = self._quarantines_by_node(now)
        nodes = fleet.nodes.keys() | quarantines.keys()
        for gone in self._known.keys() - nodes:
            del self._known[gone]
        for node in sorted(nodes if only is None else nodes & {only}):
            if node < start:
                continue
            report, pools = fleet.reports.get(node), fleet.inventory.on_node(node)
            if not (report or pools or node in quarantines):
                continue
            probe, rules = probe_state(report, now), outside.near(pools)
            # Unchanged facts are the same objects, so comparing these takes no time.
            inputs = (
                probe,
                report and report.gpus,
                [pool.devices for pool in pools],
                quarantines.get(node),
                rules,
                fleet.policy,
                fleet.nodes.get(node),
            )
            before, row = self._known.get(node, (None, None))
            if row is None or before != inputs:
                own = [quarantine for quarantine, _ in quarantines.get(node, ())]
                row = self._row(node, probe, own, rules, now)
            self._known[node] = inputs, row
            if row.gpus or report:
                yield row

    def _quarantines_by_node(self, now: datetime) -> dict[str, list[tuple[Quarantine, bool]]]:
        found: defaultdict[str, list[tuple[Quarantine, bool]]] = defaultdict(list)
        for key, quarantine in self.fleet.quarantines.items():
            status, held = quarantine.status, is_held(quarantine, now)
            node = status.node if status.phase else self.fleet.view(key).identity.node
            if held or status.phase not in _RESTING or node in self.fleet.nodes:
                found[node].append((quarantine, held))
        return found

    def _row(
        self,
        node: str,
        probe: ProbeState,
        quarantines: list[Quarantine],
        rules: list[Rule],
        now: datetime,
    ) -> Row:
        fleet, report = self.fleet, self.fleet.reports.get(node)
        gpus = devices_by_gpu(fleet, fleet.inventory.on_node(node))
        for gpu in report.gpus if report else ():
            gpus.setdefault(gpu.uuid, [])
        for q in quarantines:
            if q.status.phase not in _RESTING or is_held(q, now):
                gpus.setdefault(q.spec.target.gpu or q.name, published(fleet, q))
        entries = [entry_of(fleet, node, id_, found, rules, now) for id_, found in gpus.items()]
        entries.sort(key=position)
        idle = State.HEALTHY if probe is ProbeState.READING else State.UNKNOWN
        urgency = min((URGENCY[entry.state] for entry in entries), default=URGENCY[idle])
        return Row(node, probe, urgency, tuple(entries))


def position(entry: Entry) -> str:
    """Sorts gpu-2 before gpu-10."""
    return f"{len(entry.name):02}{entry.name}.{entry.id}"
