#!/opt/gpuwarden/bin/python
"""A stand-in for the calls of nvidia-smi that the default reset makes.

Like the real one, it refuses to reset a GPU that is in persistence mode or open in a process.
"""

import argparse
import sys
from pathlib import Path

from gpuwarden.errors import UserError
from gpuwarden_simulator.gpus import Machine

parser = argparse.ArgumentParser()
parser.add_argument("--id", required=True)
parser.add_argument("--format", choices=["csv,noheader"])
action = parser.add_mutually_exclusive_group(required=True)
action.add_argument("--query-gpu", choices=["persistence_mode"])
action.add_argument("--persistence-mode", choices=["0", "1"])
action.add_argument("--gpu-reset", action="store_true")
asked = parser.parse_args()

machine = Machine(Path("/machine"))
(gpu,) = (gpu for gpu in machine.gpus() if gpu.uuid == asked.id)
off = machine.directory / f"persistence-off-{gpu.minor}"
if asked.query_gpu:
    print("Disabled" if off.exists() else "Enabled")
elif asked.persistence_mode == "0":
    off.touch()
elif asked.persistence_mode == "1":
    off.unlink(missing_ok=True)
elif not off.exists():
    sys.exit(f"GPU {gpu.pci} is in use by another client")
else:
    try:
        machine.reset(gpu.minor)
    except UserError as error:
        sys.exit(str(error))
