"""Feeds the kernel log to the checks: first what happened meanwhile, then each line as it comes."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import structlog

from gpuwarden_health.checks import Heard
from gpuwarden_health.checks.intake import XidIntake
from gpuwarden_health.sources.kernel.log import KernelLog

log = structlog.get_logger()
_PAUSE_SECONDS = 0.05


class LogFollower:
    def __init__(
        self, path: Path, cursor: str | None, same_boot: bool, on_readable: Callable[[], None]
    ) -> None:
        """With no cursor, the log has never been read."""
        self.file = KernelLog(path, cursor, same_boot)
        self.cursor = cursor if same_boot or cursor is None else self.file.cursor
        self._heard = Heard.OLD if cursor is None else Heard.MISSED
        self._same_boot = same_boot
        self._on_readable = on_readable
        self._loop = asyncio.get_running_loop()
        self._waiting_on: int | None = None
        self._paused_until = 0.0

    def drain(self, now: float, intake: XidIntake) -> None:
        error = self.file.error
        self._stop_waiting()
        for lines in self.file.read():
            # A file that outlives a reboot doesn't say which boot its next lines are from.
            unsure = self._heard is Heard.MISSED and self.file.resumed and not self._same_boot
            intake.from_log(now, lines, Heard.OLD if unsure else self._heard)
        if self.file.error is None:
            self._heard, self.cursor = Heard.LIVE, self.file.cursor
            self._wait()
        elif error is None:
            log.warning("the kernel log is a blind spot", error=self.file.error)

    def close(self) -> None:
        self._stop_waiting()
        self.file.close()

    def _wait(self) -> None:
        if self.file.device is not None and self._loop.time() >= self._paused_until:
            with suppress(OSError):  # Not every device can be waited on.
                self._loop.add_reader(self.file.device, self._readable)
                self._waiting_on = self.file.device

    def _stop_waiting(self) -> None:
        if self._waiting_on is not None:
            self._loop.remove_reader(self._waiting_on)
            self._waiting_on = None

    def _readable(self) -> None:
        """Pause after each wake-up, so that a flood is read in batches."""
        self._paused_until = self._loop.time() + _PAUSE_SECONDS
        self._loop.call_later(_PAUSE_SECONDS + 0.001, self._on_readable)
        self._stop_waiting()
        self._on_readable()
