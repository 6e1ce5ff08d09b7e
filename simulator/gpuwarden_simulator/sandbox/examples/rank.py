"""Stands in for the distributed example's train.py, with no PyTorch. The ranks meet on a socket."""

import os
import time
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path

import gpuwarden_job

RANKS = 4


def meet(rank: int) -> "list[Connection[bool, bool]]":
    if rank == 0:
        Path("socket").unlink(missing_ok=True)
        with Listener("socket", backlog=RANKS) as listener:
            return [listener.accept() for _ in range(RANKS - 1)]
    while True:
        try:
            return [Client("socket")]
        except (FileNotFoundError, ConnectionRefusedError):
            time.sleep(0.05)


def main() -> None:
    os.chdir(os.environ["CHECKPOINTS"])
    rank, checkpoint = int(os.environ["JOB_COMPLETION_INDEX"]), Path("step")
    done = int(checkpoint.read_text()) if checkpoint.exists() else 0
    peers = meet(rank)

    def any_rank(flag: bool) -> bool:
        if rank:
            peers[0].send(flag)
            return peers[0].recv()
        answer = flag | (True in [peer.recv() for peer in peers])
        for peer in peers:
            peer.send(answer)
        return answer

    for step in range(done + 1, int(os.environ["STEPS"]) + 1):
        time.sleep(0.1)
        print(f"finished step {step}", flush=True)
        if gpuwarden_job.should_checkpoint(any_rank) or step % 50 == 0:
            if rank == 0:
                checkpoint.write_text(str(step))
            gpuwarden_job.restart_if_warned(any_rank)


if __name__ == "__main__":
    main()
