"""The RDMA ports as a source. A thread reads them, so that a NIC that hangs delays no GPU."""

import asyncio
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gpuwarden.policy import ProbePolicy
from gpuwarden_health.sources.infiniband.sysfs import Sysfs
from gpuwarden_health.sources.observations import BlindSpot, Observation, Ports


class InfinibandSource:
    def __init__(
        self,
        root: Path,
        policy: Callable[[], ProbePolicy],
        gpus: Callable[[], Iterable[str]],
        wake: Callable[[], None],
    ) -> None:
        """`gpus` gives the PCI addresses of the node's GPUs."""
        self.busy = False
        self._sysfs, self._policy, self._gpus, self._wake = Sysfs(root), policy, gpus, wake
        self._loop = asyncio.get_running_loop()
        self._answers: deque[Ports] = deque()
        self._asked_at = -math.inf
        self._has_nics = False

    def read(self, now: float) -> Iterator[Observation]:
        policy = self._policy()
        if self._answers:
            self.busy = False
            yield self._answers.popleft()
        if not self.busy and now >= self._asked_at + policy.slow_interval.total_seconds():
            self._asked_at = now
            self._has_nics = policy.network.enabled and (self._has_nics or self._sysfs.has_nics())
            if self._has_nics:
                self.busy = True
                threading.Thread(target=self._ask, args=([*self._gpus()],), daemon=True).start()
        yield BlindSpot(
            "network", self.busy and now > self._asked_at + policy.timeout.total_seconds()
        )

    def close(self) -> None:
        """A thread that is still reading is left to end by itself."""

    def _ask(self, gpus: list[str]) -> None:
        self._answers.append(Ports(self._sysfs.ports(gpus)))
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._wake)
