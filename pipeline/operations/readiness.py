"""What a scheduler's sensors wait for."""

from datetime import UTC, date, datetime

from pyarrow import fs

from pipeline.config import Settings
from pipeline.cutoff import end_of_day
from pipeline.files import locate
from pipeline.workdir import Workdir


def clicks_are_ready(settings: Settings, day: date) -> bool:
    """By the day's marker where one is configured, and otherwise by the clock."""
    waited = datetime.now(UTC) - end_of_day(day, settings.timezone)
    if settings.clicks.ready_marker is None:
        return waited >= settings.clicks.delay
    marker = settings.clicks.ready_marker.replace("{day}", str(day)).replace("{day_nodash}", f"{day:%Y%m%d}")
    files, path = locate(marker)
    return waited.total_seconds() >= 0 and files.get_file_info(path).type != fs.FileType.NotFound


def round_is_live(settings: Settings, day: date) -> bool:
    """Whether the live version has all of the day's clicks."""
    return Workdir(settings.workdir).ledger.has_clicks_until(end_of_day(day, settings.timezone))
