"""A GPU's health as it stands in a report, and back: all that a restarted probe knows."""

import math

from gpuwarden.faults import FaultKind, severity_rank
from gpuwarden.policy import NodePolicy
from gpuwarden.resources.report import Gpu, GpuRequest, Sight
from gpuwarden_health.checks.ecc import Suspicion
from gpuwarden_health.checks.gpu import GpuHealth
from gpuwarden_health.checks.occurrence import Occurrence
from gpuwarden_health.checks.readings import Identity, Silence
from gpuwarden_health.checks.signs import BY_NAME

_AMPERE = 7
_MAX_BASELINES = 64
_KINDS = {kind.value: kind for kind in FaultKind}
_SILENT_KINDS = (FaultKind.GPU_LOST, FaultKind.GPU_UNRESPONSIVE)


def sight_of(gpu: GpuHealth) -> Sight:
    if gpu.silence in (Silence.DETACHED, Silence.PASSED_THROUGH):
        return Sight.DETACHED
    return Sight.BLIND if gpu.silence else Sight.READING


def detached_for(gpu: GpuHealth) -> str | None:
    return gpu.request.detach if gpu.silence is Silence.DETACHED else None


def resets_alone(gpu: GpuHealth) -> bool:
    """Before Ampere, a reset takes every GPU that NVLink joins to this one."""
    reading = gpu.reading
    if reading is None or gpu.architecture is None:
        return False
    linked = gpu.trends.links or "links_up" in reading.failed
    return gpu.architecture >= _AMPERE or not linked


def baselines(gpu: GpuHealth) -> dict[str, int]:
    suspicion = gpu.ecc.suspicion
    stored = {} if gpu.ecc.baseline is None else {"eccUncorrectable": gpu.ecc.baseline}
    optional = {
        "eccCorrected": gpu.corrected,
        "eccSuspected": int(suspicion is not None and suspicion.kind is not FaultKind.ECC_UNRESET),
        "fellOff": int(gpu.fell_off),
        "oldXid": gpu.old_xid,
        "pcieWidth": gpu.trends.widest,
        "links": gpu.trends.links,
    }
    stored |= {name: value for name, value in optional.items() if value}
    for fault in gpu.faults.values():
        if fault.recurred:
            stored[f"recurred.{fault.kind}"] = 1
        if fault.reset_seen:
            stored[f"resetSeen.{fault.kind}"] = 1
    stored |= {f"sign.{name}": 1 for name in sorted(gpu.signs)}
    stored |= {f"muted.{name}": 1 for name in sorted(gpu.muted)}
    stored |= {f"peer.{pci}": links for pci, links in gpu.trends.peers.items()}
    return dict(list(stored.items())[:_MAX_BASELINES])


def facts(gpu: GpuHealth) -> object:
    """What `to_report` depends on, in a form that is cheap to make and compare."""
    faults = [(f.id, f.xids, len(f.evidence), f.read_and_needs_reset) for f in gpu.faults.values()]
    return gpu.identity, sight_of(gpu), faults, gpu.blind_spots, baselines(gpu)


def to_report(gpu: GpuHealth, before: Gpu | None = None) -> Gpu:
    """`before` supplies what only a reading can tell, while there has been none since a restart."""
    faults = sorted(gpu.faults.values(), key=lambda fault: severity_rank(fault.kind))
    known = gpu.architecture is not None
    return Gpu(
        **vars(gpu.identity),
        sight=sight_of(gpu).value,
        resets_alone=resets_alone(gpu) if known or before is None else before.resets_alone,
        detached_for=detached_for(gpu),
        faults=tuple(fault.to_report(gpu.reset_would_show) for fault in faults),
        blind_spots=gpu.blind_spots,
        baselines=baselines(gpu),
    )


def from_report(stored: Gpu, policy: NodePolicy, now: float) -> GpuHealth:
    identity = Identity(
        stored.uuid, stored.pci, stored.index, stored.minor, stored.model, stored.serial
    )
    gpu, known = GpuHealth(identity, policy), stored.baselines
    gpu.blind_spots = stored.blind_spots
    gpu.request = GpuRequest(detach=stored.detached_for)
    gpu.ecc.baseline = known.get("eccUncorrectable")
    if known.get("eccSuspected"):
        gpu.ecc.suspicion = Suspicion(now, FaultKind.ECC_UNCORRECTABLE)
    gpu.corrected = known.get("eccCorrected", 0)
    gpu.fell_off, gpu.old_xid = "fellOff" in known, known.get("oldXid", 0)
    gpu.trends.widest, gpu.trends.links = known.get("pcieWidth", 0), known.get("links", 0)
    for fault in stored.faults:
        if kind := _KINDS.get(fault.kind):
            occurrence = gpu.faults[kind] = Occurrence.from_report(fault)
            occurrence.recurred = f"recurred.{kind}" in known
            occurrence.reset_seen = f"resetSeen.{kind}" in known
            occurrence.last_seen = -math.inf if kind in _SILENT_KINDS else now
    for key, value in known.items():
        group, _, name = key.partition(".")
        if group == "sign" and name in BY_NAME and BY_NAME[name].kind in gpu.faults:
            gpu.signs.add(name)
        elif group == "muted" and (name in BY_NAME or name in _SILENT_KINDS):
            gpu.muted.add(name)
        elif group == "peer":
            gpu.trends.peers[name] = value
    if not gpu.reset_would_show:
        # The remark that a reset can't be seen is added by the first reading after the Xid.
        messages = {fault.id: fault.message for fault in stored.faults}
        for own in gpu.faults.values():
            own.unread_xid = own.needs_reset and own.message == messages[own.id]
    return gpu
