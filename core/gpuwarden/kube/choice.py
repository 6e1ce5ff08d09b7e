"""What --kubeconfig and --context chose. It imports no client, so that help is quick."""

from pathlib import Path
from typing import NamedTuple


class Cluster(NamedTuple):
    kubeconfig: Path | None = None
    context: str | None = None
