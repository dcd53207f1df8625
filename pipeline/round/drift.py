"""Decides which checks a round must pass before it replaces the live one."""

import logging
from datetime import date, datetime

from pipeline.config import Settings
from pipeline.cutoff import Cutoff
from pipeline.errors import Refused
from pipeline.publishing.control import Pointer, mean_shares
from pipeline.round import checks
from pipeline.workdir import Artefact, Workdir

_log = logging.getLogger(__name__)

_SHRUNK = 0.9  # a day that the live round accepted is judged again if it falls below this much of what it had


def refuse_drift(settings: Settings, new: Pointer, live: Pointer | None, *, allow_drift: bool) -> list[str]:
    """Returns the findings that were let through."""
    workdir, limits = Workdir(settings.workdir), settings.checks
    snapshot = workdir.lineage(new["version"]).get("sequences")
    live_snapshot = workdir.lineage(live["version"]).get("sequences") if live else None
    findings: list[str] = []
    if snapshot:
        for day in _days_to_check(settings, snapshot, live, live_snapshot):
            findings += checks.volume_drift(snapshot["volumes"], day, limits)
    if live and date.fromisoformat(new["day"]) not in limits.exceptions:
        click_growth = snapshot["rows"] / live_snapshot["rows"] if snapshot and live_snapshot else 1
        findings += checks.user_drift(new["users"], live["users"], click_growth, limits)
        findings += checks.share_drift(mean_shares(new), mean_shares(live), limits)
    if findings and live and not allow_drift:
        way_out = "Mend the input and rerun. If the change is real, pass --allow-drift or add to [checks.exceptions]."
        raise Refused("\n".join([f"Refused {new['version']}; {live['version']} stays live.", *findings, way_out]))
    for finding in findings:
        _log.warning("Warning: %s", finding)
    return findings


def _days_to_check(
    settings: Settings, snapshot: Artefact, live: Pointer | None, accepted: Artefact | None
) -> list[str]:
    """The complete days that the live round had not seen, or with nothing live the last one."""

    def last_whole_day(cutoff: str) -> str:
        return str(Cutoff(datetime.fromisoformat(cutoff), settings.timezone).last_whole_day)

    def clicks(source: Artefact | None, day: str) -> int:
        return sum(source["volumes"][day]["by_hour"]) if source and day in source["volumes"] else 0

    last = last_whole_day(snapshot["cutoff"])
    days = [day for day in snapshot["volumes"] if day <= last]
    if live is None:
        days = days[-1:]
    else:
        seen = last_whole_day(live["cutoff"])
        days = [
            day
            for day in days
            if day > seen or (day == seen and clicks(snapshot, day) < _SHRUNK * clicks(accepted, day))
        ]
    # A round's own day gets this far with no clicks only by --allow-empty-day.
    excused = {*map(str, settings.checks.exceptions), *([] if clicks(snapshot, snapshot["day"]) else [snapshot["day"]])}
    return [day for day in days if day not in excused]
