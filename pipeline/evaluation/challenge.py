"""Trains a challenger and, where that is switched on, promotes it or the statistical predictor if it has won."""

import logging

from pipeline.cutoff import DAY, Cutoff
from pipeline.evaluation.evaluate import evaluate, has_seen
from pipeline.evaluation.metrics import format_difference
from pipeline.evaluation.promotion import choose_winner, is_clearly_worse
from pipeline.evaluation.results import BASELINE, CURRENT
from pipeline.feed import Feed
from pipeline.quota.similarity import FEWEST_USERS
from pipeline.records import Json
from pipeline.scoring.bundles import add_bundle, contexts_of, current_bundle, promote
from pipeline.training.train import train

_log = logging.getLogger(__name__)


def train_challenger(feed: Feed, cutoff: Cutoff) -> str:
    """Train a bundle without the last training.test_days before `cutoff`, on which it is then judged."""
    last_trained = cutoff.day - DAY * feed.settings.training.test_days
    return train(feed, Cutoff.after(last_trained, cutoff.zone))["id"]


def judge(feed: Feed, challenger_id: str, cutoff: Cutoff) -> Json:
    current, challenger = current_bundle(feed), feed.workdir.bundles.read(challenger_id)
    outcome: Json = {
        "challenger": challenger_id,
        "promoted": False,
        "current": current.id,
        "log_loss": {},
        "differences": {},
        "lost_to_statistical": None,
        "report": None,
    }
    days = cutoff.window(feed.settings.training.test_days)
    unseen = [day for day in days if not any(has_seen(bundle, day, cutoff.zone) for bundle in (current, challenger))]
    if not unseen:
        return outcome | {"reason": f"the current bundle was trained on every day up to {cutoff.day}"}

    figures = evaluate(feed, unseen[0], unseen[-1], bundle_ids=[challenger_id], baseline=challenger)
    predictors = figures["predictors"]
    losses = {name: predictors[name]["log_loss"] for name in (challenger_id, CURRENT, BASELINE)}
    outcome |= {"log_loss": losses, "report": figures["report"]}
    if figures["users"] < FEWEST_USERS:
        return outcome | {"reason": f"too few users to judge on: {figures['users']} of {FEWEST_USERS}"}

    differences = {
        "challenger_vs_current": predictors[challenger_id][f"versus_{CURRENT}"]["log_loss"],
        "challenger_vs_statistical": predictors[challenger_id][f"versus_{BASELINE}"]["log_loss"],
        "current_vs_statistical": predictors[CURRENT][f"versus_{BASELINE}"]["log_loss"],
    }
    current_loses = is_clearly_worse(differences["current_vs_statistical"])
    outcome |= {"differences": differences, "lost_to_statistical": current_loses}
    if current_loses:
        by = format_difference(differences["current_vs_statistical"])
        _log.warning("Warning: the current bundle %s loses to the statistical predictor: log loss %s.", current.id, by)
    old, new = ({context.name for context in contexts_of(bundle.facts)} for bundle in (current, challenger))
    winner, reason = choose_winner(**differences, adds_context=bool(new - old))
    if winner == "current":
        return outcome | {"reason": "it is the current bundle already" if current.id == challenger_id else reason}

    successor = challenger_id if winner == "challenger" else add_bundle(feed, challenger.baseline())["id"]
    if obstacle := _obstacle(feed, current.id):
        return outcome | {"reason": f"{reason}, but {obstacle}. By hand: feedquota models promote {successor}"}
    promote(feed, successor)
    reason += f", so {successor} takes its place"
    return outcome | {"promoted": successor == challenger_id, "current": successor, "reason": reason}


def _obstacle(feed: Feed, judged_id: str) -> str | None:
    """Why the bundle that was judged may not be replaced now."""
    if not feed.settings.training.auto_promote:
        return "training.auto_promote is off"
    if experiment := feed.workdir.ledger.experiment().name:
        return f"the experiment {experiment} is running"
    if feed.workdir.bundles.current_id() != judged_id:
        return "another bundle was promoted meanwhile"
    return None
