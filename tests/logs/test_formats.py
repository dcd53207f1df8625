"""The settings that say how files are read, and the types that a format has and Spark lacks."""

import bz2
import gzip
import json
import uuid
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

from tests.support.logs import HEADER, MORNING, TIME, build, read_rows, refusal

WALL_CLOCK = datetime.fromisoformat(TIME)
INSTANT = datetime.fromtimestamp(MORNING / 1000, UTC)


def clicks(user, time=MORNING):
    return pa.table({"user_id": user, "event_time": [time], "modality": ["video"]})


def test_a_time_is_an_instant_unless_its_file_says_that_it_has_no_zone(site, spark):
    site.clicks.mkdir()
    for name, time in {"wall-clock": WALL_CLOCK, "instant": INSTANT}.items():
        pq.write_table(clicks([f"int96 {name}"], time), site.clicks / f"{name}.parquet", flavor="spark")
    orc.write_table(clicks(["orc wall-clock"], WALL_CLOCK), site.clicks / "a.orc")
    formats = {"parquet": "parquet", "orc": "orc"}
    if spark.version >= "4":
        formats["avro"] = "org.apache.spark.sql.avro.AvroFileFormat"
        orc.write_table(clicks(["orc instant"], INSTANT), site.clicks / "b.orc")
    for name, writer in formats.items():
        row = f"SELECT '{name}' AS user_id, TIMESTAMP_MILLIS({MORNING}) AS event_time, 'video' AS modality"
        spark.sql(row).write.save(str(site.clicks / name), writer)
    times = dict(read_rows(site, "user_id", "time"))
    assert len(times) == (7 if spark.version >= "4" else 5)
    assert times == dict.fromkeys(times, MORNING)


def test_avro_files_keep_the_fields_that_only_some_have(site, spark):
    if spark.version < "4":
        site.write("a.avro", "Obj\x01\x00")
        assert f"org.apache.spark:spark-avro_2.12:{spark.version}" in refusal(site)
        return
    for user, more in {"a": "", "b": ", 7 AS duration", "c": ""}.items():
        row = spark.sql(f"SELECT '{user}' AS user_id, {MORNING} AS event_time, 'video' AS modality{more}")
        row.write.save(str(site.clicks / user), "org.apache.spark.sql.avro.AvroFileFormat")
    assert read_rows(site, "user_id", "duration") == [("a", None), ("b", 7), ("c", None)]


def test_ids_of_fixed_width_are_read_as_text_or_refused_as_bytes(site):
    site.clicks.mkdir()
    known = uuid.UUID("a1b2c3d4-0000-4000-8000-00000000000f")
    pq.write_table(clicks(pa.array([known.bytes], pa.uuid())), site.clicks / "uuid.parquet")
    pq.write_table(clicks(pa.array([b"u1\0\0"], pa.binary(4))), site.clicks / "padded.parquet")
    assert read_rows(site) == [str(known), "u1"]
    pq.write_table(clicks(pa.array([b"\0\0\x01\x02"], pa.binary(4))), site.clicks / "bytes.parquet")
    message = refusal(site)
    assert (
        'holds bytes. Turn them into the text by which you look users up, as in clicks.columns.user_id = { sql = "L'
        in message
    )
    assert "ignore_users" not in message
    advised = {"files": "bytes*", "columns": {"user_id": {"sql": "LOWER(HEX(user_id))"}}}
    assert read_rows(site.configure(clicks=advised)) == ["00000102"]


@pytest.mark.parametrize(("codec", "pack"), [("gzip", gzip.compress), ("bzip2", bz2.compress)])
def test_the_config_can_name_a_codec_that_the_names_do_not(site, codec, pack):
    def packed(user):
        return pack(f"{HEADER}{user},{TIME},video\r\n".encode())

    site.write("stream-1", "").write_bytes(packed("first") + packed("appended"))
    site.write("stream-2", f"{HEADER}plain,{TIME},video")
    assert f'set clicks.format = "csv" and clicks.compression = "{codec}"' in refusal(site)
    assert read_rows(site.configure(clicks={"format": "csv", "compression": codec})) == ["appended", "first", "plain"]


def test_a_packed_file_without_an_ending_that_is_cut_short_is_bad_input(site):
    site.write("stream", "").write_bytes(gzip.compress((HEADER + f"u,{TIME},video\n" * 100_000).encode())[:-300])
    assert "stream is damaged or cut short" in refusal(site.configure(clicks={"format": "csv", "compression": "gzip"}))


