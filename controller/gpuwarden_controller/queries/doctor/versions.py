"""Whether the controller and the probes are of one release."""

from collections import Counter

from gpuwarden_controller.cluster.fleet import Fleet
from gpuwarden_controller.queries.doctor.findings import Finding, Level, fine, found
from gpuwarden_controller.queries.leader import Leader

_UNNAMED = "0.1.0"
"""Earlier releases don't say, and all called themselves this."""


def examine(fleet: Fleet, leaders: list[Leader]) -> list[Finding]:
    probes = {node: r.version or _UNNAMED for node, r in fleet.reports.items() if r.heartbeat}
    leading = [leader.version or _UNNAMED for leader in leaders if leader.alive]
    if not (usual := leading[:1] or [each for each, _ in Counter(probes.values()).most_common(1)]):
        return []
    others = [f"{node} ({version})" for node, version in probes.items() if version != usual[0]]
    if not others:
        return [fine("release", f"gpuwarden {usual[0]} everywhere")]
    who = "the controller runs" if leading else "most probes run"
    message = f"{who} {usual[0]}, and the probes of these nodes don't"
    cure = "finish the upgrade; see `kubectl -n gpuwarden rollout status ds/gpuwarden-probe`"
    return [found(Level.WARNING, "release", message, cure, others)]
