"""What --kubeconfig and --context chose, for each connection that names no cluster of its own."""

from contextvars import ContextVar
from pathlib import Path

KUBECONFIG: ContextVar[Path | None] = ContextVar("kubeconfig", default=None)
CONTEXT: ContextVar[str | None] = ContextVar("context", default=None)
