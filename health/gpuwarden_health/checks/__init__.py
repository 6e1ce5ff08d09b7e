"""From observations to faults. Nothing here does I/O or reads a clock.

Times are seconds since the epoch, and samples may be any distance apart:

    node = NodeHealth(NodePolicy())
    node.boot("boot-1")
    node.identify([Identity(uuid, "0000:3b:00.0")])
    node.observe(now, {uuid: Reading(temperature=45, ecc_uncorrectable=0)})
    node.xid(now, uuid, 95)
    node.status(moment)

`node.due()` says when the passing of time could next change a verdict: observe again then.
"""

from gpuwarden_health.checks.node import NodeHealth
from gpuwarden_health.sources.observations import Heard, Identity, Silence
from gpuwarden_health.sources.signals import Reading

__all__ = ["Heard", "Identity", "NodeHealth", "Reading", "Silence"]
