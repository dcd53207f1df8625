"""What the stored records have in common."""

import json
from datetime import datetime
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, ValidationError

from pipeline.errors import InputError

Json = dict[str, Any]  # what has no record of its own, such as a command's answer
Stored = TypeVar("Stored", bound=BaseModel)

Instant = Annotated[datetime, PlainSerializer(datetime.isoformat)]
ZuluInstant = Annotated[datetime, PlainSerializer(lambda instant: f"{instant:%Y-%m-%dT%H:%M:%SZ}")]  # as Redis has it


class Record(BaseModel):
    """Keys that it does not know are ignored. A field that is added later needs a default."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


def parse_record(kind: type[Stored], content: bytes, place: str, newest_format: int, **unstored: Any) -> Stored:
    """From JSON that has a format number. `place` is the file or the key, for messages."""
    try:
        stored = json.loads(content)
        if stored.pop("format") > newest_format:
            raise InputError(f"{place} was written by a newer feedquota. Upgrade this installation.")
        return kind.model_validate(stored | unstored)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
    except (ValueError, KeyError, TypeError, AttributeError):
        cause = "it is not a JSON object with a format number"
    raise InputError(f"Cannot read {place} ({cause}). Restore or remove it.")


def ignoring_unknown_keys(kind: type[BaseModel]) -> BeforeValidator:
    """For a record's copy of settings. The config refuses a key that it does not know, but a rollback must not."""
    return BeforeValidator(lambda stored: stored and kind.model_validate(stored, extra="ignore"))
