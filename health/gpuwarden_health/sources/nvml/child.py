"""One NVML child process, as its parent sees it."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson

from gpuwarden.names import canonical_pci, canonical_uuid
from gpuwarden.resources.base import Json
from gpuwarden.text import clip, printable
from gpuwarden_health.checks.readings import Identity, Reading, Silence, interpret
from gpuwarden_health.sources.host import Host

LIBRARY_NOT_FOUND = 12
_INIT_ERRORS = {
    4: "NVML denies access to the GPUs; run the probe privileged, or as root",
    9: "the NVIDIA driver is not loaded; load it, or wait for its installer",
    LIBRARY_NOT_FOUND: "no NVML library ({}); install the NVIDIA driver, or give --driver-root",
    13: "this libnvidia-ml.so.1 lacks NVML's basic functions; check --driver-root",
    18: "the NVML library and the loaded driver differ in version; reload the driver, or reboot",
}


class Child:
    """Calls `on_message` for each message, and with None once the process has gone."""

    def __init__(self, job: Json, on_message: Callable[["Child", Json | None], None]) -> None:
        self.job = job
        self.killed = False
        self._on_message = on_message
        self._loop = asyncio.get_running_loop()
        self._partial = b""
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "gpuwarden_health.sources.nvml.worker", orjson.dumps(job)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        os.set_blocking(self._input.fileno(), False)
        self._loop.add_reader(self._output, self._read)

    def stir(self, key: str) -> None:
        with suppress(OSError, ValueError):
            self._input.write(f"{key}\n".encode())

    def kill(self) -> None:
        """A process that is stuck in the driver may outlive this."""
        self.killed = True
        self._process.kill()

    def close(self) -> None:
        """Kill it, and hear no more of it."""
        self.kill()
        self._hang_up()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)

    def _hang_up(self) -> None:
        if not self._output.closed:
            self._loop.remove_reader(self._output)
            self._output.close()
            self._input.close()

    def _read(self) -> None:
        data = os.read(self._output.fileno(), 1 << 16)
        if not data:
            self._hang_up()
            self._reap(0.002)
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            self._on_message(self, orjson.loads(line))

    def _reap(self, wait: float) -> None:
        """The pipe closes before the devices do: only the exit proves that a GPU is free."""
        if self._process.poll() is None:
            self._loop.call_later(wait, self._reap, min(2 * wait, 1.0))
        else:
            self._on_message(self, None)


def job_for(
    kind: str,
    host: Host,
    *,
    singly: bool,
    interval: float,
    slow: float,
    cards: Sequence[Identity] = (),
    last: Sequence[str] = (),
) -> Json:
    return {
        "kind": kind,
        "gpus": [[card.uuid, card.pci, card.index] for card in cards],
        "last": list(last),
        "singly": singly,
        "interval": interval,
        "slow": slow,
        "driver_root": host.driver_root and str(host.driver_root),
    }


def init_error(message: Json) -> str:
    code = message["failed"]
    text = _INIT_ERRORS.get(code, f"NVML failed to start with error {code}; check nvidia-smi")
    return text.format(clip(printable(message.get("detail", "")), 150))


def outcome_of(sample: Json, watched: bool) -> Reading | Silence:
    peers = tuple(sample.get("peers", ()))
    return interpret(sample["values"], sample["errors"], peers, sample["watching"], watched)


def identity_of(sample: Json, known: Identity | None = None) -> Identity | None:
    """Who gave this sample. Where it doesn't say, `known` does."""
    raw = sample.get("identity", {})
    uuid = canonical_uuid(raw.get("uuid", "")) or (known and known.uuid)
    if not uuid:
        return None
    facts: dict[str, Any] = {
        "pci": canonical_pci(raw.get("pci", "")),
        "model": clip(printable(raw.get("model", "")), 96),
        "serial": clip(printable(raw.get("serial", "")), 32),
        **{name: raw[name] for name in ("index", "minor") if 0 <= raw.get(name, -1) < 4096},
    }
    base = known if known and known.uuid == uuid else Identity(uuid)
    return replace(base, **{name: fact for name, fact in facts.items() if fact != ""})


def driver_of(message: Json) -> str:
    return clip(printable(message.get("driver", "")), 80)
