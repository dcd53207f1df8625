"""The [clicks] section."""

from datetime import timedelta
from typing import Literal, Self

from pydantic import Field, model_validator

from pipeline.section import Duration, Section

REQUIRED_COLUMNS = ("user_id", "event_time", "modality")
MOST_DAILY_CLICKS = 20_000  # of one user: one every four seconds, all day long
LONGEST_USER_ID = 512  # bytes


def plain_name(name: str) -> str:
    """Names match whatever their letter case and padding, and with spaces or hyphens for underscores."""
    return name.strip().lower().replace(" ", "_").replace("-", "_")


class Columns(Section):
    """The log's name for each column."""

    user_id: str = "user_id"
    event_time: str = "event_time"
    modality: str = "modality"
    item_id: str = "item_id"
    duration: str = "duration"

    def required(self) -> dict[str, str]:
        """An optional column that the config names must be there, or a typo would silently drop it."""
        wanted = {*REQUIRED_COLUMNS, *self.model_fields_set}
        return {role: name for role, name in self.model_dump().items() if role in wanted and name}


class ClickSettings(Section):
    path: str | None = None
    table: str | None = None
    query: str | None = None
    views: dict[str, str] = {}
    columns: Columns = Columns()
    format: Literal["parquet", "csv", "json"] | None = None
    partition_column: str = Field("dt", pattern=r"^\w+$")
    time_format: str | None = None
    ignore_modalities: list[str] = []
    lookback_days: int = Field(90, ge=1, le=3660)
    max_bad_share: float = Field(0.01, ge=0, le=1)
    ready_marker: str | None = None
    delay: Duration = timedelta(minutes=5)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.views and not (self.query and self.path):
            raise ValueError("views are files under clicks.path for clicks.query to read: set both")
        if sum(map(bool, (self.path and not self.views, self.table, self.query))) > 1:
            raise ValueError("set only one of path, table and query")
        return self

    @property
    def source(self) -> str | None:
        """What to call the log in a message."""
        return "clicks.query" if self.query else self.table or self.path
