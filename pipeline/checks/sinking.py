"""Finds slow damage, which passes every check from one day to the next."""

from collections.abc import Collection, Iterator, Mapping
from datetime import date, timedelta

from pipeline.artefacts.manifests import Volume
from pipeline.checks.day import FEWEST_CLICKS

FOUR_WEEKS = timedelta(weeks=4)
SUNK = 0.7  # examples/alerts.yml has it too

_DAYS_IN_A_ROW = 5
SHORTEST_WINDOW = _DAYS_IN_A_ROW + 7  # in days, that has a week-old match for each of them


def monthly_ratios(whole_days: Mapping[date, Volume], excused: Collection[date]) -> dict[str, float]:
    """The clicks and each token's share, over what they were four weeks earlier, or as many as the log has.

    Each of the last days is set against the same weekday. A share swings freely, so its highest ratio counts. The
    clicks are steadier, and their second highest counts, so that one busy day hides nothing.
    """
    days = {day: volume for day, volume in whole_days.items() if volume.total and day not in excused}
    recent = sorted(days)[-_DAYS_IN_A_ROW:]
    if not recent or not (weeks := min(recent[0] - min(days), FOUR_WEEKS).days // 7):
        return {}
    pairs = [(days[day], days[then]) for day in recent if (then := day - timedelta(weeks=weeks)) in days]
    if len(pairs) < 2 or min(before.total for _, before in pairs) < FEWEST_CLICKS:
        return {}
    ratios = {"clicks": sorted(now.total / before.total for now, before in pairs)[-2]}
    for token in sorted(pairs[0][1].by_token):
        if min(before.by_token.get(token, 0) for _, before in pairs) >= FEWEST_CLICKS:
            ratios[f"share of {token}"] = max(_share(now, token) / _share(before, token) for now, before in pairs)
    return {figure: round(ratio, 4) for figure, ratio in ratios.items()}


def sunk(ratios: Mapping[str, float]) -> Iterator[str]:
    for figure, ratio in ratios.items():
        if ratio < SUNK:
            yield f"Slow damage? The {figure} sank to {ratio:.2f} times the level of up to four weeks ago."


def _share(volume: Volume, token: str) -> float:
    return volume.by_token.get(token, 0) / volume.total
