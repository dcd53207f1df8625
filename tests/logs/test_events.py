"""A table of all kinds of event, read without a query."""

import json
import os
import re
import tomllib
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.config import load_settings
from tests.support.logs import MORNING, read_rows, refusal
from tests.support.site import march

COLUMNS = {
    "user_id": ["user.id", "anonymousId"],
    "event_time": "timestamp",
    "modality": "properties.content_type",
    "item_id": "properties.content_id",
    "duration": "properties.dwell_ms",
}


def event(user, day=2, name="Feed Clicked", kind="video", **more):
    properties = {"content_type": kind, "content_id": "i1", "dwell_ms": 1500.5}
    who = {"user": {"id": user}, "anonymousId": "device"}
    return who | {"event": name, "timestamp": f"{march(day)} 02:00:00", "properties": properties} | more


def write_events(site, events, name="dt=2026-03-02/a.json"):
    site.write(name, "\n".join(map(json.dumps, events)))


@pytest.fixture
def site(site):
    where = "event = 'Feed Clicked' AND properties.dwell_ms > 1500"
    clicks = {"columns": COLUMNS, "where": where, "timezone": "UTC", "duration_unit": "ms", "ignore_users": [0]}
    return site.configure(clicks=clicks)


def test_nested_fields_read_alike_from_json_structs_maps_and_flattened_columns(site):
    as_text = event("json-text", properties=json.dumps(event("")["properties"]))
    write_events(site, [event("json"), as_text, event(float("nan")), event("viewer", name="Page Viewed"), event(42.0)])
    write_events(site, [event(0, anonymousId="stand-in"), event(0, anonymousId=None)], "ignored.json")

    def write(user, **changes):
        pq.write_table(pa.Table.from_pylist([event(user) | changes]), site.clicks / f"{user}.parquet")

    properties = event("")["properties"]
    write("struct", timestamp=datetime(2026, 3, 2, 2))
    write("text", properties=json.dumps(properties))
    as_map = pa.scalar([(key, str(value)) for key, value in properties.items()], pa.map_(pa.string(), pa.string()))
    write("map", properties=as_map)
    site.write(
        "flat.csv",
        "Event,user.id,anonymousId,timestamp,properties.content_type,properties.content_id,properties.dwell_ms\n"
        "Feed Clicked,\\N,flat,2026-03-02 02:00,video,i1,1500.5",
    )
    site.configure(clicks={"where": "event = 'Feed Clicked' AND properties.content_id = 'i1'"})
    users = ["42", "device", "flat", "json", "json-text", "map", "stand-in", "struct", "text"]
    expected = [(user, MORNING, pytest.approx(1.5005), True, None) for user in users]
    assert read_rows(site, "user_id", "time", "duration", "has_item", "problem") == expected


def test_files_of_other_events_need_not_have_a_clicks_columns_and_a_folder_fills_in_a_key(site):
    without_name = {key: value for key, value in event("folder").items() if key != "event"}
    write_events(site, [without_name, event("viewer", name="Page Viewed")], "dt=2026-03-02/event=Feed Clicked/a.json")
    site.write("dt=2026-03-02/event=Login/a.csv", "who,when\nu,now")
    assert read_rows(site.configure(clicks={"where": "event = 'Feed Clicked'"})) == ["folder"]
    assert 'a.csv has no column "region"' in refusal(site.configure(clicks={"where": "region = 'eu'"}))


def test_only_new_partitions_are_read_and_a_new_condition_reads_them_all_again(site):
    for day in (1, 2):
        write_events(site, [event(f"u{day}", day), event("viewer", day, "Page Viewed")], f"dt=2026030{day}02/a.json")
    site.snapshot(march(1))
    first = site.clicks / "dt=2026030102/a.json"
    content, times = first.read_bytes(), first.stat()
    first.write_bytes(b"\0" * len(content))  # unnoticed, unless it is read
    os.utime(first, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert sorted(site.rows(site.snapshot(march(2)))) == ["u1", "u2"]
    assert "dt=2026030102/a.json" in refusal(site.configure(clicks={"where": "event = 'Page Viewed'"}))


@pytest.mark.parametrize(
    ("clicks", "complaint"),
    [
        ({"columns": COLUMNS | {"duration": "properties.dwel_ms"}}, 'no click has "properties.dwel_ms"'),
        ({"columns": COLUMNS | {"user_id": "distinct_id"}}, 'no column "distinct_id"'),
        ({"where": "evnt = 'Feed Clicked'"}, 'has the key "evnt"'),
        ({"where": "1 < properties.content_id"}, "['\"]i1['\"]"),  # Spark 3.5 has a message of its own
        ({"where": "event = = 1"}, "Syntax error"),
    ],
)
def test_a_mistake_in_the_config_is_named(site, clicks, complaint):
    write_events(site, [event("u")])
    assert re.search(complaint, refusal(site.configure(clicks=clicks)))


def test_init_proposes_a_config_with_which_the_doctor_understands_the_log(site):
    events = [event("u1"), event(None, kind="Mini Video"), event("u2", kind='a "live"'), event("u3", name="Login")]
    write_events(site, [*events, event("u4", name="App Opened", kind=None)], "date=2026-03-02/hour=02/a.json")
    site.config.unlink()
    assert site.cli("init", "--log", site.clicks).code == 0
    written = tomllib.loads(site.config.read_text())
    assert written["clicks"]["columns"] == COLUMNS
    assert written["modalities"] == {"video": "video", "mini_video": "mini_video", 'a_"live"': 'a_"live"'}
    clicks = load_settings(site.config).clicks
    assert clicks.where == "event = 'Feed Clicked'"
    assert clicks.partition_column == "date"
    assert clicks.duration_unit == "ms"

    site.config.write_text(site.config.read_text().replace("redis://127.0.0.1:6379/0", "embedded"))
    found = {row["check"]: row["detail"] for row in json.loads(site.cli("doctor", "--day", march(2), "--json").out)}
    assert found["clicks"] == "3 on 2026-03-02, 3 in the window, 0 bad rows"
    assert found["log_ids"] == "text, stored as JSON"
    assert found["log_times"] == "2026-03-02 02:00:00 to 2026-03-02 02:00:00 in UTC"
    assert found["log_row_2"] == 'user "device", 2026-03-02 02:00:00, mini_video, an item, 1.5005 s'


def test_the_doctor_shows_its_view_of_a_log_that_is_refused(site):
    write_events(site, [event(1), event(2, kind="live")])
    found = {row["check"]: row for row in json.loads(site.cli("doctor", "--day", march(2), "--json").out)}
    assert not found["clicks"]["ok"]
    details = [found[name]["detail"] for name in ("log_ids", "log_rejects", "log_row_2")]
    assert details == ["integers, stored as JSON", "1 unknown_modality", 'unknown_modality: "live"']
