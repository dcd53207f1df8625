"""Compares a round with what came before it. Each check yields a sentence for every figure that broke its limit."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from statistics import median
from typing import Any

from pipeline.config.checks import CheckSettings

Volume = Mapping[str, Any]  # a day's clicks: by_hour, a list of 24, and by_token

_RECENT_DAYS = 14
_FEWEST_RECENT_DAYS = 3
_FEWEST_CLICKS = 30  # fewer than this can be missing by chance
_COMMON_SHARE = 0.02
_SILENT = 0.1  # of an hour's usual clicks


def volume_drift(volumes: Mapping[str, Volume], day: str, limits: CheckSettings) -> Iterator[str]:
    """A day's clicks against the median of the days before it: in total, by token and by hour."""
    recent = [volume for when, volume in sorted(volumes.items()) if when < day and _total(volume)][-_RECENT_DAYS:]
    if len(recent) < _FEWEST_RECENT_DAYS or (usual := median(map(_total, recent))) < _FEWEST_CLICKS:
        return
    volume, total = volumes[day], _total(volumes[day])
    if not limits.min_volume <= total / usual <= limits.max_volume:
        limit = "min_volume" if total < usual else "max_volume"
        yield f"{day} has {total:,} clicks, {total / usual:.2f} times the usual {usual:,.0f} {_limit(limits, limit)}"
    if total:
        yield from _missing_tokens(day, volume, recent, limits)
        yield from _silent_hours(day, volume, recent, limits)


def _missing_tokens(day: str, volume: Volume, recent: list[Volume], limits: CheckSettings) -> Iterator[str]:
    for token in sorted({token for earlier in recent for token in earlier["by_token"]}):
        usual_share = median(earlier["by_token"].get(token, 0) / _total(earlier) for earlier in recent)
        found, expected = volume["by_token"].get(token, 0), usual_share * _total(volume)
        if usual_share >= _COMMON_SHARE and expected >= _FEWEST_CLICKS and found < limits.min_token_volume * expected:
            yield (
                f"{day} has {found:,} clicks on {token}, {found / expected:.2f} times its usual share of "
                f"{usual_share:.1%} {_limit(limits, 'min_token_volume')}"
            )


def _silent_hours(day: str, volume: Volume, recent: list[Volume], limits: CheckSettings) -> Iterator[str]:
    usual = [median(earlier["by_hour"][hour] for earlier in recent) for hour in range(24)]
    for silent, run in groupby(range(24), lambda hour: volume["by_hour"][hour] <= _SILENT * usual[hour]):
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


def share_drift(shares: Mapping[str, int], live: Mapping[str, int], limits: CheckSettings) -> Iterator[str]:
    """Among the slots that both have, so that adding a slot is no drift by itself."""
    common = [slot for slot in shares if slot in live]
    for slot in common:
        new, old = (mix[slot] / max(sum(mix[other] for other in common), 1) for mix in (shares, live))
        if abs(new - old) > limits.max_share_change:
            yield f"The mean share of {slot} moves from {old:.3f} to {new:.3f} {_limit(limits, 'max_share_change')}"


def _total(volume: Volume) -> int:
    return sum(volume["by_hour"])


def _limit(limits: CheckSettings, name: str) -> str:
    return f"(checks.{name} is {getattr(limits, name)})."
