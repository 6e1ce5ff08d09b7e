"""What a pod is told of an error on its GPU that brought it no warning."""

from gpuwarden.resources.base import Shape, Time


class PodError(Shape):
    """The JSON in a pod's `gpuwarden.dev/gpu-error` annotation."""

    gpu: str
    node: str
    fault: str
    message: str = ""
    at: Time

    def __str__(self) -> str:
        return f"{self.fault}: {self.message}" if self.message else self.fault
