"""The real controller and probe, as local processes."""

import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil
import yaml
from prometheus_client.parser import text_string_to_metric_families

from gpuwarden.resources.base import Json
from gpuwarden.text import clip
from gpuwarden_simulator.sandbox.plane.control_plane import ControlPlane
from gpuwarden_simulator.sandbox.processes import Process
from gpuwarden_simulator.sandbox.waiting import NotSeen, answers, fetch, until

PolicySource = Mapping[str, Any] | str | Path
"""A mapping is laid over `QUICK_POLICY`. Text is used as it is, and a file is read in place."""

# A release needs a report from after `releaseAfter`, so the heartbeat is short too.
QUICK_POLICY: Json = {
    "releaseAfter": "1s",
    "probe": {"interval": "250ms", "slowInterval": "1s", "sustain": "2s", "heartbeat": "10s"},
}


def lay_over(base: Mapping[str, Any], over: Mapping[str, Any]) -> Json:
    both = [key for key in over if isinstance(base.get(key), dict) and isinstance(over[key], dict)]
    return {**base, **over, **{key: lay_over(base[key], over[key]) for key in both}}


def write_policy(path: Path, policy: PolicySource) -> None:
    """Swaps the file in one step, as the kubelet does with a ConfigMap."""
    fresh = path.with_suffix(".new")
    if isinstance(policy, Path):
        fresh.symlink_to(policy.absolute())
    elif isinstance(policy, str):
        fresh.write_text(policy)
    else:
        fresh.write_text(yaml.safe_dump(lay_over(QUICK_POLICY, policy), sort_keys=False))
    fresh.replace(path)


class Daemon:
    """Starts again with the same address, files and account after `stop` or `kill`."""

    process: Process

    def __init__(
        self,
        plane: ControlPlane,
        name: str,
        url: str,
        directory: Path,
        policy_file: Path,
        command: Sequence[str],
        environment: Mapping[str, str],
    ) -> None:
        self.name = name
        self.url = url
        self.directory = directory
        self.policy_file = policy_file
        self.command = list(command)
        """What follows `python -m`."""
        self.environment = dict(environment)
        self.authority = plane.certificate
        """What its certificate, if it serves one, is checked against."""
        self._plane = plane
        self._log = directory / "log"

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def running(self) -> bool:
        return self.process.running

    async def start(self, wait: bool = True) -> Self:
        command = [sys.executable, "-m", *self.command]
        self.process = await self._plane.processes.start(command, self._log, self.environment)
        if wait:
            await self.until_ready()
        return self

    def check_running(self) -> None:
        if not self.running:
            raise NotSeen(f"{self.name} exited: {clip(self.process.tail(1), 600)}")

    async def until_ready(self) -> None:
        async def ready() -> bool:
            self.check_running()
            return await answers(f"{self.url}/readyz", self.authority)

        await until(ready, f"{self.name} to be ready")

    async def stop(self) -> int:
        """SIGTERM. Gives the exit code."""
        return await self.process.stop()

    async def kill(self) -> None:
        await self.process.kill()

    async def discard(self) -> None:
        """Kill it with its children, which a pod's end would take too."""
        children = []
        with suppress(psutil.Error):
            children = psutil.Process(self.pid).children(recursive=True) if self.running else []
        await self.kill()
        for child in children:
            with suppress(psutil.Error):
                child.kill()

    async def restart(self, kill: bool = False) -> None:
        await (self.kill() if kill else self.stop())
        await self.start()

    def pause(self) -> None:
        self.process.signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.process.signal(signal.SIGCONT)

    def set_policy(self, policy: PolicySource) -> None:
        """Rewrites this daemon's file, which others share unless it was given its own."""
        write_policy(self.policy_file, policy)

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    async def get(self, path: str) -> tuple[int, str]:
        return await fetch(self.url + path, self.authority)

    async def metric(self, name: str, **labels: str) -> float | None:
        """The sum of the samples that have these labels; None if there is none."""
        status, text = await self.get("/metrics")
        values = [
            sample.value
            for family in text_string_to_metric_families(text if status == 200 else "")
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None
