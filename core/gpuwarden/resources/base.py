"""What all stored models share."""

from typing import Annotated, Any

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from gpuwarden.names import UUID_PATTERN

Json = dict[str, Any]
Time = AwareDatetime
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
