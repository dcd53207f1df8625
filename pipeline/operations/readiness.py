"""What a scheduler's sensors wait for."""

from datetime import UTC, date, datetime, timedelta

from pyarrow import fs

from pipeline.config import Settings
from pipeline.config.clicks import ClickSettings
from pipeline.cutoff import end_of_day
from pipeline.files import locate
from pipeline.workdir import Workdir


def clicks_are_ready(settings: Settings, day: date) -> bool:
    """Whether the day's clicks have landed, and its impressions if the feed has any."""
    waited = datetime.now(UTC) - end_of_day(day, settings.timezone)
    return all(_is_ready(log, day, waited) for log in settings.logs)


def _is_ready(log: ClickSettings, day: date, waited: timedelta) -> bool:
    """Whether a log has the day, by its marker where one is configured, and otherwise by the clock."""
    if log.ready_marker is None:
        return waited >= log.delay
    marker = log.ready_marker.replace("{day}", str(day)).replace("{day_nodash}", f"{day:%Y%m%d}")
    files, path = locate(marker)
    return waited.total_seconds() >= 0 and files.get_file_info(path).type != fs.FileType.NotFound


def round_is_live(settings: Settings, day: date) -> bool:
    """Whether the live version has all of the day's clicks."""
    return Workdir(settings.workdir).ledger.has_clicks_until(end_of_day(day, settings.timezone))
