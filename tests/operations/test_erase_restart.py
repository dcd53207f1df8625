"""An erasure that has to start again is recorded once, and counts what was there at first."""

import errno
from unittest import mock

import pytest

from pipeline.workdir.erasures import Erasures
from pipeline.workdir.texts import Texts
from tests.support.faults import places_naming
from tests.support.versions import publish_days, user_ids

USER, OTHER = user_ids(2)


@pytest.fixture
def site(bare_site):
    publish_days(bare_site, (1, 2), users=40)
    return bare_site


def recorded(site):
    return len(site.workdir.erasures.instants)


def test_an_overtaken_erasure_is_recorded_once_and_keeps_its_counts(site, server):
    planned = site.cli("erase", USER, "--dry-run", "--json").json
    clear, waiting = Texts.clear, [OTHER]

    def overtaken(*arguments):
        if waiting:
            site.cli("erase", waiting.pop())
        return clear(*arguments)

    with mock.patch.object(Texts, "clear", overtaken):
        result = site.cli("erase", USER, "--json")
    assert result.json == planned | {"dry_run": False}
    assert recorded(site) == 2
    assert places_naming(USER, site, server) == []


def test_an_erasure_that_fails_once_it_is_listed_is_not_listed_again(site):
    with mock.patch.object(Erasures, "commit_stamp", side_effect=OSError(errno.ENOSPC, "No space left")):
        result = site.cli("erase", USER)
    assert "No space left" in result.err
    assert recorded(site) == 1
