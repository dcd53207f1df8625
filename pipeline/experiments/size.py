"""How large and how long an experiment must be, from how the feed's own users vary."""

import math

from pipeline.cutoff import DAY, Cutoff
from pipeline.errors import InputError
from pipeline.experiments.caps import part_below_caps
from pipeline.experiments.criteria import OBJECTIVE, alpha_of, metrics_of, values_of
from pipeline.experiments.figures import missing
from pipeline.experiments.noise import Noise
from pipeline.experiments.power import LENGTHS, POWER, Sizing
from pipeline.experiments.reading import FEWEST_USERS
from pipeline.experiments.sums import sum_by_day
from pipeline.experiments.totals import PRE_DAYS
from pipeline.experiments.user_days import Logs
from pipeline.experiments.verdicts import spoken
from pipeline.feed import Feed
from pipeline.records import Json
from pipeline.workdir.experiments import Criteria

_FEWEST_DAYS = 3
_IF_NONE_WILL_DO = 28  # days
_CONSTANT = 1e-12  # a relative variance that is only rounding error


def size(feed: Feed, cutoff: Cutoff, criteria: Criteria, percent: float, arms: int, days: int | None = None) -> Json:
    """What it takes to see a lift of that `percent`: in so many `days`, or else as soon as the feed allows."""
    sizing, lift = _measure(feed, cutoff, criteria, arms), percent / 100

    def option(days: int) -> Json:
        share, smallest = sizing.share_for(lift, days), sizing.smallest_lift(days, sizing.best_share)
        return {
            "days": days,
            "users": sizing.users_for(lift, days),
            "percent": share and round(100 * share, 2),
            "smallest_lift": smallest if math.isfinite(smallest) else None,
        }

    chosen = option(days or sizing.days_for(lift) or _IF_NONE_WILL_DO)
    figures = {"metric": criteria.metric, "lift": lift, "power": POWER, "feed_users": sizing.users, **chosen}
    warnings = []
    if sizing.noise.days < 2 * chosen["days"]:
        warnings.append(
            f"This is from {sizing.noise.days} days of the log, so it is rough for a test of {chosen['days']}."
        )
    options = list(map(option, sorted({*LENGTHS, chosen["days"]})))
    return figures | {"sentence": _sentence(figures), "warnings": warnings, "options": options}


def table(figures: Json) -> list[dict[str, str]]:
    return [
        {
            "days": str(option["days"]),
            "users in each arm": f"{option['users']:,}",
            "percent": f"{option['percent']:g}" if option["percent"] else "too many",
            "smallest lift with all users": f"{option['smallest_lift']:.2%}" if option["smallest_lift"] else "none",
        }
        for option in figures["options"]
    ]


def _measure(feed: Feed, cutoff: Cutoff, criteria: Criteria, arms: int) -> Sizing:
    metric, with_visits = criteria.metric, bool(feed.settings.impressions.source)
    logs = Logs(feed, cutoff.window(2 * PRE_DAYS), with_visits=with_visits)
    # The last days are what the pre-period would be, if the experiment started now.
    period_of = {day: int(cutoff.day - day < PRE_DAYS * DAY) for day in logs.days}
    summed = [name for name in metrics_of(criteria.objective, with_visits=with_visits) if name != OBJECTIVE]
    with logs.user_days("size", period_of, in_context=False) as users:
        daily = sum_by_day(users, len(logs.days), summed)
    noise = Noise(daily, metric, criteria.objective)
    recent_users = int(daily["users_who_click"][-PRE_DAYS:].sum())
    pre_days = sum(map(logs.has_clicks, logs.days[-PRE_DAYS:]))

    cannot = f"Cannot size a test of {spoken(metric)}"
    if not values_of(metric, daily, criteria.objective).any():
        raise InputError(f"{cannot}. {missing(metric)} Choose another --metric.")
    if noise.days < _FEWEST_DAYS:
        raise InputError(f"{cannot}: it takes {_FEWEST_DAYS} days of log up to {cutoff.day}, and has {noise.days}.")
    if recent_users < 2 * FEWEST_USERS:
        raise InputError(
            f"{cannot}: too few users. {recent_users} clicked in the {PRE_DAYS} days up to {cutoff.day}, "
            f"and it takes {2 * FEWEST_USERS}."
        )
    below_caps = part_below_caps(users.caps, criteria)
    if noise.variance(1, pre_days) < _CONSTANT or not below_caps:
        raise InputError(f"{cannot}: it is constant, and so has no variance to go by. Choose another --metric.")
    return Sizing(noise, recent_users, pre_days, below_caps, alpha_of(metric, criteria, arms), arms)


def _sentence(figures: Json) -> str:
    needs = (
        f"To see a lift of {100 * figures['lift']:g}% in {spoken(figures['metric'])} in {POWER:.0%} of tests, "
        f"an arm needs {figures['users']:,} users for {figures['days']} days"
    )
    of_feed = f"the {figures['feed_users']:,} who clicked in the last {PRE_DAYS} days"
    if figures["percent"]:
        return f"{needs}. That is {figures['percent']:g}% of {of_feed}, with the rest as the control."
    return f"{needs}, and the control at least as many. Together that is over {of_feed}: aim at a larger lift."
