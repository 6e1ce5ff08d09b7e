"""Simulated GPUs, beneath the real pynvml."""

from gpuwarden_simulator.gpus.injections import INJECTIONS
from gpuwarden_simulator.gpus.machine import GpuBusy, Machine, SimulatedGpu
from gpuwarden_simulator.gpus.profiles import PROFILES

__all__ = ["INJECTIONS", "PROFILES", "GpuBusy", "Machine", "SimulatedGpu"]
