"""Which of one GPU's conditions are on, and which have lasted long enough to be faults."""

from collections.abc import Container, Iterator, Set
from dataclasses import dataclass, field

from gpuwarden.faults import FaultKind
from gpuwarden.policy import ProbePolicy
from gpuwarden_health.checks.conditions import BY_NAME, SUSTAINED, TWO_SAMPLES, Condition, Signals
from gpuwarden_health.checks.trends import MADE_FROM


@dataclass
class Tracker:
    on: set[str] = field(default_factory=set)
    """The conditions behind the open faults. One that can't be read stays."""
    muted: set[str] = field(default_factory=set)
    """Conditions that a person released. They raise nothing until they have ended."""
    since: dict[FaultKind, float] = field(default_factory=dict)

    @property
    def kinds(self) -> set[FaultKind]:
        return {BY_NAME[name].kind for name in self.on}

    def drop_ended(self, states: dict[str, bool], signals: Signals) -> list[Condition]:
        names = [name for name in self.on | self.muted if states.get(name) is False]
        ended = [BY_NAME[name] for name in names if not BY_NAME[name].lingers(signals)]
        self.on -= {condition.name for condition in ended}
        self.muted -= {condition.name for condition in ended}
        return ended

    def drop_unsupported(self, kind: FaultKind, states: dict[str, bool], failed: Set[str]) -> None:
        """A new driver or mode may lack a signal, whose condition would then stay for ever."""
        for name in self.on - states.keys():
            signals = (MADE_FROM.get(signal, signal) for signal in BY_NAME[name].signals)
            if BY_NAME[name].kind is kind and failed.isdisjoint(signals):
                self.on.remove(name)

    def confirmed(
        self, now: float, states: dict[str, bool], faults: Container[FaultKind], policy: ProbePolicy
    ) -> Iterator[Condition]:
        on = [BY_NAME[name] for name in states if states[name] and name not in self.muted]
        before, self.since = self.since, {c.kind: self.since.get(c.kind, now) for c in on}
        for condition in on:
            kind = condition.kind
            early = kind in SUSTAINED and now < self.since[kind] + policy.sustain.total_seconds()
            if kind in faults or not (early or (kind in TWO_SAMPLES and kind not in before)):
                yield condition

    def due(self, policy: ProbePolicy) -> Iterator[float]:
        for kind, since in self.since.items():
            if kind not in self.kinds:
                wait = policy.interval if kind in TWO_SAMPLES else policy.sustain
                yield since + wait.total_seconds()

    def release(self, kind: FaultKind) -> None:
        behind = {name for name in self.on if BY_NAME[name].kind is kind}
        self.on -= behind
        # For these two, the links as they are become the new baseline.
        self.muted |= behind - {"link_down", "pcie_narrow"}
        self.since.pop(kind, None)
