"""A bundle's trend on a given day. It comes after the scores, so that they stay valid while it moves."""

from collections.abc import Mapping
from datetime import date

from pipeline.artefacts.manifests import Volume
from pipeline.config import Settings
from pipeline.models.bundle import Bundle
from pipeline.models.trend import DailyClicks


def clicks_by_token(volumes: Mapping[date, Volume]) -> dict[date, dict[str, int]]:
    return {day: volume.by_token for day, volume in volumes.items()}


def trend_after(
    last_day: date, volumes: Mapping[date, Volume], bundle: Bundle, head: str, settings: Settings
) -> dict[str, float]:
    """Each token's factor, from the days up to `last_day`. Empty where the trend is off."""
    if (trend := bundle.facts.trend_for(head)) is None:
        return {}
    daily_clicks = DailyClicks(clicks_by_token(volumes), bundle.tokens, settings.policy(bundle.tokens).fold)
    factors = daily_clicks.factors(trend, last_day, bundle.statistical.population)
    # Rounded, since they are part of a name, and hosts may differ in a power's last digit.
    return dict(zip(bundle.tokens, factors.round(4).tolist(), strict=True))
