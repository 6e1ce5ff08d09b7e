"""How a pod ended, by its own status."""

from datetime import datetime
from typing import NamedTuple

from gpuwarden.resources.base import Json, parse_time


class Crash(NamedTuple):
    at: datetime
    """By its node's clock."""
    how: str


def was_ended_by_others(pod: Json) -> bool:
    status = pod.get("status", {})
    conditions = {c["type"] for c in status.get("conditions", ()) if c["status"] == "True"}
    return "deletionTimestamp" in pod.get("metadata", {}) or "DisruptionTarget" in conditions


def crash_of(pod: Json) -> Crash | None:
    """None unless it failed by itself. A pod that is evicted or deleted ends as Failed too."""
    meta, status = pod["metadata"], pod.get("status", {})
    if status.get("phase") != "Failed" or was_ended_by_others(pod):
        return None
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    for end in (container.get("state", {}).get("terminated", {}) for container in containers):
        if end.get("exitCode") and end.get("finishedAt"):
            reason = "" if end.get("reason", "Error") == "Error" else f", {end['reason']}"
            return Crash(parse_time(end["finishedAt"]), f"exit code {end['exitCode']}{reason}")
    return Crash(parse_time(meta["creationTimestamp"]), status.get("reason", "no exit code"))
