"""The checks that a round must pass before it replaces the live one.

Each check yields a sentence for every figure that broke its limit, and `_findings` lists them all.
"""

import logging
from collections.abc import Iterator, Mapping
from datetime import date
from itertools import groupby
from statistics import median

from pipeline.config import Settings
from pipeline.config.checks import CheckSettings
from pipeline.cutoff import Cutoff
from pipeline.errors import Refused
from pipeline.feed import Feed
from pipeline.operations.status import as_it_is_now
from pipeline.workdir.artefacts import Artefacts
from pipeline.workdir.manifests import Quotas, Sequences, Volume
from pipeline.workdir.pointer import Pointer, mean_shares, served_shares

_log = logging.getLogger(__name__)

_RECENT_DAYS = 14
_FEWEST_RECENT_DAYS = 3
_FEWEST_CLICKS = 30  # fewer than this can be missing by chance
_COMMON_SHARE = 0.02
_SILENT = 0.1  # of an hour's usual clicks
_SHRUNK = 0.9  # a day that the live round accepted is judged again if it falls below this much of what it had


def refuse_drift(feed: Feed, new: Quotas, live: Pointer | None, *, allow_drift: bool) -> list[str]:
    """Returns the findings that were let through. With nothing live, any quotas are better than none."""
    findings = list(_findings(feed, new, live))
    if findings and live and not allow_drift:
        way_out = (
            "Mend the input or the config, and rerun. "
            "If the change is real, pass --allow-drift or add the day to [checks.exceptions]."
        )
        raise Refused(f"Refused {new.name}; {live.version} stays live.", *findings, way_out)
    for finding in findings:
        _log.warning("Warning: %s", finding)
    return findings


def _findings(feed: Feed, new: Quotas, live: Pointer | None) -> Iterator[str]:
    artefacts, limits = feed.workdir.artefacts, feed.settings.checks
    snapshot = artefacts.snapshot_behind(new)
    live_snapshot = artefacts.lineage(live.version).sequences if live else None
    if snapshot:
        for day in _days_to_check(feed.settings, snapshot, live, live_snapshot):
            yield from volume_drift(snapshot.volumes, day, limits)
    if live and new.day not in limits.exceptions:
        click_growth = snapshot.rows / live_snapshot.rows if snapshot and live_snapshot else 1
        live = as_it_is_now(feed.workdir, live)
        yield from user_drift(new.users, live.users, click_growth, limits)
        yield from share_drift(mean_shares(new.slots, new.arms), mean_shares(live.slots, live.arms), limits)
        # A trend is bounded in the mean shares, but on a small page rounding can turn its nudge into a whole place.
        if not _only_the_trend_is_new(artefacts, new, artefacts.peek(Quotas, live.version)):
            served = served_shares(new.slots, new.arms), served_shares(live.slots, live.arms)
            yield from share_drift(*served, limits, "served share")


def _only_the_trend_is_new(artefacts: Artefacts, new: Quotas, live: Quotas | None) -> bool:
    """And the clicks, but neither the bundles, the policies nor the split."""

    def setup(quotas: Quotas) -> list[object]:
        return [quotas.modalities, *((arm.bundle, arm.points, quotas.policies[arm.name].quota) for arm in quotas.arms)]

    def trends(quotas: Quotas) -> list[dict[str, float]]:
        inputs = (artefacts.inputs_of(quotas, arm.name) for arm in quotas.arms)
        return [lineage.scores.trend for lineage in inputs if lineage.scores and lineage.scores.trend]

    return live is not None and setup(new) == setup(live) and trends(new) != trends(live)


def _days_to_check(
    settings: Settings, snapshot: Sequences, live: Pointer | None, accepted: Sequences | None
) -> list[date]:
    """The whole days that the live round had not seen, or with nothing live the last one."""
    last = Cutoff(snapshot.cutoff, settings.timezone).last_whole_day
    days = [day for day in snapshot.volumes if day <= last]
    if live is None:
        days = days[-1:]
    else:
        seen = Cutoff(live.cutoff, settings.timezone).last_whole_day
        has_shrunk = _clicks(snapshot, seen) < _SHRUNK * _clicks(accepted, seen)
        days = [day for day in days if day > seen or (day == seen and has_shrunk)]
    excused = set(settings.checks.exceptions)
    if not _clicks(snapshot, snapshot.day):  # a round's own day gets this far empty only by --allow-empty-day
        excused.add(snapshot.day)
    return [day for day in days if day not in excused]


