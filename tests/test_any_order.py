"""Whatever is done to a deployment, in any order, readers get one whole version that passed the checks.

THOROUGH=N runs N times as many sequences, each three times as long.
"""

import itertools
import re
from contextlib import closing
from unittest import mock

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from feedquota_client import QuotaReader
from pipeline.checks.gate import check
from pipeline.publishing.control import Control
from pipeline.publishing.copies import Copies
from pipeline.round import publish
from tests.support.faults import DAMAGES, THOROUGH, damage, files_of, places_naming, with_least_rights
from tests.support.site import Site, march
from tests.support.versions import user_ids

USERS = user_ids(40)
DAYS = st.sampled_from([3, 1, 2, 4])
# Each step, with what it is given. Hypothesis begins with the first of every choice, so that is a telling one.
STEPS = {
    "run": st.tuples(DAYS),
    "experiment": st.tuples(st.sampled_from(["start", "ramp", "stop"])),
    "apply": st.tuples(st.sampled_from([2, 3, 7])),
    "erase": st.tuples(st.sampled_from(USERS)),
    "rollback": st.tuples(),
    "empty_redis": st.tuples(st.booleans()),
    "backfill": st.tuples(DAYS, st.sampled_from([["--rebuild"], []])),
    "resume": st.tuples(),
    "kill_a_publisher": st.tuples(DAYS, st.sampled_from([True, False])),
    "damage_a_file": st.tuples(st.integers(0, 1000), st.sampled_from(DAMAGES)),
    "refresh": st.tuples(DAYS),
}


class Deployment:
    """The real thing, beside a model of what it should serve."""

    def __init__(self, folder, server):
        server.client.flushall()
        self.server, self.site = server, Site(folder, with_least_rights(server))
        self.site.configure(model={"kind": "statistical"}, checks={"max_user_change": 5}, arms={"same": {}})
        self.site.simulate(days=4, users=len(USERS)).add_model()
        self.passed = {}  # each version's counts, as they were when it first passed the checks
        self.erased, self.experiments = set(), itertools.count()
        self.held_at, self.may_be_empty, self.damaged = None, True, []

    def command(self, *arguments):
        def checking(feed, quotas, *arguments, **options):
            findings = check(feed, quotas, *arguments, **options)
            rows = self.site.rows(quotas)
            self.passed.setdefault(quotas.name, {user: row["counts"] for user, row in rows.items()})
            return findings

        with mock.patch.object(publish, "check", checking):
            result = self.site.cli(*arguments)
        assert result.code in (0, 2, 3, 130), result.err
        return result

    def expect(self, result, code=0):
        """Or else a message that names a damaged file, or the version that it belongs to."""
        names = [str(file) for file in self.damaged]
        names += [name for file in self.damaged for name in re.findall(r"/quotas/([^/]+)", str(file))]
        assert result.code == code or any(name in result.err for name in names), result.err

    def first_round(self):
        assert self.command("run", "--day", march(1)).code == 0

    def run(self, day):
        result = self.command("run", "--day", march(day), "--allow-drift")
        self.expect(result, 3 if self.held_at else 0)

    def refresh(self, day):
        self.command("refresh", "--cutoff", f"{march(day)}T18:00")

    def backfill(self, day, rebuild):
        self.command("backfill", "--from", march(day), "--to", march(day), *rebuild)

    def apply(self, floor):
        self.site.configure(quota={"floors": {"post": floor}})
        self.command("apply")

    def rollback(self):
        result = self.command("rollback", "--json")
        if result.code == 0:
            assert self.held_at in (None, result.json["version"])
            self.held_at = result.json["version"]

    def resume(self):
        result = self.command("resume")
        self.expect(result)
        if result.code == 0:
            self.held_at = None

    def experiment(self, change):
        arguments = {"start": [f"trial{next(self.experiments)}", "same=30"], "ramp": ["same=60"], "stop": []}
        self.command("experiment", change, *arguments[change])

    def erase(self, user):
        result = self.command("erase", user)
        self.expect(result)
        if result.code == 0:
            self.erased.add(user)

    def damage_a_file(self, which, how):
        # With Redis emptied as well, nothing could tell that one of these had been there.
        only_traces = ("hold.json", "swaps", "lifted") if how == "deleted" else ()
        files = [file for file in files_of(self.site) if not set(file.parts[-2:]).intersection(only_traces)]
        self.damaged.append(files[which % len(files)])
        damage(self.damaged[-1], how)

    def empty_redis(self, refill):
        self.server.client.flushall()
        self.may_be_empty = True
        if refill:
            self.expect(self.command("publish"))

    def kill_a_publisher(self, day, after_the_swap):
        """It neither records nor cleans up."""
        swap = Control.swap

        def dying(*arguments, **options):
            if after_the_swap:
                swap(*arguments, **options)
            raise KeyboardInterrupt

        with mock.patch.object(Control, "swap", dying), mock.patch.object(Copies, "discard"):
            self.command("run", "--day", march(day), "--allow-drift")

    def readers_get_one_whole_version_that_passed_the_checks(self):
        with closing(QuotaReader.from_url(self.server.url, deadline=10)) as reader:
            quotas = reader.get_many(USERS)
        [version] = {quota.version for quota in quotas}
        if version is None:
            assert self.may_be_empty
            return
        self.may_be_empty = False
        assert version == (self.held_at or version)
        expected = {user: counts for user, counts in self.passed[version].items() if user not in self.erased}
        assert {quota.user_id: list(quota.counts.values()) for quota in quotas if quota.source == "model"} == expected
        assert {quota.reason for quota in quotas} <= {None, "unknown_user"}

    def a_hold_stands_until_it_is_lifted(self):
        result = self.command("status", "--json")
        self.expect(result)
        assert result.code or result.json["held"] == bool(self.held_at)

    def erased_users_are_nowhere(self):
        assert [place for user in self.erased for place in places_naming(user, self.site, self.server)] == []


def test_in_any_order(tmp_path, server, spark):
    folders = (tmp_path / str(number) for number in itertools.count())

    # Every sequence has every step: a rule-based machine spends its first dozens on one step over and over.
    # Each takes a minute, so one that fails is shown as it is, without shrinking.
    @seed(THOROUGH)
    @settings(max_examples=3 * THOROUGH or 2, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.permutations(list(STEPS) * (3 if THOROUGH else 1)), st.data())
    def in_order(steps, data):
        deployment = Deployment(next(folders), server)
        deployment.first_round()
        for step in steps:
            getattr(deployment, step)(*data.draw(STEPS[step], label=step))
            deployment.readers_get_one_whole_version_that_passed_the_checks()
            deployment.a_hold_stands_until_it_is_lifted()
            deployment.erased_users_are_nowhere()

    in_order()
