"""What a quarantine keeps about the jobs of many pods that are on its GPU."""

from gpuwarden.resources.base import Stored, Time


class JobRef(Stored):
    """Pods with equal references are one job."""

    namespace: str
    kind: str
    name: str
    selector: str = ""
    """A label selector for its pods. Empty where no label tells them apart."""

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


class JobPod(Stored):
    """A job's pod that is on the GPU, or that lately left it after a warning."""

    job: JobRef
    name: str
    uid: str
    created: Time
    evict_at: Time | None = None
    left_at: Time | None = None
    """When it was found to be gone or finished."""
    evicted: bool = False
    """It left under a NoExecute rule, after its deadline."""
