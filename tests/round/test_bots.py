"""Bots that stay under the limit for robots, and so are scored like anybody."""

import numpy as np
import pytest

from tests.support.site import march


def test_bots_that_are_5_percent_of_the_users_do_not_meet_a_target_for_the_others(site):
    people = {f"u{user}": ["video"] * (3 + user % 10) + ["post"] for user in range(95)}
    bots = {f"bot{bot}": ["post"] * 200 for bot in range(5)}
    site.add_clicks(1, "log", [(user, 10, token) for user, tokens in (people | bots).items() for token in tokens])
    site.configure(model={"kind": "statistical"}, quota={"targets": {"post": {"min": 0.4}}}).add_model()
    quotas = site.rows(site.build(march(1)))
    posts = [quotas[user]["shares"][3] / 10_000 for user in people]
    assert np.average(posts, weights=list(map(len, people.values()))) == pytest.approx(0.4, abs=0.03)
