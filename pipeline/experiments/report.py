"""An experiment's figures as tables and as an HTML page."""

from collections.abc import Iterator

from pipeline.experiments.breakdown import NEW, RETURNING
from pipeline.experiments.criteria import OBJECTIVE
from pipeline.experiments.plots import each_day, so_far
from pipeline.experiments.verdicts import interval_text, spoken
from pipeline.records import Json
from pipeline.reporting.page import REHEARSAL, Chapter, render

_SO_FAR = (
    "The lift from the start up to each day. These intervals hold on all days at once, so you may read them daily and "
    "stop at a verdict. A guard is broken when its interval lies wholly below the dashed line."
)
_MEANS = (
    "Over all users, new ones too. Means are for a user and a day, except the shares of users, which are for a period. "
    "They divide by the users that an even split would give, so a share can pass 1. Only the metric that decides and "
    "the guards have a say in the verdict."
)
_SEGMENTS = (
    "Among many segments one will stand out by chance, so take these as ideas for the next test. New users had no "
    "click in the pre-period. A context's row counts the clicks made there, by all users: an arm can change where its "
    "users go, so a gain in one may only have moved from another."
)


def heading(figures: Json) -> str:
    return f"Experiment {figures['experiment']} on {figures['feed']}{' (rehearsal)' if figures['rehearsal'] else ''}"


def verdict_sentences(figures: Json) -> list[str]:
    return [verdict["sentence"] for verdict in figures["verdicts"].values()]


def table(figures: Json) -> list[dict[str, str]]:
    return [
        {"arm": arm, "metric": spoken(metric), "role": _role(metric, figures["criteria"])}
        | _lift_cells(found, "mean")
        | {"variance reduction": _number(found["variance_reduction"], "z.0%")}
        for arm, metrics in figures["arms"].items()
        for metric, found in metrics.items()
    ]


def segment_table(figures: Json) -> list[dict[str, str]]:
    deciding = figures["criteria"]["metric"]
    return [
        {"exploratory segment": segment, "arm": arm, "metric": spoken(metric)} | _lift_cells(lifts[metric], "mean")
        for segment, by_arm in _segments(figures)
        for arm, lifts in by_arm.items()
        for metric in (deciding if deciding in lifts else "clicks", "users_who_click")
        if metric in lifts
    ]


def setup_table(figures: Json) -> list[dict[str, str]]:
    return [
        {
            "arm": arm,
            "users": " then ".join(f"{percent:g}%" for percent in setup["percents"]),
            "bundle": ", ".join(setup["bundles"]) or "-",
            "model": _settings(setup["model"] or {}) or "-",
            "quota": _settings(setup["quota"]) if setup["quota"] else "none: the mixing service's own logic",
        }
        for arm, setup in figures["setup"].items()
    ]


def cap_summaries(figures: Json) -> list[str]:
    def summary(metric: str, capped: Json) -> str:
        taken = ", ".join(f"{part:.1%} from {arm}" for arm, part in capped["taken"].items())
        limit = f"A user's day counts for up to about {capped['cap']:,.0f} {metric}."
        return f"{limit} That cut {capped['user_days']:,} such days, and took {taken}."

    return [summary(metric, capped) for metric, capped in figures["outliers"].items() if capped["cap"]]


def split_summary(figures: Json) -> str:
    split = figures["sample_ratio"]
    if split["ok"]:
        return f"The split is as planned (p = {split['p_value']:.2g})."
    return f"The split is broken (p = {split['p_value']:.2g}), so distrust the lifts. Look for users lost from an arm."


def html_report(figures: Json) -> str:
    periods = [
        {"on the days": ", ".join(period["days"]), **{arm: f"{users:,}" for arm, users in period["users"].items()}}
        for period in figures["periods"]
    ]
    slots = [
        {"arm": arm, "slot": slot} | _lift_cells(found, "clicks")
        for arm, by_slot in figures["by_slot"].items()
        for slot, found in by_slot.items()
    ]
    novelty = "The lift in that day's own clicks. One that fades was novelty."
    parts = [
        Chapter("The interval, day by day", _SO_FAR, figure=so_far(figures)),
        Chapter("Lift over the control", _MEANS + _objective(figures["criteria"]), table(figures)),
        Chapter("Outliers", " ".join(cap_summaries(figures))),
        Chapter("The arms", "The first is the control.", setup_table(figures)),
        Chapter("Segments (exploratory)", _SEGMENTS, segment_table(figures)),
        Chapter("Each day alone (exploratory)", novelty, figure=each_day(figures)),
        Chapter("By slot (exploratory)", "Clicks of a user on a day.", slots),
        Chapter("Returning users in each period", split_summary(figures), periods),
    ]
    lead = f"{figures['users']:,} users clicked in the test or in its pre-period, {' to '.join(figures['pre_period'])}."
    lead = REHEARSAL + lead if figures["rehearsal"] else lead
    return render(heading(figures), lead, parts, verdicts=verdict_sentences(figures), warnings=figures["warnings"])


def _role(metric: str, criteria: Json) -> str:
    roles = ["decides"] if metric == criteria["metric"] else []
    if metric in criteria["guards"]:
        roles.append(f"guard at {-criteria['guards'][metric]:zg}%")
    return ", ".join(roles) or "-"


def _objective(criteria: Json) -> str:
    worth = " The objective is {clicks:g} for each click and {minutes:g} for each minute."
    return worth.format(**criteria["objective"]) if OBJECTIVE in (criteria["metric"], *criteria["guards"]) else ""


def _segments(figures: Json) -> Iterator[tuple[str, Json]]:
    for name, segment in figures["segments"].items():
        if name in (NEW, RETURNING):
            yield f"{name} users", segment
        else:
            yield from ((f"{name} = {value}", by_arm) for value, by_arm in segment.items())


def _lift_cells(lift: Json, what: str) -> dict[str, str]:
    means = {f"{side}'s {what}": _number(lift[side], ".4f") for side in ("control", "arm")}
    return means | {"lift [interval]": lift["reason"] or interval_text(lift)}


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _settings(values: Json, within: str = "") -> str:
    spelled = (
        _settings(value, f"{within}{key}.") if isinstance(value, dict) else f"{within}{key} = {value}"
        for key, value in values.items()
    )
    return ", ".join(filter(None, spelled))
