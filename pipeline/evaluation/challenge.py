"""Trains a challenger and, where that is switched on, promotes it if it has earned it."""

from pipeline.cutoff import DAY, Cutoff
from pipeline.evaluation.evaluate import evaluate, has_seen
from pipeline.evaluation.results import BASELINE
from pipeline.feed import Feed
from pipeline.records import Json
from pipeline.scoring.bundles import current_bundle, promote
from pipeline.training.train import train


def challenge(feed: Feed, cutoff: Cutoff) -> Json:
    """The last training.test_days before `cutoff` are kept from the challenger, to judge it on."""
    last_trained = cutoff.day - DAY * feed.settings.training.test_days
    challenger = train(feed, Cutoff.after(last_trained, cutoff.zone))["id"]
    return judge(feed, challenger, cutoff)


def judge(feed: Feed, challenger_id: str, cutoff: Cutoff) -> Json:
    current, challenger = current_bundle(feed), feed.workdir.bundles.read(challenger_id)
    verdict: Json = {"challenger": challenger_id, "promoted": False, "log_loss": {}, "report": None}
    if current.id == challenger_id:
        return verdict | {"reason": "it is the current bundle already"}
    days = cutoff.window(feed.settings.training.test_days)
    unseen = [day for day in days if not any(has_seen(bundle, day, cutoff.zone) for bundle in (current, challenger))]
    if not unseen:
        return verdict | {"reason": f"the current bundle was trained on every day up to {cutoff.day}"}

    figures = evaluate(feed, unseen[0], unseen[-1], bundle_ids=[challenger_id], baseline=challenger)
    losses = {name: figures["predictors"][name]["log_loss"] for name in (challenger_id, "current", BASELINE)}
    verdict |= {"log_loss": losses, "report": figures["report"]}
    if better := [name for name, loss in losses.items() if not losses[challenger_id] <= loss]:
        return verdict | {"reason": f"its log loss is worse than that of: {', '.join(better)}"}
    if not feed.settings.training.auto_promote:
        return verdict | {"reason": "it is no worse, but training.auto_promote is off"}
    if experiment := feed.workdir.ledger.experiment().name:
        return verdict | {"reason": f"it is no worse, but the experiment {experiment} is running"}
    if feed.workdir.bundles.current_id() != current.id:
        return verdict | {"reason": "another bundle was promoted meanwhile"}
    promote(feed, challenger_id)
    return verdict | {
        "promoted": True,
        "reason": "it is no worse than the current bundle and the statistical predictor",
    }
