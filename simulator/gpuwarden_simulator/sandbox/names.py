"""Reads the names that people give on the command line and in scenarios."""

import re
from typing import NamedTuple

from gpuwarden.units import BadValue, shown

_GPU = re.compile(r"([a-z0-9][-a-z0-9.]*)\s*/\s*gpu-([0-9]{1,3})")


class GpuName(NamedTuple):
    node: str
    minor: int

    @classmethod
    def parse(cls, value: object) -> "GpuName":
        found = _GPU.fullmatch(str(value).strip().lower())
        if not found:
            raise BadValue(f"{shown(value)} names no GPU; write it like node-1/gpu-3")
        return cls(found[1], int(found[2]))

    @property
    def device(self) -> str:
        return f"gpu-{self.minor}"

    def __str__(self) -> str:
        return f"{self.node}/{self.device}"
