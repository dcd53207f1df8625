"""The [lab] section."""

from datetime import timedelta
from typing import Literal

from pydantic import Field

from pipeline.section import Duration, PathOrUri, Section


class LabTable(Section):
    files: str | None = None  # a glob under lab.path
    table: str | None = None  # or a catalog table
    where: str | None = None
    columns: dict[str, str] = {}  # for each role, a column's name or a Spark SQL expression

    @property
    def is_located(self) -> bool:
        return bool(self.files or self.table)


class LabSettings(Section):
    format: Literal["table", "mind"] = "table"
    path: PathOrUri | None = None
    impressions: LabTable = LabTable()
    items: LabTable = LabTable()
    profiles: LabTable = LabTable()
    half_life: Duration = Field(timedelta(hours=4), gt=timedelta(0))
    page_size: int | None = Field(None, ge=1, le=1000)
