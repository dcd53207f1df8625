"""An arm's verdict, and the sentence that says it."""

from pipeline.experiments.noise import Noise
from pipeline.experiments.power import MOST_MORE_DAYS, more_days
from pipeline.experiments.reading import BETTER, CANNOT_TELL, FEWEST_DAYS, GUARD_BROKEN, Reading
from pipeline.records import Json


def verdict_of(arm: str, reading: Reading, lifts: Json, noise: Noise, pre_days: int, *, split_is_ok: bool) -> Json:
    """`lifts` has the arm's latest, by metric."""
    metric, guards = reading.criteria.metric, reading.criteria.guards
    verdict = str(reading.verdicts()[-1])
    broken = [name for name, by_day in reading.guards_broken().items() if by_day[-1]]
    more = None
    if verdict == GUARD_BROKEN:
        losses = (f"{_change(name, lifts)} is a loss of over {guards[name]:g}%" for name in broken)
        sentence = f"{arm} broke a guard: {', and '.join(losses)}"
    elif not split_is_ok:
        verdict, sentence = CANNOT_TELL, f"Cannot tell about {arm}, since the split is broken"
    elif reason := lifts[metric]["reason"]:
        sentence = f"Cannot tell about {arm} by {spoken(metric)} ({reason[0].lower()}{reason[1:-1]})"
    elif verdict == CANNOT_TELL:
        more = more_days(reading, noise, pre_days)
        sentence = f"Cannot tell yet about {arm}: {_change(metric, lifts)}, and {_outlook(reading, more)}"
    else:
        sentence = f"{arm} is {verdict} than the control: {_change(metric, lifts)}"
        sentence += _doubts(guards, lifts) if verdict == BETTER else ""
    return {"verdict": verdict, "sentence": f"{sentence}.", "broken_guards": broken, "more_days": more}


def spoken(metric: str) -> str:
    return metric.replace("_", " ")


def interval_text(lift: Json) -> str:
    return "{lift:+.2%} [{low:+.2%}, {high:+.2%}]".format(**lift)


def _change(metric: str, lifts: Json) -> str:
    return f"{spoken(metric)} {interval_text(lifts[metric])}"


def _outlook(reading: Reading, more: int | None) -> str:
    if not reading.comparison.precision[-1]:
        return "more days will not help while it or the control has no users"
    days = f"about {more} more day{'s' if more != 1 else ''}" if more else f"over {MOST_MORE_DAYS} more days"
    too_soon = "one day is too few, and " if reading.comparison.days[-1] < FEWEST_DAYS else ""
    return f"{too_soon}a change of that size would take {days} at this split"


def _doubts(guards: dict[str, float], lifts: Json) -> str:
    """The guards that are not broken, but not known to hold either."""
    doubtful = [
        f"{loss:g}% in {spoken(name)}"
        for name, loss in guards.items()
        if lifts[name]["reason"] or lifts[name]["low"] < -loss / 100
    ]
    if doubtful:
        return f", but a loss of over {' or '.join(doubtful)} is not ruled out"
    return ", and its guards hold" if guards else ""
