"""What callers send."""

from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StringConstraints,
    model_validator,
)

from gpuwarden.names import canonical_uuid
from gpuwarden.policy.settings import Settings
from gpuwarden.resources.quarantine import MAX_REASON, Effect
from gpuwarden.units import PositiveDuration, shown

EXAMPLE_UUID = "GPU-5e0c7a9d-41b2-4c6f-8d3a-92f1b7e6c054"


def parse_uuid(text: str) -> str:
    if uuid := canonical_uuid(text):
        return uuid
    raise ValueError(f"{shown(text)} is not a GPU's UUID; `nvidia-smi -L` lists them, as GPU-…")


_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=253)]
_Reason = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_REASON)]


def _or_null(schema: dict[str, Any]) -> None:
    """A null keeps the default, and the OpenAPI document should say so."""
    schema["type"] = [schema["type"], "null"]


class HoldTerms(Settings):
    model_config = ConfigDict(use_attribute_docstrings=True)

    effect: Annotated[Effect, BeforeValidator(Effect.parse)]
    """NoSchedule keeps new work off. NoExecute also evicts, after each job's grace."""
    reason: _Reason = Field(min_length=1)
    ttl: PositiveDuration | None = None
    """The hold ends by itself after this long. A number is seconds."""
    force: StrictBool = Field(default=False, json_schema_extra=_or_null)
    """Pass the budgets. Grace is never skipped."""


class HoldRequest(HoldTerms):
    """Name the target with `gpu`, or with all of `driver`, `pool` and `device`."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"gpu": EXAMPLE_UUID, "effect": "NoExecute", "reason": "NaNs in job 4411"},
                {
                    "driver": "gpu.nvidia.com",
                    "pool": "node-7",
                    "device": "gpu-3",
                    "effect": "NoSchedule",
                    "reason": "firmware update",
                    "ttl": "2h",
                },
            ]
        },
    )

    gpu: Annotated[str, AfterValidator(parse_uuid)] | None = None
    driver: _Name | None = None
    pool: _Name | None = None
    device: _Name | None = None

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        name = (self.driver, self.pool, self.device)
        if any(name) if self.gpu else not all(name):
            raise ValueError("give either gpu, or all of driver, pool and device")
        return self


class ReleaseRequest(Settings):
    model_config = ConfigDict(
        use_attribute_docstrings=True,
        json_schema_extra={"examples": [{"reason": "reseated, and it passed dcgmi diag"}]},
    )

    reason: _Reason = Field(default="", json_schema_extra=_or_null)
    faults: list[Annotated[str, Field(max_length=64)]] | None = Field(default=None, max_length=64)
    """The ids of the faults that you saw, so that a newer one stays. Left out: all now open."""
