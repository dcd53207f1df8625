"""An erased id is in no stored text, whatever its characters, and whether the text or the erasure came first."""

import html
import json
import shutil
from unittest import mock
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from pipeline.errors import InputError, printable
from pipeline.operations import erase
from pipeline.round.report import report_failure
from pipeline.round.tidying import tidy_workdir
from pipeline.workdir.folder import Folder
from pipeline.workdir.scratch import Reply
from tests.support.faults import THOROUGH, damage, places_naming
from tests.support.site import march
from tests.support.versions import publish_days

pytestmark = pytest.mark.usefixtures("no_grace")

CORE = "Zq7Xw"  # stands nowhere by chance, and no spelling changes it
AWKWARD = ["o'brien", "dG9rZW4xMjM=", "<bob@example.com>", "auth0|5f7c8ec7", "ann lee", "张三", 'a"b\\n\n%41+']
SPELLINGS = [
    str,
    repr,
    json.dumps,
    html.escape,
    lambda user: f"https://example.com/u/{quote(user, safe='')}/feed?as={quote_plus(user)}&x=1",
    lambda user: quote(quote(json.dumps(user))),
    lambda user: '"{}"'.format(user.replace('"', '""')),
    lambda user: f'"{user[:40]}"',
    lambda user: f"saw {user[:40]}...",
]
pieces = st.characters(codec="utf-8") | st.sampled_from([*"\\\"'%+& \n\t,;", "\\n", "%5C", "%2", "&amp;", "x" * 30])
ends = st.lists(pieces, max_size=5).map("".join)
ids = st.builds(lambda before, after: f"{before[:30]}{CORE}{after}", ends, ends)


def store_texts(site, text):
    assert site.cli("rollback", f"--by={text}", f"--reason=see {text}, please").code == 0
    report_failure(site.feed, InputError(f"Something new went wrong near {text} today."))
    site.workdir.replies.save("task", Reply(exit_code=2, text=printable(text)))