@pytest.mark.parametrize(
    ("content", "options", "complaint"),
    [
        (f"a,b\x01{TIME}\x01video".encode(), {"names": ["user_id", "event_time", "modality"]}, 'separator "\\x01"'),
        (f"{HEADER}a\\,b,{TIME},video".encode(), {"escape": "\\"}, "backslash escapes need escape = '\\'"),
        (f'Title\nnote,{HEADER}"1\n2","a,b",{TIME},video\n,,,'.encode(), {"multiLine": True}, "a line break inside"),
        (f'备注,{HEADER}文,"a,b",{TIME},视频'.encode("gbk"), {"encoding": "GBK"}, "a modality that is not UTF-8"),
        (f'{HEADER}"a,b",{TIME},video'.encode("utf-16"), {"encoding": "UTF-16", "multiLine": True}, '"UTF-16"'),
        (f"{HEADER.replace(',', '~~')}a,b~~{TIME}~~video".encode(), {"delimiter": "~~"}, "clicks.options"),
    ],
    ids=["no header", "backslashes", "line breaks", "GBK", "UTF-16", "separator"],
)
def test_a_refusal_names_the_option_that_then_reads_the_file(site, content, options, complaint):
    site.configure(modalities={"video": "video", "视频": "other"}).write("a.csv", "").write_bytes(content)
    assert complaint in refusal(site)
    assert read_rows(site.configure(clicks={"options": options}), "user_id", "time", "problem") == [
        ("a,b", MORNING, None)
    ]


def test_too_few_names_are_refused_as_that(site):
    site.write("a.csv", f"u,{TIME},video,title")
    site.configure(clicks={"options": {"names": ["user_id", "event_time", "modality"]}})
    assert "a.csv has 4 columns, and clicks.options names 3" in refusal(site)


def test_what_databases_write_is_read_without_a_setting(site):
    header = "title\tuser_id\tevent_time\tmodality"
    site.write("a.tsv", f'{header}\n"Half\tunquoted\t{TIME}\tvideo\n"A\ttab"\tquoted\t{TIME}\tvideo')
    site.write("b.csv", f"{HEADER}hive,{TIME},video\n\\\\N,{TIME},video".replace(",", "\x01"))
    site.write("2026-03-02T00:00:00+00:00.csv", f"{HEADER}colon,{TIME},video")
    assert read_rows(site) == ["colon", "hive", "missing_user", "quoted", "unquoted"]


def test_json_may_span_lines_if_the_config_says_so(site):
    objects = [{"user_id": user, "event_time": TIME, "modality": "video"} for user in "ab"]
    site.write("a.json", json.dumps(objects, indent=2))
    assert read_rows(site.configure(clicks={"options": {"multiLine": True}})) == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "text", "clicks"),
    [("day_manifest.json", '{"files": []}', {}), ("day_manifest", '{\n"entries": []\n}', {"format": "parquet"})],
)
def test_a_side_file_is_refused_with_the_setting_that_leaves_it_out(site, name, text, clicks):
    site.write(name, text)
    pq.write_table(pa.table({"user_id": ["u"], "event_time": [TIME], "modality": ["video"]}), site.clicks / "a.parquet")
    message = refusal(site.configure(clicks=clicks))
    assert name in message
    assert "leave it out with clicks.exclude" in message
    assert read_rows(site.configure(clicks={"exclude": ["*manifest*"]})) == ["u"]


def test_an_empty_log_is_called_empty(site):
    site.write("a.csv", HEADER)
    assert "clicks is empty: it has no clicks on any day" in refusal(site)


def test_copies_padding_and_durations_that_cannot_be_are_counted_and_warned_of(site):
    durations = {"a": 30_000, "b": 45_000, "c": -1, "padded ": 86_401}
    rows = [{"user_id": user, "event_time": TIME, "modality": "video", "duration": s} for user, s in durations.items()]
    for name in ("daily/a.json", "intraday/a.json"):
        site.write(name, "\n".join(map(json.dumps, rows)))
    warnings = build(site).err
    assert "4 of 8 rows of" in warnings
    assert "are also in another of its files" in warnings
    assert "2 user ids of" in warnings
    assert "4 of 8 durations of" in warnings
    assert "6 of 8 durations of" in warnings
    assert 'their unit may not be "s"' in warnings


def test_a_row_may_have_a_line_break_where_lines_end_otherwise(site):
    site.configure(clicks={"options": {"lineSep": "~"}})
    site.write("log.csv", f"user_id,event_time,modality,note~a,{TIME},post,one\ntwo~b,{TIME},post,~")
    assert read_rows(site) == ["a", "b"]
