"""Starts Python daemons by forking, so that their libraries are imported once.

Reads one JSON request a line. Writes `[id, "pid", n]` when the daemon has started, and
`[id, "exit", code]` when it has ended.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import sys
from contextlib import suppress
from typing import Any


def _say(request: dict[str, Any], what: str, number: int) -> None:
    os.write(1, json.dumps([request["id"], what, number]).encode() + b"\n")


def _serve() -> dict[str, Any]:
    """Returns only in a new daemon."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        request: dict[str, Any] = json.loads(line)
        if os.fork():
            continue
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        daemon = os.fork()
        if daemon == 0:
            return request
        _say(request, "pid", daemon)
        _say(request, "exit", os.waitstatus_to_exitcode(os.waitpid(daemon, 0)[1]))
        os._exit(0)
    os._exit(0)


def _customize_site(python_path: str) -> None:
    """What a fresh interpreter would do with this PYTHONPATH. Simulated GPUs attach this way."""
    if python_path:
        sys.path[:0] = python_path.split(os.pathsep)
        sys.modules.pop("sitecustomize", None)
        with suppress(ModuleNotFoundError):
            importlib.import_module("sitecustomize")


def main() -> None:
    for module in sys.argv[1:]:
        # The daemon meets the same failure, and reports it in its own log.
        with suppress(Exception):
            importlib.import_module(module)
    gc.freeze()
    request = _serve()
    log = os.open(request["log"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.environ.update(request["environment"])
    _customize_site(request["environment"].get("PYTHONPATH", ""))
    sys.argv = [request["module"], *request["arguments"]]
    runpy.run_module(request["module"], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
