"""Judges one day of a log, whole or so far, against the same hours of usual days."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby

import numpy as np

from pipeline.artefacts.manifests import HOURS, Volume
from pipeline.checks import chance
from pipeline.checks.chance import BEYOND_CHANCE, from_each_hour, ratio, surprise
from pipeline.config.checks import CheckSettings

FEWEST_CLICKS = 30  # fewer than this can be missing by chance
FEWEST_USUAL_DAYS = 3

_COMMON_SHARE = 0.02
_FAR_FROM_USUAL = 3.5  # in log odds, or 33 times. A token that swings from 0.5% to 9% moves by 3
_MOST_ACCIDENTS = 2  # among the usual days. More are the token's way
_SILENT = 0.1  # of an hour's usual clicks
_LARGE_EXCESS = 0.5  # of a usual day. A few busy hours with less than that are news, not damage


@dataclass(frozen=True)
class DaySoFar:
    day: date
    volume: Volume
    hours: float = HOURS  # on the clock, up to the cutoff

    @property
    def is_whole(self) -> bool:
        return self.hours == HOURS

    @property
    def elapsed(self) -> np.ndarray:
        """(hours,) how much of each lies before the cutoff."""
        return np.clip(self.hours - np.arange(HOURS), 0, 1)

    def __str__(self) -> str:
        minutes = int(self.hours * 60)
        return str(self.day) if self.is_whole else f"{self.day} up to {minutes // 60:02}:{minutes % 60:02}"


@dataclass(frozen=True)
class Anomaly:
    text: str  # without the limit
    limit: str  # the setting that it broke
    ratio: float  # to the usual
    token: str | None = None
    first_hour: int | None = None  # of the rows that mislead. None if rows are only missing
    surprise: float = 0  # in standard deviations


def by_hour_of(volume: Volume, token: str | None = None) -> np.ndarray:
    """(hours,) clicks, on any token if it is None. An old day has no detail, and gets the same mix in every hour."""
    by_hour = np.array(volume.by_hour, float)
    if token is None:
        return by_hour
    if volume.hourly:
        return np.array(volume.hourly.get(token, np.zeros(HOURS)), float)
    return by_hour * volume.by_token.get(token, 0) / max(volume.total, 1)


@dataclass(frozen=True)
class DayJudge:
    usual: Mapping[date, Volume]  # whole days that had clicks, the nearest first
    tokens: Collection[str]
    limits: CheckSettings
    noun: str = "clicks"

    def anomalies(self, today: DaySoFar) -> list[Anomaly]:
        found = self._odd_totals(today)
        for token in sorted(self.tokens):
            found += replace(self, usual=self._usual_for(today, token)).odd_share(today, token)
        return sorted(found, key=lambda anomaly: -anomaly.surprise)

    def why_not_judged(self, today: DaySoFar) -> str | None:
        if len(self.usual) < FEWEST_USUAL_DAYS:
            return f"fewer than {FEWEST_USUAL_DAYS} other days have {FEWEST_CLICKS}"
        if self._usual_total(self._by_hour() * today.elapsed) < FEWEST_CLICKS:
            return f"those hours usually have fewer than {FEWEST_CLICKS}"
        return None

    def silence(self, today: DaySoFar) -> Iterator[str]:
        """Warn if a day that is not over has lacked much since some hour, which may only be late."""
        if len(self.usual) < FEWEST_USUAL_DAYS:
            return
        usual = self._by_hour()
        arrived = self._arrived(today, usual)
        missing = self._usual_total(usual * (today.elapsed - arrived))
        if missing >= FEWEST_CLICKS and missing > self.limits.max_silent_share * self._usual_total(usual):
            yield (
                f"{today.day} has next to no {self.noun} since {np.count_nonzero(arrived):02}:00. They may be late, "
                "so the checks cannot judge those hours until the day is over."
            )

    def _odd_totals(self, today: DaySoFar) -> list[Anomaly]:
        """Judge the total, also against the same weekday, which can excuse a quiet day or show a multiplied one."""
        usual = self._by_hour()
        burst = chance.burst_size(usual, np.ones_like(usual))

        def against(days: np.ndarray) -> list[Anomaly]:
            return [*self._too_many(today, days, burst), *self._too_few(today, days, burst), *self._gaps(today, days)]

        found = against(usual)
        same_weekday = usual[[when.weekday() == today.day.weekday() for when in self.usual]]
        if not len(same_weekday):
            return found
        for_the_weekday = {anomaly.limit: anomaly for anomaly in against(same_weekday)}
        found = [anomaly for anomaly in found if anomaly.limit in for_the_weekday]
        if not found and len(same_weekday) > 1 and "max_volume" in for_the_weekday:
            return [for_the_weekday["max_volume"]]
        return found

    def _too_many(self, today: DaySoFar, usual: np.ndarray, burst: float) -> Iterator[Anomaly]:
        by_hour = by_hour_of(today.volume)
        usual_so_far = usual * today.elapsed
        found = from_each_hour(by_hour)
        typical = np.median(from_each_hour(usual_so_far), axis=0).clip(min=1)
        expected = typical.clip(min=FEWEST_CLICKS)
        surprises = surprise(found, expected, burst)
        is_sure = surprises > BEYOND_CHANCE
        is_sure[0] |= today.is_whole
        is_sure[1:] &= (found - expected)[1:] > _LARGE_EXCESS * self._usual_total(usual)
        if len(starts := np.flatnonzero(is_sure & (found > self.limits.max_volume * expected))):
            start = starts[0]
            times = found[start] / typical[start]
            first_hour = chance.first_affected_hour(by_hour, usual_so_far.mean(axis=0), burst, 1)
            text = f"{self._has(today, start, found)}, {times:.2f} times the usual {typical[start]:,.0f}"
            yield Anomaly(text, "max_volume", times, first_hour=first_hour, surprise=surprises[start])

    def _too_few(self, today: DaySoFar, usual: np.ndarray, burst: float) -> Iterator[Anomaly]:
        found = today.volume.total
        expected = self._usual_total(usual * self._arrived(today, usual))
        is_much = expected - found > self.limits.max_silent_share * self._usual_total(usual)
        is_sure = today.is_whole or (is_much and surprise(np.array(found), np.array(expected), burst) < -BEYOND_CHANCE)
        if is_sure and expected >= FEWEST_CLICKS and found < self.limits.min_volume * expected:
            text = f"{today} has {found:,} {self.noun}, {found / expected:.2f} times the usual {expected:,.0f}"
            yield Anomaly(text, "min_volume", found / expected)

    def _gaps(self, today: DaySoFar, usual: np.ndarray) -> Iterator[Anomaly]:
        if not today.volume.total:
            return
        typical = np.median(usual, axis=0)
        expected = typical * self._arrived(today, usual)
        silent = by_hour_of(today.volume) <= _SILENT * expected
        for is_silent, run in groupby(range(HOURS), lambda hour: silent[hour]):
            hours = list(run)
            missed = expected[hours].sum()
            if is_silent and missed >= FEWEST_CLICKS and missed > self.limits.max_silent_share * typical.sum():
                part = missed / typical.sum()
                text = (
                    f"{today.day} is silent from {hours[0]:02}:00 to {hours[-1] + 1:02}:00, hours that usually hold "
                    f"{part:.2f} of a day's {self.noun}"
                )
                yield Anomaly(text, "max_silent_share", 1 - part)

    def _usual_for(self, today: DaySoFar, token: str) -> Mapping[date, Volume]:
        """The usual days for a token: with hourly detail if possible, and without accidents, which excuse the next."""
        usual = self.usual
        detailed = {when: volume for when, volume in usual.items() if volume.hourly}
        if today.volume.hourly and len(detailed) >= FEWEST_USUAL_DAYS:
            usual = detailed
        counts = np.array([(volume.by_token.get(token, 0), volume.total) for volume in usual.values()])
        odds = chance.log_odds(*counts.T)
        far = [when for when, gap in zip(usual, abs(odds - np.median(odds)), strict=True) if gap > _FAR_FROM_USUAL]
        may_last = next(iter(usual)) in far or any(when.weekday() == today.day.weekday() for when in far)
        if may_last or len(far) > min(_MOST_ACCIDENTS, len(usual) - FEWEST_USUAL_DAYS):
            return usual
        return {when: volume for when, volume in usual.items() if when not in far}

    def odd_share(self, today: DaySoFar, token: str) -> Iterator[Anomaly]:
        """Judge a token's share from each hour to the cutoff, so that a good morning cannot hide a bad afternoon."""
        by_hour, all_by_hour = by_hour_of(today.volume, token), by_hour_of(today.volume)
        usual, all_usual = self._by_hour(token), self._by_hour()
        burst = chance.burst_size(usual, all_usual)
        found, total = from_each_hour(by_hour), from_each_hour(all_by_hour)
        usual_found, usual_total = from_each_hour(usual * today.elapsed), from_each_hour(all_usual * today.elapsed)
        share = ratio(found, total)
        usual_share = np.median(ratio(usual_found, usual_total), axis=0)
        odds, usual_odds = chance.log_odds(found, total), chance.log_odds(usual_found, usual_total)
        surprises = surprise(found, usual_share * total, burst)

        limit = self.limits.min_token_volume
        has_sunk = (usual_share >= _COMMON_SHARE) & (share < limit * usual_share)
        has_surged = np.exp(np.median(usual_odds, axis=0) - odds) < limit
        has_surged &= share - usual_share > self.limits.max_share_change
        is_odd = (has_sunk | has_surged) & (np.abs(surprises) > BEYOND_CHANCE) & chance.is_outlying(odds, usual_odds)
        is_odd &= np.median(usual_total, axis=0) >= FEWEST_CLICKS
        if not all(volume.hourly for volume in (today.volume, *self.usual.values())):
            is_odd[1:] = False
        if not is_odd.any():
            return
        start = int(np.argmax(np.abs(surprises) * is_odd))
        expected = all_by_hour * ratio(usual.sum(axis=0), all_usual.sum(axis=0))
        first_hour = chance.first_affected_hour(by_hour, expected, burst, 1 if has_surged[start] else -1)
        text = (
            f"{self._has(today, start, found)} on {token}, {share[start]:.1%} of all, "
            f"where {usual_share[start]:.1%} is usual"
        )
        if has_surged[start]:
            text += f", so its odds rose over {1 / limit:g} times"
        times = share[start] / max(usual_share[start], 1e-9)
        yield Anomaly(text, "min_token_volume", times, token, first_hour, abs(surprises[start]))

    def _arrived(self, today: DaySoFar, usual: np.ndarray) -> np.ndarray:
        """(hours,) how much of each has arrived. The files of silent hours before a refresh's cutoff may yet come."""
        if today.is_whole:
            return today.elapsed
        has_clicks = by_hour_of(today.volume) > _SILENT * np.median(usual, axis=0) * today.elapsed
        return today.elapsed * (from_each_hour(has_clicks) > 0)

    def _by_hour(self, token: str | None = None) -> np.ndarray:
        """(days, hours) clicks of the usual days."""
        return np.array([by_hour_of(volume, token) for volume in self.usual.values()])

    @staticmethod
    def _usual_total(by_hour: np.ndarray) -> float:
        return float(np.median(by_hour.sum(axis=1)))

    def _has(self, today: DaySoFar, start: int, found: np.ndarray) -> str:
        since = f", from {start:02}:00 on," if start else ""
        return f"{today}{since} has {found[start]:,.0f} {self.noun}"
