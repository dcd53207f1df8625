"""How often the checks of the log refuse a healthy day or refresh, and how often they catch a damaged one.

python -m benchmarks.false_alarms simulated [USERS] [DAYS] [SEEDS]
python -m benchmarks.false_alarms CONFIG LAST_DAY

The log is surveyed once, in Spark. Then each day is replayed as a refresh on every hour and a round at midnight. A
refused refresh does not go live, and a refused day is let through by hand, as it would be. Each day is also tried
with every kind of damage, in a refresh at noon and in the round.
"""

import json
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.artefacts.manifests import HOURS, Volume
from pipeline.bench.sandbox import sandbox
from pipeline.checks.log import LogDays, LogJudge
from pipeline.checks.sinking import SUNK, monthly_ratios
from pipeline.config import Settings
from pipeline.cutoff import DAY, Cutoff, yesterday
from pipeline.feed import Feed
from pipeline.records import Json
from pipeline.sequences.window import survey_log
from pipeline.simulation.clicks import simulate

Hourly = dict[str, list[int]]

_BY_WEEKDAY = [1, 0.95, 0.95, 0.9, 0.85, 0.6, 0.55]
_SWINGING, _LEAST_SHARE, _MOST_SHARE = "post", 0.005, 0.09
_REPEATED = 0.3


def _by_size(hourly: Hourly) -> list[str]:
    return sorted(hourly, key=lambda token: -sum(hourly[token]))


_DAMAGES: dict[str, Callable[[Hourly], Hourly]] = {
    "relabelled": lambda hourly: {_by_size(hourly)[1]: np.sum(list(hourly.values()), axis=0).tolist()},
    "lost": lambda hourly: {token: clicks for token, clicks in hourly.items() if token != _by_size(hourly)[1]},
    "multiplied": lambda hourly: {token: [6 * one for one in clicks] for token, clicks in hourly.items()},
}


def simulated(users: int = 2000, days: int = 56, seeds: int = 3) -> Json:
    """With a weekly and a daily rhythm, a token that swings from day to day, and repeated rows."""
    counts = Counter[str]()
    for seed in range(seeds):
        with sandbox(Settings()) as (feed, folder):
            zone, rng = feed.settings.timezone, np.random.default_rng(seed)
            cutoff = Cutoff.after(yesterday(zone) - seed * DAY, zone)
            for day, clicks in simulate(users, cutoff.window(days), zone, seed):
                (folder / f"clicks/dt={day}").mkdir(parents=True)
                pq.write_table(_unsteady(clicks, day, rng), folder / f"clicks/dt={day}/part.parquet")
            counts += replay(_volumes(feed, cutoff), feed.settings)
    return _rates(counts)


def real(config: Path, last: date) -> Json:
    with tempfile.TemporaryDirectory() as workdir:
        feed = Feed(Feed.open(config).settings.model_copy(update={"workdir": workdir}))
        return _rates(replay(_volumes(feed, Cutoff.after(last, feed.settings.timezone)), feed.settings))


def replay(volumes: Mapping[date, Volume], settings: Settings) -> Counter[str]:
    judge, excused = LogJudge(settings.tokens, settings.checks), settings.checks.exceptions
    first, *days = (day for day in volumes if day >= min(day for day in volumes if volumes[day].total))

    def seen_at(day: date, hour: int, hourly: Hourly) -> LogDays:
        so_far = Volume.of({token: clicks[:hour] + [0] * (HOURS - hour) for token, clicks in hourly.items()})
        seen = {when: volume for when, volume in volumes.items() if when < day} | {day: so_far}
        cutoff = datetime.combine(day + hour // HOURS * DAY, time(hour % HOURS), settings.timezone)
        return LogDays(seen, {str(when): str(volume.total) for when, volume in seen.items()}, cutoff)

    counts, live = Counter[str](), seen_at(first, HOURS, volumes[first].hourly)
    for day in days:
        hourly = volumes[day].hourly
        can_be_judged = hourly and day - first >= 3 * DAY and day not in excused
        for name, damage in _DAMAGES.items() if can_be_judged else ():
            for hour in (12, HOURS):
                counts[f"{name} at {hour}:00"] += 1
                counts[f"{name} at {hour}:00, refused"] += bool(
                    judge.findings(seen_at(day, hour, damage(hourly)), live, excused).faults
                )
        for hour in range(1, HOURS + 1):
            new, kind = seen_at(day, hour, hourly), "days" if hour == HOURS else "refreshes"
            faults = judge.findings(new, live, excused).faults
            counts.update({kind: 1, f"{kind}, refused": bool(faults)})
            live = live if faults and hour < HOURS else new
        for fault in faults:
            print(fault, file=sys.stderr)
        counts["days, sinking"] += min(monthly_ratios(live.whole_days, excused).values(), default=1) < SUNK
    return counts


def _unsteady(clicks: pa.Table, day: date, rng: np.random.Generator) -> pa.Table:
    user = np.unique(clicks["user_id"].to_numpy(), return_inverse=True)[1]
    clicks = clicks.filter(rng.random(user.max() + 1)[user] < _BY_WEEKDAY[day.weekday()])
    swings, share = clicks["modality"].to_numpy() == _SWINGING, rng.uniform(_LEAST_SHARE, _MOST_SHARE)
    kept = share / (1 - share) * (~swings).sum() / swings.sum()
    clicks = clicks.filter(~swings | (rng.random(len(clicks)) < kept))
    repeats = rng.integers(len(clicks), size=round(len(clicks) * _REPEATED / (1 - _REPEATED)))
    return pa.concat_tables([clicks, clicks.take(repeats)])


def _volumes(feed: Feed, cutoff: Cutoff) -> dict[date, Volume]:
    survey = survey_log(feed, cutoff)
    return {when: day.volume(survey.log.tokens) for when, day in survey.days.items()}


def _rates(counts: Counter[str]) -> Json:
    kinds = [kind for kind in counts if "," not in kind]
    refused = {kind: f"{counts[f'{kind}, refused']} of {counts[kind]}" for kind in kinds}
    return {"refused": refused, "days with a warning of slow damage": counts["days, sinking"]}


if __name__ == "__main__":
    log, *rest = sys.argv[1:]
    figures = simulated(*map(int, rest)) if log == "simulated" else real(Path(log), date.fromisoformat(rest[0]))
    print(json.dumps(figures, indent=2))
