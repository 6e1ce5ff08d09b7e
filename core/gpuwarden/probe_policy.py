"""The parts of the policy that only the probe acts on."""

from datetime import timedelta

from gpuwarden.settings import Settings
from gpuwarden.units import Duration, PositiveDuration


class ProbePolicy(Settings):
    interval: PositiveDuration = timedelta(seconds=1)
    slow_interval: PositiveDuration = timedelta(seconds=30)
    sustain: Duration = timedelta(seconds=60)
    timeout: PositiveDuration = timedelta(seconds=10)
    heartbeat: PositiveDuration = timedelta(minutes=5)
