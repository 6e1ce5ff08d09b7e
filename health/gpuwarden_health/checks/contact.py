"""Whether a GPU answers, and when its silence is a fault."""

import math
from dataclasses import dataclass, field

from gpuwarden.faults import FaultKind
from gpuwarden_health.sources.observations import Silence

SILENT_KINDS = (FaultKind.GPU_LOST, FaultKind.GPU_UNRESPONSIVE, FaultKind.PROBE_BLIND)
_FAULTS = {
    Silence.LOST: (FaultKind.GPU_LOST, "the driver answers that the GPU is lost"),
    Silence.ERROR: (FaultKind.GPU_LOST, "every query fails, while other GPUs answer"),
    Silence.MISSING: (FaultKind.GPU_LOST, "the driver no longer lists the GPU"),
    Silence.TIMEOUT: (FaultKind.GPU_UNRESPONSIVE, "queries time out, while other GPUs answer"),
}
_GONE = {Silence.LOST, Silence.ERROR, Silence.MISSING}


@dataclass
class Contact:
    silence: Silence | None = Silence.UNREAD
    since: float = -math.inf
    """When it last answered, or fell silent in this way."""
    witnessed_since: float = math.inf
    """Since when other GPUs have answered while it has not."""
    muted: set[FaultKind] = field(default_factory=set)
    """Silences that a person released. They raise nothing until the GPU has answered."""

    @property
    def failing(self) -> bool:
        return self.silence in _FAULTS

    def fall_silent(self, now: float, silence: Silence) -> None:
        if silence != self.silence and not {silence, self.silence} <= _GONE:
            self.since, self.witnessed_since = now, math.inf
        self.silence = silence

    def judge(
        self, now: float, witnessed: bool, alone: bool, sustain: float
    ) -> tuple[FaultKind, str] | None:
        if self.silence not in _FAULTS:
            return None
        self.witnessed_since = min(self.witnessed_since, now) if witnessed else math.inf
        at_once = self.silence is Silence.LOST and (witnessed or alone)
        kind, _ = fault = _FAULTS[self.silence]
        due = at_once or now >= self.witnessed_since + sustain
        return fault if due and kind not in self.muted else None
