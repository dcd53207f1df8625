"""The same two clicks, saved in many ways."""

import gzip
import json

import pandas as pd
import pytest

from tests.support.logs import MORNING
from tests.support.site import march

HEADER = "user_id,event_time,modality,duration\n"


def assert_all_read_alike(site, users):
    snapshot = site.snapshot(march(2))
    found = {
        user: (row["time"], [snapshot.tokens[token] for token in row["token"]], row["duration"])
        for user, row in site.rows(snapshot).items()
    }
    assert found == dict.fromkeys(users, ([MORNING], ["mini_video"], [12.5]))


def test_csv_and_json_lines_as_people_save_them(site):
    row = "2026-03-02 10:00:00,mini_video,12.5"
    files = {
        "plain.csv": f"{HEADER}plain,{row}\n",
        "excel.csv": "\ufeffsep=;\r\nUser ID;Event Time;Modality;Duration\r\n"
        "excel;02.03.2026 10:00;Mini Video;12,5\r\n;;;\r\n",
        "titled.CSV": f"Clicks, March\n\n{HEADER}\ntitled,{row}\n\n",
        "tabs.tsv": "modality\tduration\tuser_id\tevent_time\nMINI_VIDEO\t12.5\ttabs\t2026/3/2 10:00:00",
        "quoted.csv": f'note,{HEADER}"a ""b"", c","quoted", {row}\n',
        "odd [1].csv": f"\ufeff{HEADER}odd,{row}\n",
        "log.jsonl": json.dumps({"User_Id": 17, "event_time": MORNING, "modality": "mini_video", "duration": 12.5}),
    }
    for name, text in files.items():
        site.write(name, text)
    (site.clicks / "zipped.csv.gz").write_bytes(gzip.compress(f"{HEADER}zipped,{row}".encode()))
    site.write("_SUCCESS", "done")
    assert_all_read_alike(site, ["plain", "excel", "titled", "tabs", "quoted", "odd", "17", "zipped"])


def test_parquet_as_pandas_writes_it(site):
    site.clicks.mkdir()
    local = pd.to_datetime(["2026-03-02 10:00"])
    zoned = local.tz_localize("Asia/Shanghai")
    times = [local, zoned, local.as_unit("us"), zoned.as_unit("ms"), [MORNING], [MORNING / 1000]]
    for user, time in enumerate(times):
        clicks = pd.DataFrame({"user_id": float(user), "event_time": time, "modality": "mini_video", "duration": 12.5})
        clicks.astype({"modality": "category"}).to_parquet(site.clicks / f"{user}.parquet")
    assert_all_read_alike(site, map(str, range(len(times))))


def test_an_ambiguous_date_needs_a_format(site):
    site.write("log.csv", HEADER + "u,02/03/2026 10:00,mini_video,12.5")
    result = site.cli("stage", "sequences", "--day", march(2))
    assert result.code == 2
    assert '1 of 1 rows have an unreadable time ("02/03/2026 10:00": 1)' in result.err
    assert "clicks.time_format" in result.err
    assert_all_read_alike(site.configure(clicks={"time_format": "dd/MM/yyyy HH:mm"}), ["u"])


def test_bad_rows_are_counted_by_reason_and_tolerated_up_to_the_limit(site):
    good, bad = "u,2026-03-02 10:00,video,1\n" * 94, ["u,soon,video,1", ",2026-03-02 10:00,video,1", "u,video"]
    bad += ["u,2026-03-02 10:00,live,1"] * 2 + ['u,2026-03-02 10:00,video,"1,250"']
    site.write("dt=2026-03-02/log.csv", HEADER + good + "\n".join(bad) + "\nu,2026-03-02 10:00,quiz,1")
    site.configure(clicks={"max_bad_share": 0.05, "ignore_modalities": ["quiz"]})
    result = site.cli("stage", "sequences", "--day", march(2))
    assert result.code == 2
    assert 'dt=2026-03-02: 2 of 100 rows have an unknown modality ("live": 2)' in result.err
    snapshot = site.configure(clicks={"max_bad_share": 0.06}).snapshot(march(2))
    single = dict.fromkeys(["unreadable_time", "missing_user", "malformed_line", "unreadable_duration"], 1)
    assert snapshot.rows == 94
    assert snapshot.rejects == single | {"unknown_modality": 2}


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        (
            "log.csv",
            "uid,event_time,modality\nu,2026-03-02 10:00,video",
            'no column "user_id" (it has: uid, event_time',
        ),
        ("log.csv", "user_id,User ID,event_time,modality\nu,v,2026-03-02 10:00,video", '2 columns named "user_id"'),
        ("log.parquet", "not parquet", "Cannot read"),
        ("log.csv", "u1,2026-03-02 10:00:00,video\nu2,2026-03-02 10:00:00,post", "log.csv: the header row is missing"),
        ("log.csv", "42;1772416800;video", "log.csv: the header row is missing"),
        ("log.csv.writing", HEADER, "set clicks.format"),
        ("log.xlsx", "PK", "have it written as Parquet, ORC, Avro, CSV or JSON Lines"),
        ("log.json", '[\n {\n  "user_id": "u"\n }\n]', "one JSON object a line"),
        ("dt=March/log.csv", HEADER, "is not a date"),
        ("dt=2020-01-01/log.csv", HEADER, "has no clicks"),
    ],
)
def test_an_unreadable_log_ends_with_its_cause(site, name, text, complaint):
    site.write(name, text)
    result = site.cli("stage", "sequences", "--day", march(2))
    assert result.code == 2
    assert result.out == ""
    assert complaint in result.err


def test_a_broken_query_ends_without_a_java_trace(site):
    result = site.configure(clicks={"path": None, "query": "SELECT nope"}).cli("stage", "sequences", "--day", march(2))
    assert result.code == 2
    assert "`nope`" in result.err
    assert len(result.err.splitlines()) == 1
