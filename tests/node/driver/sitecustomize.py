"""Gives the simulated driver only to a process that has found NVML's file in the driver root."""

import ctypes
import os
import runpy
from importlib.util import find_spec
from pathlib import Path

NAME = "libnvidia-ml.so.1"
runpy.run_path(
    f"{Path(find_spec('gpuwarden_simulator').origin).parent}/gpus/startup/sitecustomize.py"
)
Simulated = ctypes.CDLL


class CDLL(Simulated):
    def __new__(cls, name, *arguments, **options):
        if str(name).endswith(f"/{NAME}"):
            os.environ["GPUWARDEN_SIM_MACHINE"] = Path(name).read_text()
            name = NAME
        return super().__new__(cls, name, *arguments, **options)


ctypes.CDLL = CDLL
