"""What the stored records have in common."""

import json
from datetime import datetime
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, ValidationError

from pipeline.digest import digest
from pipeline.errors import Damaged, InputError

Json = dict[str, Any]  # what has no record of its own, such as a command's answer
Stored = TypeVar("Stored", bound=BaseModel)

Instant = Annotated[datetime, PlainSerializer(datetime.isoformat)]
ZuluInstant = Annotated[datetime, PlainSerializer(lambda instant: f"{instant:%Y-%m-%dT%H:%M:%SZ}")]  # as Redis has it


class Record(BaseModel):
    """A stored record. Keys that it does not know are ignored. A field that is added later needs a default."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    newest_format: ClassVar[int] = 1  # that this release reads

    @property
    def stored_format(self) -> int:
        return self.newest_format

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


def with_checksum(fields: Json) -> bytes:
    return json.dumps(fields | {"checksum": digest(fields)}).encode()


def parse_record(
    kind: type[Stored], content: bytes, place: str, newest_format: int, way_out: str, **unstored: Any
) -> Stored:
    """Parse JSON that has a format number and, unless Redis or release 0.1 stored it, a checksum.

    `place` is the file or the key, and `way_out` what to do if it is damaged.
    """
    try:
        stored = json.loads(content)
        if stored["format"] > newest_format:
            raise InputError(f"{place} was written by a newer feedquota, or is damaged. Upgrade, or restore it.")
        if "checksum" in stored and stored.pop("checksum") != digest(stored):
            raise Damaged(f"Cannot read {place} (it does not match its checksum)", way_out)
        del stored["format"]
        return kind.model_validate(stored | unstored)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
    except (ValueError, KeyError, TypeError, AttributeError):
        cause = "it is not a JSON object with a format number"
    raise Damaged(f"Cannot read {place} ({cause})", way_out)


def ignoring_unknown_keys(kind: type[BaseModel]) -> BeforeValidator:
    """A validator for a record's copy of settings. The config refuses an unknown key, but a rollback must not."""
    return BeforeValidator(lambda stored: stored and kind.model_validate(stored, extra="ignore"))
