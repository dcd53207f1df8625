"""The [clicks] and [impressions] sections."""

import re
from datetime import timedelta
from typing import Annotated, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from pipeline.section import Duration, PathOrUri, Section

REQUIRED_COLUMNS = ("user_id", "event_time", "modality")
MOST_DAILY_CLICKS = 20_000  # of one user: one every four seconds, all day long
LONGEST_USER_ID = 512  # bytes

# Both Python and Java read these patterns.
DECIMAL_ID = r"^(-?[0-9]+)\.0+$"  # how a float column prints a whole number
ROUNDED_ID = r"^[0-9]([.,][0-9]+[Ee]\+?|[Ee]\+)[0-9]+$"
DECIMAL_ZEROS = (".0", ".00")  # the usual endings of such an id

BLANKS = ("", "null", "none", "na", "n/a", "nat", "-")  # what exports write for a missing number


def normalise_name(name: str) -> str:
    """The spelling by which names are compared: in lower case, unpadded, with underscores for spaces and hyphens."""
    return name.strip().lower().replace(" ", "_").replace("-", "_")


class Columns(Section):
    """The log's name for each column: a name, a dotted path, or a list of which the first that a row has counts."""

    user_id: str | list[str] = "user_id"
    event_time: str | list[str] = "event_time"
    modality: str | list[str] = "modality"
    item_id: str | list[str] = "item_id"
    duration: str | list[str] = "duration"

    def by_role(self) -> dict[str, list[str]]:
        return {role: [names] if isinstance(names, str) else names for role, names in self.model_dump().items()}

    def required(self) -> list[str]:
        """The roles that the log must have. They include any that the config names, or a typo would drop it unseen."""
        named = [role for role, names in self.by_role().items() if role in self.model_fields_set and any(names)]
        return list(dict.fromkeys([*REQUIRED_COLUMNS, *named]))


class ClickSettings(Section):
    section: ClassVar[str] = "clicks"  # for messages, in which it is also the word for the rows

    path: PathOrUri | None = None
    table: str | None = None
    query: str | None = None
    views: dict[str, str] = {}
    where: str | None = None
    columns: Columns = Columns()
    format: Literal["parquet", "csv", "json"] | None = None
    partition_column: str = Field("dt", pattern=r"^\w+$")
    time_format: str | None = None
    timezone: ZoneInfo | None = None
    duration_unit: Literal["s", "ms"] = "s"
    integer_ids: bool = False
    ignore_users: list[Annotated[str, Field(coerce_numbers_to_str=True)]] = []
    ignore_modalities: list[str] = []
    lookback_days: int = Field(90, ge=1, le=3660)
    max_bad_share: float = Field(0.01, ge=0, le=1)
    ready_marker: PathOrUri | None = None
    delay: Duration = timedelta(minutes=5)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.views and not (self.query and self.path):
            raise ValueError(f"views are files under {self.section}.path for {self.section}.query to read: set both")
        if sum(map(bool, (self.path and not self.views, self.table, self.query))) > 1:
            raise ValueError("set only one of path, table and query")
        return self

    def read_id(self, text: str) -> str:
        """An id that someone typed, as it would be read from the log."""
        return re.sub(DECIMAL_ID, r"\1", text) if self.integer_ids else text

    @property
    def ignored_users(self) -> list[str]:
        return ["" if user == r"\N" else self.read_id(user) for user in self.ignore_users]

    @property
    def source(self) -> str | None:
        """What to call the log in a message."""
        return f"{self.section}.query" if self.query else self.table or self.path


class ImpressionSettings(ClickSettings):
    """A row is one item shown, clicked or not."""

    section = "impressions"
