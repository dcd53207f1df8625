"""Judges every day of a log whose rows differ from those that the live version was made from."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from itertools import takewhile
from zoneinfo import ZoneInfo

import numpy as np

from pipeline.artefacts.manifests import HOURS, Exposures, Sequences, Volume
from pipeline.checks.day import FEWEST_CLICKS, FEWEST_USUAL_DAYS, Anomaly, DayJudge, DaySoFar, by_hour_of
from pipeline.checks.findings import Findings, limit_note
from pipeline.config.checks import CheckSettings
from pipeline.cutoff import DAY, end_of_day, spell_days

_USUAL_DAYS = 14
_MUCH_CHANGED = 1.5  # times
_EMPTY = Volume.of({})


@dataclass(frozen=True)
class LogDays:
    """A log's days, as a round saw them."""

    volumes: Mapping[date, Volume]
    fingerprints: Mapping[str, str]
    cutoff: datetime  # in the feed's zone

    @classmethod
    def of(cls, artefact: Sequences | Exposures, zone: ZoneInfo) -> "LogDays":
        fingerprints = {str(day): fingerprint for day, fingerprint in artefact.fingerprints.items()}
        return cls(artefact.volumes, fingerprints, artefact.cutoff.astimezone(zone))

    @property
    def last_whole_day(self) -> date:
        return self.cutoff.date() - DAY

    @property
    def whole_days(self) -> dict[date, Volume]:
        return {day: volume for day, volume in self.volumes.items() if day <= self.last_whole_day}

    def through(self, last: date) -> "LogDays":
        """The same log without the days after `last`."""
        zone = self.cutoff.tzinfo
        assert zone
        volumes = {day: volume for day, volume in self.volumes.items() if day <= last}
        return replace(self, volumes=volumes, cutoff=min(self.cutoff, end_of_day(last, zone).astimezone(zone)))

    def so_far(self, day: date) -> DaySoFar:
        hours: float = HOURS if day <= self.last_whole_day else 0
        if day == self.cutoff.date():
            hours = self.cutoff.hour + self.cutoff.minute / 60 + self.cutoff.second / 3600
        return DaySoFar(day, self.volumes.get(day, _EMPTY), hours)

    def has_same_day(self, other: "LogDays", day: date) -> bool:
        """Whether both have that day whole, with the same rows."""
        is_whole = day <= min(self.last_whole_day, other.last_whole_day)
        if not (self.so_far(day).volume.total or other.so_far(day).volume.total):
            return is_whole
        return is_whole and self.fingerprints.get(str(day)) == other.fingerprints.get(str(day))