@settings(max_examples=6 * (1 + 10 * THOROUGH), suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(user=ids, erased_first=st.booleans())
@example(user=f"o'{CORE} <a@b.c>=", erased_first=True)
@example(user=f"{CORE}\\n\n{'x' * 50}", erased_first=False)
def test_an_id_is_in_no_file_and_no_value_after_its_erasure(bare_site, server, user, erased_first):
    server.client.flushall()
    shutil.rmtree(bare_site.folder / "var", ignore_errors=True)
    with mock.patch("os.fsync"):
        publish_days(bare_site, (1, 2), users=[user, "other"])
        text = " ".join(spell(user) for spell in SPELLINGS)
        if not erased_first:
            store_texts(bare_site, text)
        assert bare_site.cli("erase", "--", user).code == 0
        if erased_first:
            store_texts(bare_site, text)
    assert places_naming(CORE, bare_site, server) == []
    assert bare_site.status("hold")[0]["reason"].endswith(", please")


@settings(max_examples=150 * (1 + 100 * THOROUGH))
@given(user=ids, spell=st.sampled_from(SPELLINGS), before=st.sampled_from(["", "user=", "id"]))
def test_every_spelling_is_found_by_the_hash_alone(user, spell, before):
    from pipeline.workdir.erased import Erased

    assert CORE not in Erased.supposing([user]).redact(printable(f"{before}{spell(user)}."))


@pytest.mark.parametrize("erased_first", [False, True])
def test_the_hold_loses_the_ids_and_nothing_else(bare_site, erased_first):
    publish_days(bare_site, (1, 2))
    reason = "ticket 1427: user={}, /u/{}/feed, {}; {} ({}) 用户{}投诉 {} and 42".format(*AWKWARD)
    commands = [("rollback", "--by", AWKWARD[0], "--reason", reason), ("erase", *AWKWARD, "42")]
    for command in reversed(commands) if erased_first else commands:
        bare_site.cli(*command)
    [hold] = bare_site.status("hold")
    assert hold["by"] == "[erased]"
    assert hold["reason"] == "ticket 1427: user=?, /u/?/feed, ?; ? (?) 用户?投诉 ? and ?".replace("?", "[erased]")


def test_the_hold_loses_an_id_although_a_round_tidies_up_in_the_middle_of_the_erasure(bare_site, server):
    publish_days(bare_site, (1, 2))
    bare_site.cli("rollback", "--reason", f"ticket 1427: {CORE}")
    count = erase._count

    def beside_a_round(*arguments):
        tidy_workdir(bare_site.feed)
        return count(*arguments)

    with mock.patch.object(erase, "_count", beside_a_round):
        assert bare_site.cli("erase", CORE).code == 0
    assert places_naming(CORE, bare_site, server) == []


def test_an_erasure_leaves_a_waiting_task_its_reply(bare_site):
    bare_site.workdir.replies.save("task", Reply(exit_code=0, text=f"quotas/20260302T000000Z-1 for {CORE}"))
    bare_site.cli("erase", CORE, "2026")
    assert bare_site.workdir.replies.take("task").text == "quotas/20260302T000000Z-1 for [erased]"


def test_a_report_loses_an_id_whose_erasure_lands_while_it_is_written(bare_site, server):
    write = Folder.write

    def write_late(folder, file, content):
        if file.startswith("reports/") and not bare_site.workdir.erasures.latest:
            bare_site.cli("erase", CORE)
        write(folder, file, content)

    with mock.patch.object(Folder, "write", write_late):
        report_failure(bare_site.feed, InputError(f'"{CORE}" is odd.'))
    assert bare_site.workdir.reports.last().error == '"[erased]" is odd.'


def test_what_a_killed_command_left_of_a_hold_goes_too(bare_site, server):
    publish_days(bare_site, (1, 2))
    bare_site.cli("rollback", "--reason", CORE)
    hold = bare_site.folder / "var/served/hold.json"
    content = hold.read_bytes()
    bare_site.cli("resume")
    for file in (hold, hold.with_name(".0123abcd")):
        file.write_bytes(content)
    bare_site.cli("erase", CORE)
    assert places_naming(CORE, bare_site, server) == []


def test_a_reply_that_no_task_took_loses_the_user(bare_site):
    replies = bare_site.workdir.replies
    for text in (CORE, "other"):
        replies.save(text, Reply(exit_code=0, text=text))
    bare_site.cli("erase", CORE)
    assert [replies.take(text).text for text in (CORE, "other")] == ["[erased]", "other"]


def test_without_the_list_a_rollback_works_and_stores_no_free_text(bare_site, server):
    publish_days(bare_site, (1, 2))
    bare_site.cli("erase", CORE)
    damage(next(bare_site.folder.glob("var/served/erasures/*.parquet")), "flipped")
    store_texts(bare_site, CORE)
    assert places_naming(CORE, bare_site, server) == []


def test_a_bad_row_that_an_error_cuts_short_names_nobody_before_or_after_the_erasure(site, server):
    user = f"o'\"{CORE}{'x' * 50}"
    row = {"user_id": "other", "event_time": "2026-03-01 12:00", "modality": f"/users/{user}"}
    site.configure(model={"kind": "statistical"}).add_model()
    site.write("a.json", json.dumps(row))
    assert CORE in site.cli("run", "--day", march(1)).err
    site.cli("erase", user)
    assert places_naming(CORE, site, server) == []
    assert CORE in site.cli("run", "--day", march(1)).err
    assert places_naming(CORE, site, server) == []
    assert "1 of 1 rows have an unknown modality" in site.workdir.reports.last().error


def test_an_id_that_looks_like_a_placeholder_leaves_the_surveys(site, server):
    clicks = [("Anonymous", 12, "post"), ("other", 12, "post")]
    site.add_clicks(1, "a", clicks)
    site.snapshot(march(1))
    site.cli("erase", "Anonymous")
    site.add_clicks(2, "a", clicks)
    site.snapshot(march(2))
    assert places_naming("Anonymous", site, server) == []
