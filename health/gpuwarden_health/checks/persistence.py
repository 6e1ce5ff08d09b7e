"""How long something has lasted, when it may come and go."""

from dataclasses import dataclass

# A second off undoes two seconds on, so what is on for over two thirds of the time adds up.
_PENALTY = 2
_ROUNDING = 1e-6

AFTER_A_BOOT = 5
"""How many times `probe.sustain` a fabric or a port may take to come up."""


@dataclass
class Persistence:
    seconds: float = 0.0
    on: bool = False
    sampled_at: float = 0.0
    intermittent: bool = False
    """It has gone and come back, so one clean sample doesn't show that it is over."""

    def add(self, now: float, on: bool, interval: float, enough: float) -> None:
        """Samples may be any distance apart. `interval` is the usual one."""
        elapsed = now - self.sampled_at
        credit = 0.0 if not on else elapsed if self.on else min(elapsed, interval)
        left = max(0.0, self.seconds - _PENALTY * (elapsed - credit))
        self.seconds = min(enough, left + credit) if left or self.on else 0.0
        self.intermittent = left > 0 and (self.intermittent or (on and not self.on))
        self.on, self.sampled_at = on, now

    def has_lasted(self, enough: float) -> bool:
        return self.on and self.seconds >= enough - _ROUNDING

    def due(self, enough: float) -> float:
        return self.sampled_at + enough - self.seconds
