from dataclasses import replace

import pytest

from pipeline.evaluation.challenge import judge
from pipeline.evaluation.promotion import choose_winner
from pipeline.scoring.bundles import add_bundle
from pipeline.split import NO_EXPERIMENT
from tests.support.site import march, random_bundle


def paired(difference, margin):
    return {"difference": difference, "low": difference - margin, "high": difference + margin}


@pytest.mark.parametrize(
    ("challenger", "current", "winner"),
    [
        pytest.param(0.0001, 0.002, "challenger", id="it beats the current bundle and ties with the baseline"),
        pytest.param(-0.01, -0.005, "challenger", id="it beats both"),
        pytest.param(-0.006, -0.005, "current", id="it is ahead by luck alone"),
        pytest.param(-0.005, -0.01, "current", id="it is behind"),
        pytest.param(0.002, 0.001, "current", id="only it loses to the baseline"),
        pytest.param(0.001, 0.002, "challenger", id="only the current bundle loses to the baseline"),
        pytest.param(0, 0.001, "challenger", id="nothing is clear but the current bundle is last"),
        pytest.param(0.005, 0.01, "statistical", id="both lose to the baseline"),
    ],
)
def test_the_winner_follows_from_the_intervals(challenger, current, winner):
    """The figures are log losses above the baseline's."""
    differences = (paired(one, 0.0016) for one in (challenger - current, challenger, current))
    assert choose_winner(*differences)[0] == winner


def test_a_difference_too_small_to_move_a_quota_is_a_tie_however_sure():
    assert choose_winner(paired(-0.0002, 0), paired(0, 0), paired(0.0002, 0))[0] == "current"


@pytest.mark.parametrize(("behind_by", "winner"), [(0, "challenger"), (0.001, "challenger"), (0.005, "current")])
def test_a_new_context_decides_a_tie(behind_by, winner):
    differences = (paired(one, 0.0016) for one in (behind_by, behind_by - 0.01, -0.01))
    assert choose_winner(*differences, adds_context=True)[0] == winner


def with_facts(site, bundle, **changes):
    return add_bundle(site.feed, replace(bundle, facts=replace(bundle.facts, **changes)))["id"]


def test_a_challenger_that_is_a_hair_behind_the_baseline_replaces_a_bundle_that_loses_to_it(site):
    site.configure(training={"test_days": 2}).simulate(days=4, users=400)
    plain = random_bundle(site.settings.tokens)

    def leaning(toward_videos):
        """The statistical answer, moved toward a slot that it overrates already."""
        bias = plain.weights["day_out.bias"] * 0
        bias[site.settings.tokens.index("video")] = toward_videos
        weights = {"day_out.weight": plain.weights["day_out.weight"] * 0, "day_out.bias": bias}
        return add_bundle(site.feed, replace(plain, weights=plain.weights | weights))["id"]

    current, challenger = leaning(1), leaning(0.002)

    def verdict():
        return judge(site.feed, challenger, site.cutoff(march(4)))

    assert f"auto_promote is off. By hand: feedquota models promote {challenger}" in verdict()["reason"]
    site.configure(training={"auto_promote": True})
    site.workdir.ledger.set_experiment(NO_EXPERIMENT.model_copy(update={"name": "launch"}))
    assert "the experiment launch is running" in verdict()["reason"]
    assert site.workdir.bundles.current_id() == current

    site.workdir.ledger.set_experiment(NO_EXPERIMENT)
    found = verdict()
    assert found["log_loss"]["statistical"] < found["log_loss"][challenger] < found["log_loss"]["current"]
    assert found["promoted"]
    assert site.workdir.bundles.current_id() == challenger


def test_the_baseline_replaces_a_bundle_that_loses_to_it_when_the_challenger_does_too(site, caplog):
    site.configure(training={"test_days": 2, "auto_promote": True})
    untrained = site.simulate(days=4, users=400).add_model()
    twin = with_facts(site, site.workdir.bundles.read(untrained), others={"note": "twin"})
    verdict = judge(site.feed, twin, site.cutoff(march(4)))
    assert site.workdir.bundles.current().facts.kind == "statistical"
    assert verdict["lost_to_statistical"]
    assert not verdict["promoted"]
    assert f"the current bundle {untrained} loses to the statistical predictor" in caplog.text
    assert site.cli("run", "--day", march(4), "--json").json["bundle"] == verdict["current"]


def test_days_that_the_current_bundle_has_seen_judge_nothing(bare_site):
    site, plain = bare_site, random_bundle(bare_site.settings.tokens)
    with_facts(site, plain, trained_through=str(march(7)))
    assert "every day" in judge(site.feed, site.add_model(), site.cutoff(march(7)))["reason"]
