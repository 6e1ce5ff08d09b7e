"""Lets a training job save its work and leave a bad GPU. Copy this one file into your image.

    if gpuwarden_job.should_checkpoint() or step % 500 == 0:
        save()
        gpuwarden_job.restart_if_warned()

Start the job as `python gpuwarden_job.py torchrun ...`, and have its podFailurePolicy ignore exit
code 75. It needs Python 3.9 and the standard library alone. See gpuwarden's docs/jobs.md.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

RESTART_EXIT_CODE = 75
"""EX_TEMPFAIL: nothing is wrong with the job, so start it again."""

AnyRank = Callable[[bool], bool]
"""Every rank calls it with a flag, and all get the same answer: whether any flag was true."""

_DEADLINES = {"gpuwarden.dev/checkpoint-by", "gpuwarden.dev/evict-at"}
_WARNINGS = {*_DEADLINES, "gpuwarden.dev/move-advised"}
_LAUNCHER = "GPUWARDEN_LAUNCHER_PID"


def any_torch_rank(flag: bool) -> bool:
    """Agrees through torch.distributed. A job of one process agrees with itself."""
    torch = sys.modules.get("torch")
    if torch and torch.distributed.is_available() and torch.distributed.is_initialized():
        count = torch.tensor([int(flag)], device="cpu")
        torch.distributed.all_reduce(count, group=_cpu_group(torch.distributed.group.WORLD))
        return bool(count.item())
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise RuntimeError("the ranks can't agree yet; call init_process_group, or pass any_rank")
    return flag


@cache
def _cpu_group(_world: object) -> object:
    """Reading a result from NCCL would wait for the GPU at every step."""
    return sys.modules["torch"].distributed.new_group(backend="gloo")


def should_checkpoint(any_rank: AnyRank = any_torch_rank) -> bool:
    """Whether a pod of the job is about to be evicted. Every rank must ask at the same steps."""
    return any_rank(_annotated(_DEADLINES))


def restart_if_warned(any_rank: AnyRank = any_torch_rank) -> None:
    """Ends the process if the job should leave a GPU. Every rank calls it after each checkpoint."""
    # No rank gets an answer until all have saved. One that left sooner would get the rest evicted.
    if not any_rank(_annotated(_WARNINGS)):
        return
    print("gpuwarden: the checkpoint is saved; restarting to leave a bad GPU", file=sys.stderr)
    if launcher := os.environ.get(_LAUNCHER):
        os.kill(int(launcher), signal.SIGUSR1)
    # The first rank to exit breaks the others' connections, so all launchers must know by then.
    any_rank(True)
    sys.exit(RESTART_EXIT_CODE)


def _annotated(keys: set[str]) -> bool:
    path = Path(os.environ.get("GPUWARDEN_ANNOTATIONS", "/etc/podinfo/annotations"))
    try:
        lines = path.read_text("utf-8", "replace").split("\n")
    except FileNotFoundError:
        # The kubelet swaps the link's target as it updates it. Outside a pod there is no file.
        if path.is_symlink() or "KUBERNETES_SERVICE_HOST" not in os.environ:
            return False
        cure = "mount metadata.annotations there, or set GPUWARDEN_ANNOTATIONS"
        raise FileNotFoundError(f"{path} is missing, so no warning can arrive; {cure}") from None
    return any(line.partition("=")[0] in keys for line in lines)


def lightning_callback(path: str | os.PathLike[str]) -> Any:
    """A Lightning callback that saves to `path` and restarts. Resume with `ckpt_path=path`."""
    ours = "lightning.pytorch" if "lightning.pytorch" in sys.modules else "pytorch_lightning"

    class LeaveBadGpu(import_module(ours).Callback):  # type: ignore[misc]
        step, saved = 0, False

        def on_train_batch_start(self, trainer: Any, *_: object) -> None:
            self.step = trainer.global_step

        def on_save_checkpoint(self, *_: object) -> None:
            self.saved = True

        def on_train_batch_end(self, trainer: Any, *_: object) -> None:
            # A checkpoint would lose the gradients that are still being accumulated.
            if trainer.global_step == self.step:
                return
            if any_torch_rank(_annotated(_WARNINGS if self.saved else _DEADLINES)):
                trainer.save_checkpoint(path)
                restart_if_warned()
            self.saved = False

    return LeaveBadGpu()


def trainer_callback() -> Any:
    """A callback for the Hugging Face Trainer. Resume with `resume_from_checkpoint`."""

    class LeaveBadGpu(import_module("transformers").TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, _args: object, _state: object, control: Any, **_: object) -> None:
            control.should_save |= should_checkpoint()

        def on_save(self, _args: object, _state: object, control: Any, **_: object) -> None:
            if not control.should_training_stop:
                restart_if_warned()

    return LeaveBadGpu()


def launch(command: Sequence[str], patience: float = 15.0) -> int:
    """Runs a container's command, and gives RESTART_EXIT_CODE if a bad GPU ended it.

    torchrun hides its workers' exit codes, so `restart_if_warned` signals this process. A fault can
    also crash the job before the warning arrives, so a failure waits `patience` seconds for one.
    """
    _annotated(_DEADLINES)  # A missing mount should fail now, and not hide a later crash.
    heard: set[int] = set()
    children: list[subprocess.Popen[bytes]] = []

    def hear(number: int, _frame: object) -> None:
        heard.add(number)
        if number != signal.SIGUSR1 and children:
            children[0].send_signal(number)

    for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT):
        signal.signal(number, hear)
    children.append(subprocess.Popen(command, env=os.environ | {_LAUNCHER: str(os.getpid())}))
    code = children[0].wait()
    give_up = time.monotonic() + patience
    while code and not heard and time.monotonic() < give_up:
        if _annotated(_DEADLINES):
            return RESTART_EXIT_CODE
        time.sleep(0.1)
    if signal.SIGUSR1 in heard:
        return RESTART_EXIT_CODE
    # Lightning exits 0 on SIGTERM, which would count as finished work.
    code = code or -max(heard, default=0)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    if sys.argv[1:2] in ([], ["-h"], ["--help"]):
        sys.exit(f"usage: python gpuwarden_job.py COMMAND [ARGUMENT...]\n\n{__doc__}")
    try:
        sys.exit(launch(sys.argv[1:]))
    except OSError as error:
        sys.exit(f"gpuwarden_job: {error}")
