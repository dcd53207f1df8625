"""An upgrade does not change what a running experiment compares."""

import json

import pytest

from pipeline.round.plan import resolve_plan


@pytest.mark.parametrize(("quota", "control"), [({}, "closest"), ({"rounding": "sampled"}, "sampled")])
def test_an_experiment_that_began_under_the_old_default_keeps_it_unless_the_config_says(bare_site, quota, control):
    arms = {"control": {}, "wide": {"quota": {"rounding": "sampled"}}}
    stored = json.dumps({"format": 1, "name": "trial", "arms": arms, "taken": {"wide": [[0, 5000]]}})
    (bare_site.folder / "var/served").mkdir(parents=True)
    (bare_site.folder / "var/served/experiment.json").write_text(stored)
    plan = resolve_plan(bare_site.configure(quota=quota).feed)
    assert [arm.settings.quota.rounding for arm in plan.arms] == [control, "sampled"]


def test_a_new_experiment_has_todays_default(bare_site):
    assert bare_site.configure(arms={"same": {}}).cli("experiment", "start", "trial", "same=50").code == 0
    assert [arm.settings.quota.rounding for arm in resolve_plan(bare_site.feed).arms] == ["sampled", "sampled"]
