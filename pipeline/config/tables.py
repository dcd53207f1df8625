"""What every table that we read has in common, and the [items] and [users] sections."""

import codecs
import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import ValidationError, ValidatorFunctionWrapHandler, WrapValidator, field_validator, model_validator

from pipeline.section import PathOrUri, Section

Format = Literal["parquet", "csv", "json", "orc", "avro"]
Codec = Literal["gzip", "bzip2", "zstd", "lz4"]

_OPTION_ALIASES = {"delimiter": "sep", "charset": "encoding"}


class Sql(Section):
    """A Spark SQL expression over a table's own columns."""

    sql: str

    def __str__(self) -> str:
        return " ".join(self.sql.split())


def _in_one_line(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Validate, without a complaint for each member of the union."""
    try:
        return validate(value)
    except ValidationError:
        raise ValueError('write a name, a path, { sql = "..." }, or a list of those') from None


Name = str | Sql
Names = Annotated[Name | list[Name], WrapValidator(_in_one_line)]


def listed(names: Names) -> list[Name]:
    return names if isinstance(names, list) else [names]


class Roles(Section):
    """Where a table has each role's value. Of a list, the first that a row has counts."""

    def by_role(self) -> dict[str, list[Name]]:
        return {role: listed(names) for role, names in self}

    @property
    def plain_names(self) -> list[str]:
        return [name for names in self.by_role().values() for name in names if isinstance(name, str)]


class TableSettings(Section):
    """Where a table is, and how its files are read."""

    section: ClassVar[str] = ""  # for messages. Files that the config does not describe, such as scores, have none

    path: PathOrUri | None = None
    table: str | None = None
    files: str = "*"
    exclude: list[str] = []
    format: Format | None = None
    compression: Codec | None = None
    options: dict[str, Any] = {}
    where: str | None = None

    @field_validator("options")
    @classmethod
    def _as_spark_reads_them(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Spell each option in one way. Spark ignores letter case, and takes every value as text."""
        options: dict[str, Any] = {}
        for name, value in given.items():
            # Spark would pass over null_value without a word, and take fs.s3a.secret.key for Hadoop's.
            if not re.fullmatch(r"[A-Za-z0-9]+", name):
                raise ValueError(f"{name} is not spelled like nullValue. Hadoop's settings go under [spark.conf]")
            key = _OPTION_ALIASES.get(name.lower(), name.lower())
            if key == "names":
                if not (isinstance(value, list) and value and all(isinstance(one, str) for one in value)):
                    raise ValueError('names is a list of the columns, such as ["user_id", "event_time", "modality"]')
                options[key] = value
            elif isinstance(value, list | dict):
                raise ValueError(f"{name} takes a single value")
            else:
                is_flag = str(value).lower() in ("true", "false") and key != "nullvalue"
                options[key] = str(value).lower() if is_flag else str(value)
        if options.get("sep") == "":
            raise ValueError("sep is empty")
        _check_encoding(options)
        return options

    @property
    def source(self) -> str | None:
        """What to call it in a message."""
        return self.table or self.path

    def advice(self, with_settings: str, without: str = "") -> str:
        """The way out that its settings give, where {section} is their section's name, if it has any."""
        return with_settings.replace("{section}", self.section) if self.section else without


def _check_encoding(options: dict[str, Any]) -> None:
    encoding = options.get("encoding", "UTF-8")
    try:
        line_break = codecs.encode("\n", encoding)
    except (LookupError, TypeError):
        raise ValueError(f'{encoding} is not an encoding such as "GBK" or "windows-1252"') from None
    if line_break != b"\n" and options.get("multiline") != "true":
        raise ValueError(f"Spark reads {encoding} only with multiLine = true")


class JoinedSettings(TableSettings):
    """A table that is joined to the log."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path and self.table:
            raise ValueError("set only one of path and table")
        return self


class ItemColumns(Roles):
    item_id: Names = "item_id"
    modality: Names = "modality"


class ItemSettings(JoinedSettings):
    section = "items"

    columns: ItemColumns = ItemColumns()
    unknown: str | None = None


class UserColumns(Roles):
    user_id: Names = "user_id"


class UserSettings(JoinedSettings):
    section = "users"

    columns: UserColumns = UserColumns()
