"""What the sections of the config have in common."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    SecretStr,
    SerializationInfo,
    ValidationInfo,
)

from pipeline.files.spelling import normalise_location

WITH_SECRETS = {"secrets": True}  # the context in which settings are written as JSON with their passwords
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _duration(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, timedelta) or info.mode == "json":  # which pydantic wrote itself, in ISO 8601
        return value
    if match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhd]?)", str(value)):
        return timedelta(seconds=float(match[1]) * _UNIT_SECONDS[match[2]])
    raise ValueError('write a duration as seconds, or like "90s", "5m", "36h" or "7d"')


Duration = Annotated[timedelta, BeforeValidator(_duration)]
PathOrUri = Annotated[str, AfterValidator(normalise_location)]


def _revealed_if_asked(secret: SecretStr, info: SerializationInfo) -> str:
    return secret.get_secret_value() if info.context == WITH_SECRETS else str(secret)


Secret = Annotated[SecretStr, PlainSerializer(_revealed_if_asked, when_used="json")]


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    both = {key for key in changes if isinstance(base.get(key), dict) and isinstance(changes[key], dict)}
    return base | changes | {key: merged(base[key], changes[key]) for key in both}
