"""Runs in a probe's pod on kind, piped to `python -`.

With no arguments, it creates eight simulated GPUs, and prints their ResourceSlice and DeviceClass
for `kubectl apply`. With `MINOR WHAT`, it injects a fault; WHAT may also be `reset`.
"""

import json
import os
import sys
from pathlib import Path

from gpuwarden.names import NVIDIA_DRIVER
from gpuwarden_simulator.gpus import Machine
from gpuwarden_simulator.sandbox import slices

directory, node = Path(os.environ["GPUWARDEN_SIM_MACHINE"]), os.environ["NODE_NAME"]
match sys.argv[1:]:
    case []:
        (devices,) = slices.device_groups(Machine.create(directory, node).gpus(), slices.Layout())
        bodies = {
            "ResourceSlice": slices.resource_slice(node, NVIDIA_DRIVER, devices, 0, 1, 1),
            "DeviceClass": slices.device_classes(extended_resources=False)[0],
        }
        for kind, body in bodies.items():
            print(json.dumps({"apiVersion": "resource.k8s.io/v1", "kind": kind} | body))
    case [minor, "reset"]:
        Machine(directory).reset(int(minor))
    case [minor, what]:
        Machine(directory).inject(int(minor), what)
    case _:
        sys.exit(__doc__)
