"""Users' text stays text on a terminal and in a log."""

from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import InputError, printable
from tests.support.site import march
from tests.support.versions import make_version, publish

HOSTILE = "x\x1b]0;title\x07\x9b2J\nforged\u202e"
SHOWN = r"x\x1b]0;title\x07\x9b2J\nforged\u202e"


@given(st.text())
def test_any_text_is_shown_as_one_line_and_escaping_it_again_changes_nothing(text):
    shown = printable(text)
    assert len(f"<{shown}>".splitlines()) == 1
    assert printable(shown) == shown


def test_other_languages_are_left_alone_and_a_message_keeps_its_own_lines():
    assert str(InputError("用户\u3000é\u200d", HOSTILE)) == f"用户\u3000é\u200d\n{SHOWN}"


def test_a_reason_and_a_slot_name_are_escaped_wherever_they_are_shown(bare_site):
    slots = [HOSTILE, "b", "c", "d"]
    versions = [make_version(bare_site, day, slots=slots) for day in (1, 2)]
    for version in versions:
        publish(bare_site.feed, version)
    drifted = make_version(bare_site, 3, (7, 1, 1, 1), slots=slots)
    commands = [
        ("stage", "publish", drifted.ref),
        ("get", "u0000001", "--explain"),
        ("rollback", "--reason", HOSTILE, "--by", HOSTILE),
        ("stage", "publish", versions[1].ref),
    ]
    for result in (bare_site.cli(*command) for command in commands):
        assert SHOWN in result.out + result.err
        assert not any(part in result.out + result.err for part in ("\x1b", "\nforged"))
    assert bare_site.cli("status", "--json").json["hold"]["reason"] == HOSTILE


def test_a_bad_value_of_the_log_is_escaped(site):
    site.write("log.jsonl", '{"user_id": "u", "event_time": "2026-03-01 10:00", "modality": "\\u001b[2J\\nforged"}')
    assert r'"\x1b[2J\nforged": 1' in site.cli("stage", "sequences", "--day", march(1)).err
