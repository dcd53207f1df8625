"""What `init` finds in a log, and whether the config that it writes then reads the log."""

import gzip
import json
import tomllib

import pytest

from pipeline.logs.proposing.times import formats_like
from tests.support.logs import HEADER, MORNING, read_rows

UTC_TIME = "2026-03-02 02:00:00"


def init(site, *options):
    """The config's values, and what was printed."""
    site.config.unlink()
    result = site.cli("init", "--log", site.clicks, *options)
    assert result.code == 0, result.err
    return tomllib.loads(site.config.read_text()), result.out + result.err


def lines(*objects):
    return "".join(f"{json.dumps(one)}\n" for one in objects)


def test_side_files_format_and_codec_are_found_and_each_has_its_reason(site):
    clicks = lines(*({"uid": "u", "ts": MORNING, "kind": kind} for kind in ("video", "post")))
    site.write("2026/03/02/stream-1-5f0c", "").write_bytes(gzip.compress(clicks.encode()))
    site.write("2026/03/02/stream-1.headers.json", '[{"key": "user_id", "value": "timestamp"}]')
    site.write("2026/03/02/stream-1-ffff", "").write_bytes(gzip.compress(b""))
    site.write("README.md", "Clicks, by day\n")
    site.write("errors/2026/stream-1-77ab", lines({"attempts": 4, "arrivalTimestamp": MORNING}))
    written, printed = init(site)
    assert written["clicks"]["exclude"] == ["*.headers.json", "README.md", "errors/*/stream-*"]
    assert read_rows(site, "user_id", "time") == [("u", MORNING)] * 2
    assert 'compression = "gzip"   # stream-1-5f0c is packed so' in site.config.read_text()
    assert "Check that stream-1-77ab and its like hold no clicks" in printed


@pytest.mark.parametrize(
    ("title", "options"),
    [(r"Rain\| then sun", {"escape": "\\"}), ('"Rain\nthen sun"', {"multiLine": True}), ('"Rain', {"quote": ""})],
)
def test_the_way_of_quoting_that_fits_the_lines_is_found(site, title, options):
    site.write("a.csv", f"user_id|title|event_time|modality\na|{title}|{MORNING}|video\nb|plain|{MORNING}|post\n")
    assert init(site)[0]["clicks"]["options"] == {"sep": "|"} | options
    assert read_rows(site) == ["a", "b"]


def test_files_that_may_hold_clicks_stay_in_and_separators_that_differ_are_not_fixed(site):
    site.write("web-1.csv", f"user_id;timestamp;type\nweb;{MORNING};review")
    site.write("web-2.csv", f"user_id|timestamp|type\nweb|{MORNING}|interview")
    site.write("app-1.csv", "uuid;timestamp;type\n" + f"app;{MORNING};review\n" * 9)
    written, _ = init(site)
    assert written["clicks"].keys().isdisjoint({"exclude", "options"})
    assert set(written["modalities"]) == {"review", "interview"}


def test_placeholders_give_way_to_a_stand_in_but_the_user_0_is_only_doubted(site):
    rows = [f"{user},d{user},20260302020000,{kind}" for user, kind in [(0, "video"), (1, "post"), (-1, "post")]]
    site.write("a.csv", "\n".join(["user_id,device_id,event_time,modality", *rows]))
    _, printed = init(site)
    assert read_rows(site, "user_id", "time") == [(user, MORNING) for user in ("0", "1", "d-1")]
    assert 'The user "0" looks like a placeholder' in printed
    assert "carry no zone, so they are read in the feed's timezone" in printed
    assert 'clicks.timezone = "UTC"' in site.config.read_text().partition("\n\n")[0]


def test_what_cannot_be_told_is_left_to_a_person(site):
    rows = [f"u,02/03/2026 10:00,{event}" for event in ("session_start", "screen_view")]
    site.write("a.csv", "\n".join(["user_id,event_time,event_name", *rows]))
    written, printed = init(site)
    assert "time_format" not in written["clicks"]
    assert 'Set clicks.time_format to "d/M/yyyy H:m" or "M/d/yyyy H:m"' in printed
    assert "Fill in modality under [clicks.columns]" in printed
    assert "Every row counts as a click, but event_name has session_start, screen_view" in printed


@pytest.mark.parametrize(
    ("example", "formats"),
    [
        ("20260304100000", ["yyyyMMddHHmmss"]),
        ("2026年3月4日10:00:00", ["yyyy年M月d日H:m:s"]),
        ("2026-03-04-10.00.00.123456", ["yyyy-M-d-H.m.s.SSSSSS"]),
        ("04-MAR-26 10.00.00 PM", ["d-MMM-yy h.m.s a", "yy-MMM-d h.m.s a"]),
        ("20260304T1000+0100", ["yyyyMMdd'T'HHmmXX"]),
        ("2026-03-04 10:00 CST", []),
        ("2026年3月4日 下午3:00", []),
        ("10:00", []),
    ],
)
def test_a_format_is_spelled_after_an_example(example, formats):
    assert formats_like(example) == formats


def test_another_encoding_is_refused_until_an_override_names_it(site, monkeypatch):
    site.write("a.csv", "").write_bytes(f"{HEADER}a,{MORNING},文章\nb,{MORNING},帖子\n".encode("gbk"))
    site.config.unlink()
    refused = site.cli("init", "--log", site.clicks)
    assert refused.code == 2
    assert "a.csv is not UTF-8" in refused.err
    assert not site.config.exists()

    site.config.touch()
    with monkeypatch.context() as environment:
        environment.setenv("FEEDQUOTA_CLICKS__OPTIONS__ENCODING", "GBK")
        assert set(init(site)[0]["modalities"]) == {"文章", "帖子"}
    assert read_rows(site) == ["a", "b"]


def test_items_are_joined_by_the_columns_whose_ids_agree(site):
    clicks = [f"u,{UTC_TIME},s{item},{item}" for item in (1, 2, 2, 9)]
    site.write("log.csv", "\n".join(["user_id,event_time,session_id,story_id", *clicks]))
    table = site.write("catalogue.csv", "author_id,id,type,created_at\n7,1,Video,2020-01-01\n1,2,podcast,2020-01-01\n")
    written, printed = init(site, "--items", table)
    assert written["items"]["columns"] == {"item_id": "id", "modality": "type"}
    assert written["modalities"] == {"video": "video", "podcast": "podcast"}
    assert "1 of 4 clicks are on items that the table lacks" in printed
    assert read_rows(site) == ["u", "u", "u", "unknown_item"]

    before = site.config.read_text()
    assert tomllib.loads(site.cli("init", "--items", table).out)["items"] == written["items"]
    assert site.config.read_text() == before
