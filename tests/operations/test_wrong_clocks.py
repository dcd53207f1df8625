"""A click's wrong time brings no erased user back, and a host's wrong clock neither deletes nor dates anything."""

import os
import time
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from unittest import mock
from zoneinfo import ZoneInfo

import pytest

from pipeline.cutoff import Cutoff
from pipeline.errors import InputError
from pipeline.publishing.connection import Connection
from pipeline.round.report import report_failure
from pipeline.round.tidying import prune
from pipeline.sequences.snapshots import build_sequences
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


@pytest.mark.parametrize("seconds", [365 * DAY, -3 * HOUR])
def test_a_redis_whose_clock_has_jumped_does_not_date_an_erasure(bare_site, seconds):
    publish_days(bare_site, (1,), users=10)
    with mock.patch.object(Connection, "now", lambda _: round((time.time() + seconds) * 1e6)), mock.patch("time.sleep"):
        assert bare_site.cli("erase", "leaver").code == 0
    [instant] = bare_site.workdir.erasures.after(0).instants_of(["leaver"]) / 1000
    assert instant == pytest.approx(time.time(), abs=120)


@pytest.mark.parametrize("wrong", ["host", "host and its disk", "Redis"])
def test_a_clock_that_is_ahead_deletes_no_version_report_or_survey(bare_site, wrong):
    publish_days(bare_site, (1, 2, 3, 4), users=10)
    for key in "ab":
        bare_site.workdir.surveys.save(key, RobotClicks(counts=[], timings={}))
    before, later = files_of(bare_site), time.time() + 100 * DAY
    with (
        host_ahead_by(100 * DAY if "host" in wrong else 0),
        mock.patch.object(Folder, "probe_clock", lambda _: later) if "disk" in wrong else nullcontext(),
        mock.patch.object(Connection, "now", lambda _: later * 1e6) if wrong == "Redis" else nullcontext(),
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


def csv(*clicks):
    return "user_id,event_time,modality\n" + "".join(f"{user},{at},post\n" for user, at in clicks)


def times_by_user(site, hours_from_now, **options):
    with host_ahead_by(hours_from_now * HOUR):
        cutoff = Cutoff(datetime.fromtimestamp(time.time(), UTC), ZoneInfo("UTC"))
        snapshot = build_sequences(site.feed, cutoff, allow_empty_day=True, **options)
    return {user: [at // 1000 for at in row["time"]] for user, row in site.rows(snapshot).items()}


def test_a_click_that_was_stamped_ahead_stays_erased_and_a_real_return_counts(site):
    now = int(time.time())
    ahead, back = now + 3 * HOUR, now + 2 * HOUR
    first = site.write("a.csv", csv(("stayer", now - 1), ("leaver", now - 1), ("leaver", ahead)))
    dated_ahead = site.write("b.csv", csv(("leaver", ahead + 1)))
    os.utime(dated_ahead, (ahead, ahead))
    site.cli("erase", "leaver")
    with mock.patch.object(Folder, "probe_clock", lambda _: time.time()):
        assert times_by_user(site, 4) == {"stayer": [now - 1]}

        site.write("c.csv", csv(("leaver", back)))
        expected = {"stayer": [now - 1], "leaver": [back]}
        assert times_by_user(site, 5) == expected

        for file in (first, dated_ahead):
            file.unlink()
        site.write(
            "compacted.csv", csv(("stayer", now - 1), ("leaver", now - 1), ("leaver", ahead), ("leaver", ahead + 1))
        )
        assert times_by_user(site, 6, rebuild=True) == expected


def test_a_log_without_files_gives_the_click_away_by_a_time_that_has_not_come(site):
    now = int(time.time())
    rows = f"('stayer', {now - 1}, 'post'), ('leaver', {now + 3 * HOUR}, 'post')"
    site.configure(clicks={"path": None, "query": f"SELECT * FROM VALUES {rows} AS t(user_id, event_time, modality)"})
    site.cli("erase", "leaver")
    times_by_user(site, 0)
    with mock.patch.object(Folder, "probe_clock", lambda _: time.time()):
        assert list(times_by_user(site, 4)) == ["stayer"]
