"""What became of each pod on each GPU, as far as claims, quarantines and GPUEvictions tell."""

from collections.abc import Iterator
from datetime import timedelta
from enum import StrEnum

from gpuwarden.resources.base import Stored, Time
from gpuwarden.resources.eviction import EvictionSpec
from gpuwarden.resources.quarantine import Device, Phase, QuarantineStatus, Target
from gpuwarden.units import format_time
from gpuwarden_controller.cluster.fleet import Fleet

# A countdown's start is rounded up, and may be later than the entry that records it.
_ROUNDING = timedelta(seconds=2)
_PHASES = {phase.value for phase in Phase}
_STILL_OUT = (Phase.EVICTED, Phase.NEEDS_PERSON, Phase.REPAIRING)


class Outcome(StrEnum):
    RUNNING = "running"
    SCHEDULED = "scheduled"
    EVICTED = "evicted"
    WITHDRAWN = "withdrawn"
    BEGUN = "begun"
    PRESENT = "present"


class Stay(Stored):
    pod: str
    """As namespace/name."""
    gpu: str
    node: str
    outcome: Outcome
    at: Time | None = None
    cause: str = ""
    message: str


def all_stays(fleet: Fleet) -> Iterator[tuple[str, Target, Stay]]:
    """With the key and the target of each one's GPU."""
    told: set[tuple[str, str]] = set()
    current = list(_current(fleet))
    present = {(key, stay.pod) for key, _, stay in current}
    counting = {(key, stay.pod) for key, _, stay in current if stay.outcome is Outcome.SCHEDULED}
    for spec in fleet.evictions.values():
        quarantine = fleet.quarantines.get(spec.quarantine)
        status = quarantine.status if quarantine else QuarantineStatus()
        under_way = status.countdown is not None and status.countdown.started_at == spec.at
        for pod in spec.pods:
            told.add((spec.quarantine, pod))
            if not (under_way and (spec.quarantine, pod) in counting):
                stay = _evicted(pod, spec, status, under_way, (spec.quarantine, pod) in present)
                yield spec.quarantine, spec.target, stay
    told |= present
    yield from current
    for key, quarantine in fleet.quarantines.items():
        status, target = quarantine.status, quarantine.spec.target
        for entry in status.history:
            for pod in entry.pods if entry.reason in _PHASES else ():
                if (key, pod) not in told:
                    told.add((key, pod))
                    message = (
                        f"gpuwarden has no record of evicting it, but it was on the GPU at "
                        f"{format_time(entry.at)}, when that was {entry.reason}: {entry.message}"
                    )
                    stay = _stay(pod, target, status.node, Outcome.PRESENT, message)
                    yield key, target, stay.model_copy(update={"at": entry.at})


def _stay(pod: str, target: Target, node: str, outcome: Outcome, message: str) -> Stay:
    return Stay(pod=pod, gpu=str(target), node=node, outcome=outcome, message=message)


def _evicted(
    pod: str, spec: EvictionSpec, status: QuarantineStatus, under_way: bool, still_there: bool
) -> Stay:
    phases = [e for e in status.history if e.reason in _PHASES and e.at >= spec.at - _ROUNDING]
    start = next((n for n, e in enumerate(phases) if e.reason == Phase.EVICTING), None)
    end = phases[start + 1] if start is not None and start + 1 < len(phases) else None
    began = f"its eviction began at {format_time(spec.at)}, for {spec.reason}"
    if under_way or (end and end.reason in _STILL_OUT):
        gone = f"; the GPU was empty by {format_time(end.at)}" if end else ""
        outcome, message = Outcome.EVICTED, f"evicted for {spec.reason}{gone}"
    elif end:
        outcome = Outcome.WITHDRAWN
        doubt = "" if still_there else "; if its grace had not run out by then, it stayed"
        message = f"{began}, and was withdrawn at {format_time(end.at)}{doubt}"
    else:
        outcome, message = Outcome.BEGUN, f"{began}; the GPU's history no longer says how it ended"
    stay = _stay(pod, spec.target, spec.node, outcome, message)
    return stay.model_copy(update={"at": spec.at, "cause": spec.cause})


def _current(fleet: Fleet) -> Iterator[tuple[str, Target, Stay]]:
    for (driver, pool_name), pool in fleet.inventory.pools.items():
        for device in pool.devices:
            name = (driver, pool_name, device)
            pods = {pod for use in fleet.uses_of(name) for pod in use.pods}
            if not pods:
                continue
            uuid = fleet.gpu_behind(name)
            own = None if uuid else Device(driver=driver, pool=pool_name, device=device)
            target = Target(gpu=uuid, device=own)
            quarantine = fleet.quarantines.get(target.quarantine_name)
            status = quarantine.status if quarantine else QuarantineStatus()
            for pod in sorted(pods):
                yield target.quarantine_name, target, _running(str(pod), target, pool.node, status)


def _running(pod: str, target: Target, node: str, status: QuarantineStatus) -> Stay:
    own = next((p for p in status.pods if f"{p.namespace}/{p.name}" == pod), None)
    if own is None or own.evict_at is None or status.countdown is None:
        return _stay(pod, target, node, Outcome.RUNNING, "it has the GPU, and no eviction is due")
    refused = f"; the eviction is refused: {own.refusal}" if own.refusal else ""
    message = (
        f"to be evicted at {format_time(own.evict_at)}, for {status.countdown.reason}{refused}"
    )
    stay = _stay(pod, target, node, Outcome.SCHEDULED, message)
    return stay.model_copy(update={"at": own.evict_at, "cause": status.countdown.value})