@dataclass(frozen=True)
class LogJudge:
    tokens: Collection[str]
    limits: CheckSettings
    noun: str = "clicks"

    def findings(self, new: LogDays, live: LogDays, excused: Collection[date] = ()) -> Findings:
        """Judge each changed day. It is usual for the next only once it has passed, so damage never vouches."""
        expired = _expired_days(new, live)
        excused = {*excused, *expired}
        unchanged = {day: volume for day, volume in new.volumes.items() if new.has_same_day(live, day)}
        passed = {day: volume for day, volume in (live.whole_days | unchanged).items() if day not in excused}
        findings = Findings()
        unjudged: dict[str, list[date]] = defaultdict(list)
        for day in sorted(new.volumes.keys() - unchanged.keys() - excused):
            today, before = new.so_far(day), live.so_far(day)
            judge = DayJudge(_nearest(passed, day), self.tokens, self.limits, self.noun)
            anomalies = self._new_anomalies(judge, today, before)
            if not anomalies and (reason := judge.why_not_judged(today)):
                unjudged[reason].append(day)
            faults = [f"{anomaly.text} {limit_note(self.limits, anomaly.limit)}" for anomaly in anomalies]
            findings.include(Findings(faults, spoiled_after=_spoiled_after(anomalies, today, live)))
            findings.warnings += judge.silence(today)
            if today.is_whole and not anomalies:
                passed[day] = today.volume
        if expired:
            findings.warnings.append(
                f"The oldest {self.noun} have left the log ({spell_days(expired)}), which the checks take for expiry. "
                f"If it is, lower {self.noun}.lookback_days."
            )
        for reason, days in unjudged.items():
            findings.warnings.append(f"The checks cannot judge the {self.noun} of {spell_days(days)}: {reason}.")
        return findings

    def _new_anomalies(self, judge: DayJudge, today: DaySoFar, before: DaySoFar) -> list[Anomaly]:
        """The day's anomalies, less those that went live already, unless they have grown much worse."""
        if len(judge.usual) < FEWEST_USUAL_DAYS:
            return self._resized(today, before)
        known = judge.anomalies(before) if before.hours else []
        found = [anomaly for anomaly in judge.anomalies(today) if not any(_covers(one, anomaly) for one in known)]
        may_be_corrected = any(anomaly.token is None for anomaly in known)
        return found if found or may_be_corrected else self._resized(today, before)

    def _resized(self, today: DaySoFar, before: DaySoFar) -> list[Anomaly]:
        """Judge the day's total against the one that the live version has for it."""
        found, had = today.volume.total, before.volume.total
        has_shrunk = found < self.limits.min_volume * had
        has_grown = before.is_whole and found > self.limits.max_volume * had
        if had < FEWEST_CLICKS or not (has_shrunk or has_grown):
            return []
        text = f"{today} has {found:,} {self.noun}, {found / had:.2f} times the {had:,} that the live version has"
        return [Anomaly(text, "min_volume" if has_shrunk else "max_volume", found / had)]


def _expired_days(new: LogDays, live: LogDays) -> list[date]:
    """The days that a long log has lost at its old end, about as fast as it has gained new ones."""
    had = sorted(day for day, volume in live.whole_days.items() if volume.total and day in new.volumes)
    gone = list(takewhile(lambda day: not new.volumes[day].total, had))
    kept = had[len(gone) :]
    if len(kept) < _USUAL_DAYS or len(gone) > (new.last_whole_day - live.last_whole_day).days + 1:
        return []
    is_partly_gone = not new.has_same_day(live, kept[0]) and new.volumes[kept[0]].total < live.volumes[kept[0]].total
    return [*gone, kept[0]] if is_partly_gone else gone


def _nearest(passed: Mapping[date, Volume], day: date) -> dict[date, Volume]:
    others = [when for when, volume in passed.items() if volume.total >= FEWEST_CLICKS and when != day]
    others.sort(key=lambda when: (abs(when - day), when))
    return {when: passed[when] for when in others[:_USUAL_DAYS]}


def _covers(known: Anomaly, anomaly: Anomaly) -> bool:
    if known.limit != anomaly.limit or known.token != anomaly.token:
        return False
    if known.ratio > 1:
        return 1 < anomaly.ratio <= known.ratio * _MUCH_CHANGED
    return known.ratio / _MUCH_CHANGED <= anomaly.ratio < 1


def _spoiled_after(anomalies: list[Anomaly], today: DaySoFar, live: LogDays) -> datetime | None:
    """When the misleading rows begin, if the live version has some: they were too few to be judged then."""
    worst = max(anomalies, key=lambda anomaly: anomaly.surprise, default=None)
    if worst is None or worst.first_hour is None:
        return None
    before = live.so_far(today.day)
    if not any(before.volume.by_hour[worst.first_hour :]):
        return None
    in_both = (before.elapsed == 1) & (np.arange(HOURS) >= worst.first_hour)

    def figures(volume: Volume) -> np.ndarray:
        total, own = (by_hour_of(volume, token)[in_both].sum() for token in (None, worst.token))
        return np.array([own, total - own]) / max(total, 1) if worst.token else np.array([total])

    smaller, larger = np.sort([figures(before.volume), figures(today.volume)], axis=0)
    was_rewritten_since = (larger > smaller * _MUCH_CHANGED).any()
    return None if was_rewritten_since else datetime.combine(today.day, time(worst.first_hour), live.cutoff.tzinfo)
