"""Files that several processes share."""

import fcntl
import os
import time
from pathlib import Path


def swap(path: Path, text: str) -> None:
    """Writes in one step, so that no reader sees half of it."""
    fresh = path.with_name(f".{path.name}.new")
    fresh.write_text(text, encoding="utf-8")
    # File times are coarse and inodes are reused, so readers could otherwise miss a change.
    os.utime(fresh, ns=(time.time_ns(),) * 2)
    fresh.replace(path)


def try_lock(descriptor: int, mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
