"""The status that a quarantine is created with, so that its first fence waits for one write.

Kubernetes drops `status` on a create, so it travels in an annotation, and counts until the real one
is stored.
"""

from datetime import timedelta

from gpuwarden.names import FIRST_STATUS_ANNOTATION
from gpuwarden.resources.base import Json, parse_time
from gpuwarden.resources.quarantine import QuarantineStatus

# No countdown: whoever may create a quarantine can write the annotation, and must not cut a grace.
_FIELDS = {
    "node",
    "hardware",
    "devices",
    "faults",
    "fence",
    "episodes",
    "strikes",
    "needs_person",
    "history",
}
# Far more than clocks differ. A copy from a backup is created later than this, without its status.
_AT_CREATION = timedelta(hours=1)


def first_status_annotations(status: QuarantineStatus) -> dict[str, str]:
    return {FIRST_STATUS_ANNOTATION: status.model_dump_json(include=_FIELDS, exclude_defaults=True)}


def first_status(metadata: Json) -> QuarantineStatus:
    """Empty unless the annotation is sound, and was written for this very object."""
    try:
        found = QuarantineStatus.model_validate_json(
            metadata["annotations"][FIRST_STATUS_ANNOTATION]
        )
    except (KeyError, ValueError):
        return QuarantineStatus()
    created = parse_time(metadata["creationTimestamp"])
    if found.fence is None or created > found.fence.since + _AT_CREATION:
        return QuarantineStatus()
    return QuarantineStatus(**{field: getattr(found, field) for field in _FIELDS})
