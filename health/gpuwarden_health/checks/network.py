"""Which InfiniBand and RoCE ports are in trouble, and which GPUs depend on each."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gpuwarden.policy import ProbePolicy
from gpuwarden.resources.report import MAX_PORTS, NetworkPort
from gpuwarden.text import clip, printable
from gpuwarden_health.checks.persistence import AFTER_A_BOOT, Persistence
from gpuwarden_health.sources.observations import DROPS, PORT_COUNTERS, Port

_HOUR = 3600.0
# How many times `probe.sustain` a port must go without a drop or an error, to have recovered.
_QUIET = 5


@dataclass
class PortHealth:
    name: str
    gpus: tuple[str, ...] = ()
    up: bool = False
    was_up: bool = False
    down: bool = False
    """It was up, and has stayed down."""
    exceeded: str | None = None
    """The counter that passed its limit."""
    exceeded_at: float = 0.0
    booting: bool = False
    last: Port | None = None
    outage: Persistence = field(default_factory=Persistence)
    rises: deque[tuple[float, str, int]] = field(default_factory=deque)

    @property
    def trouble(self) -> str | None:
        if self.down:
            return "was up, and is down"
        if self.exceeded == DROPS:
            return "keeps going down"
        return self.exceeded and f"has passed its limit for {self.exceeded}"

    def read(self, now: float, port: Port, policy: ProbePolicy) -> None:
        sustain = policy.sustain.total_seconds()
        self._count(now, port, policy)
        if port.up and now >= self.exceeded_at + _QUIET * sustain:
            self.exceeded = None
        self.name, self.up, self.last = clip(printable(port.name), 80), port.up, port
        self.was_up, self.booting = self.was_up or port.up, self.booting and not port.up
        enough = sustain * (AFTER_A_BOOT if self.booting else 1)
        interval = policy.slow_interval.total_seconds()
        self.outage.add(now, self.was_up and not port.up, interval, enough)
        stays = self.down and (not port.up or self.outage.intermittent)
        self.down = stays or self.outage.has_lasted(enough)

    def _count(self, now: float, port: Port, policy: ProbePolicy) -> None:
        if self.last is None or not self.was_up or self.booting:
            return
        before = self.last.counters
        rises = {name: count - before.get(name, count) for name, count in port.counters.items()}
        drops = max(rises.get(DROPS, 0), self.last.up and not port.up)
        if drops or not (port.up and self.last.up):
            # A link that goes down or trains counts errors of every kind.
            rises = {DROPS: drops}
        while self.rises and self.rises[0][0] <= now - _HOUR:
            self.rises.popleft()
        for name, rise in rises.items():
            if rise > 0:
                self.rises.append((now, name, rise))
                total = sum(count for _, counter, count in self.rises if counter == name)
                if total > getattr(policy.network, PORT_COUNTERS[name]):
                    self.exceeded, self.exceeded_at = name, now + 0.001


class Network:
    def __init__(self, stored: Iterable[NetworkPort] = (), now: float = 0.0) -> None:
        self.ports = {
            p.address: PortHealth(p.name, p.gpus, p.up, True, p.down, p.exceeded, now)
            for p in stored
        }

    def read(self, now: float, ports: Iterable[Port], policy: ProbePolicy) -> None:
        """A port that isn't among these stays as it was: its driver may be restarting."""
        for port in ports:
            if port.management:
                self.ports.pop(port.address, None)
            elif port.address in self.ports or len(self.ports) < MAX_PORTS:
                self.ports.setdefault(port.address, PortHealth(port.name)).read(now, port, policy)
        self.obey(policy)
        used = [port.last.closeness for port in self.ports.values() if port.last and port.was_up]
        for own in self.ports.values():
            if own.last and own.last.closeness and not own.trouble:
                own.gpus = _nearest(own.last.closeness, used)

    def obey(self, policy: ProbePolicy) -> None:
        ignored = set(policy.network.ignore)
        for address, port in list(self.ports.items()):
            if not policy.network.enabled or ignored & {port.name, port.name.partition("/")[0]}:
                del self.ports[address]

    def troubles_of(self, gpu: str) -> list[str]:
        near = (port for port in self.ports.values() if gpu in port.gpus)
        return [f"network port {port.name} {port.trouble}" for port in near if port.trouble]

    def release(self, gpu: str) -> None:
        """A person accepts this GPU's ports as they are, so they are judged afresh."""
        self.ports = {a: p for a, p in self.ports.items() if not (p.trouble and gpu in p.gpus)}

    def reboot(self) -> None:
        self.ports = {
            address: PortHealth(port.name, port.gpus, was_up=True, down=port.down, booting=True)
            for address, port in self.ports.items()
            if port.was_up
        }

    def facts(self) -> list[tuple[object, ...]]:
        return [(a, p.name, p.gpus, p.up, p.down, p.exceeded) for a, p in self.ports.items()]

    def stored(self) -> tuple[NetworkPort, ...]:
        return tuple(
            NetworkPort(
                address=a, name=p.name, gpus=p.gpus, up=p.up, down=p.down, exceeded=p.exceeded
            )
            for a, p in self.ports.items()
            if p.was_up
        )


def _nearest(closeness: Mapping[str, int], used: list[Mapping[str, int]]) -> tuple[str, ...]:
    """A GPU that has a nearer port doesn't depend on this one, which may serve storage."""
    best = max(closeness.values())
    nearest = (gpu for gpu, close in closeness.items() if close == best > 0)
    return tuple(sorted(g for g in nearest if all(other.get(g, 0) <= best for other in used)))
