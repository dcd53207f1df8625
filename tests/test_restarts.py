"""A command that an erasure overtakes starts again."""

import itertools
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.artefacts.manifests import Sequences
from pipeline.cutoff import epoch_ms
from pipeline.errors import FeedquotaError, InputError
from pipeline.restarts import retry_if_erased
from pipeline.round.round import Round
from tests.support.faults import places_naming
from tests.support.site import march
from tests.support.versions import make_version, midway, publish, publish_days, served

USER = "u0000007"


@pytest.mark.parametrize("command", [["publish"], ["rollback"]])
def test_a_version_that_is_being_put_back_goes_live_without_the_user(bare_site, server, command):
    publish_days(bare_site, [1, 2], users=20_000)
    server.client.flushall()
    with midway(lambda: bare_site.cli("erase", USER)):
        result = bare_site.cli(*command, "--json")
    assert result.json["users"] == 19_999
    assert "starts again" in result.err
    assert served(server.url, [USER]) == {}
    assert places_naming(USER, bare_site, server) == []


def test_a_rollback_that_starts_again_keeps_to_the_version_that_it_chose(bare_site, server):
    [good] = publish_days(bare_site, [1], users=20_000)
    [copy] = server.copies()
    publish_days(bare_site, [2], users=20_000)
    server.client.delete(f"feedquota:{copy}:0")  # so that it has to be written again

    def erase_and_publish():
        bare_site.cli("erase", USER)
        publish_days(bare_site, [3], users=20_000)

    with midway(erase_and_publish):
        result = bare_site.cli("rollback", "--json")
    assert result.json["version"] == good


def test_a_round_that_starts_again_reports_no_failure(bare_site):
    version = make_version(bare_site, 1, users=20_000)
    with midway(lambda: bare_site.cli("erase", USER)):
        assert bare_site.cli("stage", "publish", version.ref).code == 0
    [report] = (bare_site.folder / "var/reports").iterdir()
    assert report.name.endswith("-published.json")


def test_an_erasure_during_the_publishing_does_not_have_the_earlier_stages_run_again(bare_site):
    this_round, stages = Round(bare_site.feed), mock.Mock(return_value=make_version(bare_site, 1, users=20_000))
    with midway(lambda: bare_site.cli("erase", USER)):
        report = this_round.perform(lambda: this_round.publish(stages()))
    assert report.users == 19_999
    assert stages.call_count == 1


def test_a_round_finishes_a_killed_erasure_that_it_has_to_extend_and_reports_once(bare_site, server):
    def write(draft):
        pq.write_to_dataset(pa.table({"user_id": [USER, "other"]}), draft.uri.removeprefix("file://"))
        return draft.manifest(reading="", tokens=[], fingerprints={}, volumes={}, merged_from=None, rows=2, rejects={})

    cutoffs = [bare_site.cutoff(march(day)) for day in (1, 2)]
    for cutoff in cutoffs:
        bare_site.artefacts.build(Sequences, cutoff, [], write)
    bare_site.workdir.erasures.record([USER], epoch_ms(cutoffs[1].instant) - 1000)
    assert publish(bare_site.feed, make_version(bare_site, 2, users=["other"])).outcome == "published"
    assert places_naming(USER, bare_site, server) == []
    assert len(list((bare_site.folder / "var/reports").iterdir())) == 1


def test_a_failure_is_raised_at_once_unless_users_were_erased_since_the_start(bare_site):
    feed, starts = bare_site.feed, itertools.count(1)

    def work():
        feed.workdir.erasures.look_again()
        if next(starts) == 1:
            bare_site.workdir.erasures.record([USER], 1)
        raise InputError("Its own fault.")

    with pytest.raises(InputError, match="Its own fault"):
        retry_if_erased(feed, work)
    assert next(starts) == 3


def test_it_gives_up_when_erasures_never_end(bare_site):
    feed = bare_site.feed

    def work():
        feed.workdir.erasures.look_again()
        bare_site.workdir.erasures.record([USER], 1)
        feed.workdir.erasures.confirm()

    with pytest.raises(FeedquotaError, match="Users were erased 10 times"):
        retry_if_erased(feed, work)


def test_an_erasure_during_the_judging_does_not_have_a_challenger_trained_again(bare_site):
    starts = itertools.count(1)

    def overtaken_once(feed, challenger, cutoff):
        feed.workdir.erasures.look_again()
        if next(starts) == 1:
            bare_site.workdir.erasures.record([USER], 1)
        feed.workdir.erasures.confirm()
        raise InputError("Far enough.")

    with (
        mock.patch("pipeline.evaluation.challenge.train", return_value={"id": "challenger"}) as train,
        mock.patch("pipeline.evaluation.challenge.judge", overtaken_once),
    ):
        assert "Far enough" in bare_site.cli("models", "challenge").err
    assert train.call_count == 1
