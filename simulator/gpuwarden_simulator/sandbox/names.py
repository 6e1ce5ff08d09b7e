"""Reads the names that people give on the command line and in scenarios."""

import re
from collections.abc import Collection
from typing import NamedTuple

from gpuwarden.text import nearest
from gpuwarden.units import shown

_GPU = re.compile(r"([a-z0-9][-a-z0-9.]*)\s*/\s*gpu-([0-9]{1,3})")


class GpuName(NamedTuple):
    node: str
    minor: int

    @classmethod
    def parse(cls, value: object) -> "GpuName":
        found = _GPU.fullmatch(str(value).strip().lower())
        if not found:
            raise ValueError(f"{shown(value)} names no GPU; write it like node-1/gpu-3")
        return cls(found[1], int(found[2]))

    @property
    def device(self) -> str:
        return f"gpu-{self.minor}"

    def __str__(self) -> str:
        return f"{self.node}/{self.device}"


def one_of(value: object, choices: Collection[str], noun: str) -> str:
    """The choice that `value` spells, in any letter case."""
    wanted = str(value).strip().casefold()
    for choice in choices:
        if choice.casefold() == wanted:
            return choice
    hint = f"the nearest valid name is '{nearest(wanted, choices)}'" if choices else "add one first"
    raise ValueError(f"no {noun} {shown(str(value))}; {hint}")