def _clicks(snapshot: Sequences | None, day: date) -> int:
    return snapshot.volumes[day].total if snapshot and day in snapshot.volumes else 0


def volume_drift(volumes: Mapping[date, Volume], day: date, limits: CheckSettings) -> Iterator[str]:
    """A day's clicks against the median of the days before it: in total, by token and by hour."""
    recent = [volume for when, volume in sorted(volumes.items()) if when < day and volume.total][-_RECENT_DAYS:]
    if len(recent) < _FEWEST_RECENT_DAYS:
        return
    usual = median(volume.total for volume in recent)
    if usual < _FEWEST_CLICKS:
        return
    volume, total = volumes[day], volumes[day].total
    if not limits.min_volume <= total / usual <= limits.max_volume:
        limit = "min_volume" if total < usual else "max_volume"
        yield f"{day} has {total:,} clicks, {total / usual:.2f} times the usual {usual:,.0f} {_limit(limits, limit)}"
    if total:
        yield from _missing_tokens(day, volume, recent, limits)
        yield from _silent_hours(day, volume, recent, limits)


def _missing_tokens(day: date, volume: Volume, recent: list[Volume], limits: CheckSettings) -> Iterator[str]:
    for token in sorted({token for earlier in recent for token in earlier.by_token}):
        usual_share = median(earlier.by_token.get(token, 0) / earlier.total for earlier in recent)
        found, expected = volume.by_token.get(token, 0), usual_share * volume.total
        if usual_share >= _COMMON_SHARE and expected >= _FEWEST_CLICKS and found < limits.min_token_volume * expected:
            yield (
                f"{day} has {found:,} clicks on {token}, {found / expected:.2f} times its usual share of "
                f"{usual_share:.1%} {_limit(limits, 'min_token_volume')}"
            )


def _silent_hours(day: date, volume: Volume, recent: list[Volume], limits: CheckSettings) -> Iterator[str]:
    usual = [median(earlier.by_hour[hour] for earlier in recent) for hour in range(24)]
    for silent, run in groupby(range(24), lambda hour: volume.by_hour[hour] <= _SILENT * usual[hour]):
        hours = list(run)
        missed = sum(usual[hour] for hour in hours)
        if silent and missed >= _FEWEST_CLICKS and missed > limits.max_silent_share * sum(usual):
            yield (
                f"{day} is silent from {hours[0]:02}:00 to {hours[-1] + 1:02}:00, hours that usually hold "
                f"{missed / sum(usual):.2f} of a day's clicks {_limit(limits, 'max_silent_share')}"
            )


def user_drift(users: int, live_users: int, click_growth: float, limits: CheckSettings) -> Iterator[str]:
    """While a young log fills its window, users may grow as fast as its clicks do."""
    most = live_users * max(click_growth, 1) * (1 + limits.max_user_change)
    if not live_users * (1 - limits.max_user_change) <= users <= most:
        change = users / live_users - 1
        yield f"It has {users:,} users, {change:+.0%} on the live {live_users:,} {_limit(limits, 'max_user_change')}"


def share_drift(
    shares: Mapping[str, float], live: Mapping[str, float], limits: CheckSettings, what: str = "mean share"
) -> Iterator[str]:
    """Among the slots that both have, so that adding a slot is no drift by itself."""
    common = [slot for slot in shares if slot in live]
    new_total, old_total = (sum(mix[slot] for slot in common) or 1 for mix in (shares, live))
    for slot in common:
        new, old = shares[slot] / new_total, live[slot] / old_total
        if round(abs(new - old), 9) > limits.max_share_change:
            yield f"The {what} of {slot} moves from {old:.3f} to {new:.3f} {_limit(limits, 'max_share_change')}"


def _limit(limits: CheckSettings, name: str) -> str:
    return f"(checks.{name} is {getattr(limits, name)})."
