"""A click's wrong time brings no erased user back, and a host's wrong clock neither deletes nor dates anything."""

import time
from contextlib import contextmanager, nullcontext
from datetime import datetime, timedelta
from unittest import mock

import pytest

from pipeline.errors import InputError
from pipeline.operations.retention import prune
from pipeline.publishing.session import Session
from pipeline.round.report import report_failure
from pipeline.workdir.folder import Folder
from pipeline.workdir.surveys import RobotClicks
from tests.support.faults import files_of
from tests.support.versions import publish_days

HOUR, DAY = 3600, 86400


@contextmanager
def host_ahead_by(seconds):
    class Later(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + timedelta(seconds=seconds)

    now = time.time_ns
    with (
        mock.patch("time.time_ns", lambda: now() + seconds * 10**9),
        mock.patch("time.time", lambda: now() / 1e9 + seconds),
        mock.patch("pipeline.cutoff.datetime", Later),
        mock.patch("pipeline.workdir.reports.datetime", Later),
    ):
        yield


@pytest.mark.parametrize("days", [365, -365])
def test_a_wrong_clock_dates_neither_its_own_erasure_nor_the_next(bare_site, days):
    with host_ahead_by(days * DAY):
        bare_site.cli("erase", "first")
    bare_site.cli("erase", "second")
    instants = bare_site.workdir.erasures.after(0).instants_of(["first", "second"]) / 1000
    assert list(instants) == pytest.approx([time.time()] * 2, abs=120)


@pytest.mark.parametrize("wrong", ["host", "host and its disk", "Redis"])
def test_a_clock_that_is_ahead_deletes_no_version_report_or_survey(bare_site, wrong):
    publish_days(bare_site, (1, 2, 3, 4), users=10)
    for key in "ab":
        bare_site.workdir.surveys.save(key, RobotClicks(counts=[]))
    before, later = files_of(bare_site), time.time() + 100 * DAY
    with (
        host_ahead_by(100 * DAY if "host" in wrong else 0),
        mock.patch.object(Folder, "now", lambda _: later, create=True) if "disk" in wrong else nullcontext(),
        mock.patch.object(Session, "now", lambda _: later * 1e6) if wrong == "Redis" else nullcontext(),
    ):
        prune(bare_site.feed)
    assert files_of(bare_site) == before


@pytest.mark.parametrize("days", [30, -30])
def test_reports_are_named_in_their_order_whatever_the_hosts_clock_says(bare_site, days):
    for number in range(3):
        with host_ahead_by(days * DAY if number == 1 else 0):
            report_failure(bare_site.feed, InputError(str(number)))
        assert bare_site.workdir.reports.last().error == str(number)


def test_a_report_that_is_named_for_the_future_hides_no_later_one(bare_site):
    report_failure(bare_site.feed, InputError("earlier"))
    [file] = bare_site.folder.glob("var/reports/*")
    file.rename(file.with_name(f"2999{file.name[4:]}"))
    report_failure(bare_site.feed, InputError("later"))
    files = sorted(bare_site.folder.glob("var/reports/*"))
    assert ["later" in file.read_text() for file in files] == [False, True]
    assert files[-1].name[:4] != "2999"
