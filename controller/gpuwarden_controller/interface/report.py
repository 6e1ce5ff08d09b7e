"""The body of `GET /v1/report`, and of `gpuwarden report -o json`."""

from gpuwarden.resources.base import Shape, Time


class Tally(Shape):
    name: str
    """The fault, model, node, namespace or period that is added up."""
    incidents: int
    gpu_hours: float
    """Out of service, within the report's time."""
    jobs: int
    """That were on a GPU during an incident."""
    hours_to_recover: float | None
    """The median, of the incidents that ended with the GPU back in service."""


class CardTally(Tally):
    """Its `name` is the UUID."""

    serial: str
    model: str
    node: str
    """Of its last incident."""
    faults: dict[str, int]


class Previous(Tally):
    """The period of the same length that ended at the report's `since`."""

    availability: float | None


class WouldHave(Shape):
    """What enforcing would have done with the incidents that were only observed."""

    fenced: int
    evicted: int
    """GPUs that had jobs on them, and a fault that evicts."""
    jobs_evicted: int
    gpu_hours: float
    blocked: dict[str, int]
    """By budget, the incidents that would have found it full, at today's limits."""


class Report(Shape):
    since: Time
    until: Time
    total: Tally
    availability: float | None
    """The percentage of today's fleet's GPU-hours that no incident took. Null with no GPU."""
    previous: Previous | None
    """Null if the policy's `history` doesn't reach that far back."""
    unread: tuple[str, ...]
    """The GPUHistories that can't be read. Their incidents are missing from every figure."""
    open: int
    by_fault: tuple[Tally, ...]
    by_model: tuple[Tally, ...]
    by_node: tuple[Tally, ...]
    """The worst, up to a limit."""
    by_namespace: tuple[Tally, ...]
    """Likewise. Each has its own jobs, and the hours of the GPUs that they were on."""
    worst_cards: tuple[CardTally, ...]
    over_time: tuple[Tally, ...]
    """Oldest first. Each `name` is a period's start; its incidents are those that began in it."""
    period_seconds: float
    would_have: WouldHave | None
