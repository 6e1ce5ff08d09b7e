"""Keeps a daemon's policy in step with its file."""

import asyncio
from collections.abc import Callable
from pathlib import Path

import structlog

from gpuwarden.errors import UserError
from gpuwarden.policy import Policy, documents

log = structlog.get_logger()
_POLL_SECONDS = 1.0


class PolicyFile:
    """A bad file is fatal at the start. Later it is reported, and the last good one stays."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._data = documents.read(path) if path else b""
        self.policy = documents.parse(self._data, Policy, str(path))
        self.error: str | None = None

    async def follow(self, on_change: Callable[[], None]) -> None:
        """Call `on_change` when `policy` or `error` changes. Never returns.

        Contents are compared, because a ConfigMap mount swaps a symlink and keeps no mtime.
        """
        previous = self._data
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if self._path is None:
                continue
            try:
                data = documents.read(self._path)
                # An editor truncates before it writes, and an empty file means "enforce".
                settled, previous = data == previous, data
                if not settled or (data == self._data and self.error is None):
                    continue
                self.policy = documents.parse(data, Policy, str(self._path))
                self._data, self.error = data, None
                log.info("policy reloaded", path=str(self._path))
            except UserError as error:
                if self.error == str(error):
                    continue
                self.error = str(error)
                log.error("policy refused; the last good one stays", error=self.error)
            on_change()
