"""GPUEviction: one spend of the evictions budget. It outlives its quarantine."""

from gpuwarden.resources.base import Stored, Time
from gpuwarden.resources.quarantine import Target


class EvictionSpec(Stored):
    quarantine: str
    target: Target
    at: Time
    """When the countdown started."""
    node: str = ""
    cause: str
    reason: str
    pods: tuple[str, ...] = ()
    """As namespace/name."""


class GPUEviction(Stored):
    """The record that gpuwarden began to evict the pods on one GPU."""

    spec: EvictionSpec
