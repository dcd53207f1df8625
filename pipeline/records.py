"""What the stored records have in common."""

import json
from datetime import datetime
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, PlainSerializer

from pipeline.errors import InputError

Json = dict[str, Any]  # only for what a command prints
Stored = TypeVar("Stored", bound=BaseModel)

Instant = Annotated[datetime, PlainSerializer(datetime.isoformat)]
ZuluInstant = Annotated[datetime, PlainSerializer(lambda instant: f"{instant:%Y-%m-%dT%H:%M:%SZ}")]  # as Redis has it


class Record(BaseModel):
    """Keys that it does not know are ignored. A field that is added later needs a default."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


def unwrap(content: bytes, place: str, newest_format: int) -> Json:
    """Stored JSON without its format number, which is checked."""
    stored = json.loads(content)
    if stored.pop("format") > newest_format:
        raise InputError(f"{place} was written by a newer feedquota. Upgrade this installation.")
    return stored
