"""The [clicks] and [impressions] sections."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from pipeline.config.tables import Names, Roles, TableSettings
from pipeline.section import Duration, PathOrUri

REQUIRED_COLUMNS = ("user_id", "event_time", "modality")
MOST_DAILY_CLICKS = 20_000  # of one user: one every four seconds, all day long
LONGEST_USER_ID = 512  # bytes
LONGEST_DURATION = 86_400  # seconds. More comes from a timer that was never stopped
UNITS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

# Both Python and Java read these patterns.
DECIMAL_ID = r"^(-?[0-9]+)\.0+$"  # how a float column prints a whole number
ROUNDED_ID = r"^[0-9]([.,][0-9]+[Ee]\+?|[Ee]\+)[0-9]+$"
DECIMAL_ZEROS = (".0", ".00")  # the usual endings of such an id

BLANKS = ("", "null", "none", "na", "n/a", "nat", "-")  # what exports write for a missing number
NULLS = (r"\N", r"\\N")  # from Hive, MySQL and PostgreSQL, and from exports that escape their backslashes


def normalise_name(name: str) -> str:
    """The spelling by which names are compared: in lower case, unpadded, with underscores for spaces and hyphens."""
    return name.strip().lower().replace(" ", "_").replace("-", "_")


class Columns(Roles):
    user_id: Names = "user_id"
    event_time: Names = "event_time"
    modality: Names = "modality"
    item_id: Names = "item_id"
    duration: Names = "duration"

    def is_named(self, role: str) -> bool:
        return role in self.model_fields_set and any(self.by_role()[role])

    def required(self, *, with_items: bool = False) -> list[str]:
        """The roles that the log must have. They include any that the config names, or a typo would drop it unseen."""
        always = ("user_id", "event_time", "item_id") if with_items else REQUIRED_COLUMNS
        return list(dict.fromkeys([*always, *filter(self.is_named, self.by_role())]))


class ClickSettings(TableSettings):
    section = "clicks"  # which is also the word for the rows

    query: str | None = None
    views: dict[str, str] = {}
    columns: Columns = Columns()
    partition_column: str = Field("dt", pattern=r"^\w+$")
    time_format: str | None = None
    timezone: ZoneInfo | None = None
    duration_unit: Literal["s", "ms", "us", "ns"] = "s"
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
        return ["" if user in NULLS else self.read_id(user) for user in self.ignore_users]

    @property
    def source(self) -> str | None:
        return f"{self.section}.query" if self.query else super().source


class ImpressionSettings(ClickSettings):
    """A row is one item shown, clicked or not."""

    section = "impressions"
