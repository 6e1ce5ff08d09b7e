"""What all stored models share."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter, WrapValidator
from pydantic.alias_generators import to_camel

from gpuwarden.names import UUID_PATTERN

Json = dict[str, Any]
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)


def _within_reach(value: object, parse: Callable[[object], datetime]) -> datetime:
    """Kubernetes takes years 0 to 9999. Python has no year 0, and sums overflow at either end."""
    if isinstance(value, str) and value.startswith("0000-"):
        return _EARLIEST
    return min(max(parse(value), _EARLIEST), _LATEST)


Time = Annotated[AwareDatetime, WrapValidator(_within_reach)]
parse_time = TypeAdapter[datetime](Time).validate_python
Uuid = Annotated[str, Field(pattern=UUID_PATTERN, max_length=63)]


class Stored(BaseModel):
    """Unknown fields are ignored, so that an older reader opens what a newer writer stored."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="ignore",
        frozen=True,
        use_attribute_docstrings=True,
    )

    def to_json(self) -> Json:
        return self.model_dump(mode="json", exclude_none=True)
