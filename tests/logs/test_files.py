"""Files as other people's tools leave them."""

import gzip
import io
import json
import uuid
import zipfile
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.errors import InputError
from pipeline.logs.json_files import DEEPEST_JSON
from pipeline.logs.lines import LONGEST_LINE
from pipeline.logs.listing import list_files
from tests.support.logs import HEADER, MORNING, TIME, read_rows, refusal
from tests.support.site import march


def csv(user):
    return f"{HEADER}{user},{TIME},video\n"


def click(user, **more):
    return json.dumps({"user_id": user, "event_time": TIME, "modality": "video"} | more)


def write_parquet(site, name, **columns):
    (site.clicks / name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"event_time": [MORNING]} | columns), site.clicks / name)


def listed(site, below=""):
    return [file.uri.rpartition("/")[2] for file in list_files(str(site.clicks / below))]


def test_files_in_flight_and_side_files_are_not_data(bare_site):
    others = ["a.csv.tmp", "a.csv._COPYING_", "a.csv.metadata", "a.csv.part", "a.csv.inprogress.1f-2e", "a.csv.md5"]
    for name in [
        "a.csv",
        "a.csv.1",
        "_hour=1/b.csv",
        "event=x.tmp/0.part",
        "next.tmp/a.csv",
        *others,
        "~$a.csv",
        "q-manifest.csv",
        "_temporary/0/a.csv",
    ]:
        bare_site.write(name, csv("u"))
    assert listed(bare_site) == ["b.csv", "a.csv", "a.csv.1", "0.part"]


def test_only_what_a_stream_has_committed_is_data(bare_site):
    for name in ("dt=2026-03-02/good.csv", "dt=2026-03-02/of-a-failed-batch.csv"):
        bare_site.write(name, csv("u"))
    bare_site.write("_spark_metadata/0", 'v1\n{"path": "s3a://moved/dt=2026-03-02/good.csv", "action": "add"}')
    assert listed(bare_site) == ["good.csv"]


def test_what_databricks_has_replaced_or_not_committed_is_not_data(bare_site):
    for write in (1, 2, 3, 4):
        bare_site.write(f"dt=2026-03-02/part-0-tid-{write}-a.csv", csv("u"))
    for write in (1, 2, 3):  # a vacuum has removed the marks of the fourth
        bare_site.write(f"dt=2026-03-02/_started_{write}", "")
    for write, removed in {1: [], 2: ["part-0-tid-1-a.csv"]}.items():
        bare_site.write(f"dt=2026-03-02/_committed_{write}", json.dumps({"removed": removed}))
    assert listed(bare_site) == ["part-0-tid-2-a.csv", "part-0-tid-4-a.csv"]


def test_a_glob_excludes_files_and_folders_at_any_depth(bare_site):
    for name in ("a.csv", "x/a.keys.csv", "x/old/b.csv", "old/c.csv", "older/d.csv", "y/z/e.csv", "z/f.csv"):
        bare_site.write(name, csv("u"))
    kept = list_files(str(bare_site.clicks), exclude=["*.keys.csv", "old/", "y/z/*"])
    assert [file.uri.rpartition("/")[2] for file in kept] == ["a.csv", "d.csv", "f.csv"]


@pytest.mark.parametrize(
    ("mark", "data", "table_format"),
    [
        ("_delta_log/00000000000000000000.json", "", "Delta Lake"),
        ("_delta_log/00000000000000000000.json", "dt=2026-03-02", "Delta Lake"),
        (".hoodie/hoodie.properties", "", "Hudi"),
        ("metadata/v1.metadata.json", "", "Iceberg"),
        ("metadata/00001-9c1f.metadata.json", "data", "Iceberg"),
        ("snapshot/snapshot-1", "", "Paimon"),
        ("dt=2026-03-02/delete_delta_0000002_0000002_0000/bucket_00000", "dt=2026-03-02", "Hive ACID"),
    ],
)
def test_a_table_formats_folder_is_refused_since_it_holds_deleted_rows(bare_site, mark, data, table_format):
    bare_site.write(mark, "{}")
    bare_site.write(f"{data or '.'}/part-0.csv", csv("deleted"))
    with pytest.raises(InputError, match=rf"clicks.* {table_format} format.* clicks\.table"):
        listed(bare_site, data)
    with pytest.raises(InputError, match=table_format):
        list_files(str(bare_site.folder), "clicks/*.csv")
    assert list_files(str(bare_site.folder), "*.toml")


def test_partitions_of_hours_and_of_any_column_are_read_and_pruned(site):
    folders = ["dt=2026030210", "dt=2026-03-02-11", "dt=2026-03-02 12%3A00", "DT=20260302/hour=1/batch"]
    for user, folder in enumerate([*folders, "year=2026/month=3/day=02/hour=10"]):
        site.write(f"{folder}/a.csv", csv(user))
    write_parquet(site, "dt=2026-03-02/modality=Mini%20Video/user_id=folder/a.parquet", user_id=["file"])
    site.write("year=2026/month=03/day=20260302/a.csv", csv("unpruned"))
    for outside in ("dt=2025010100", "year=2025/month=01/day=01"):
        site.write(f"{outside}/a.parquet", "reading this would fail")
    video, mini_video = map(site.settings.tokens.index, ["video", "mini_video"])
    expected = [
        *((str(user), video, march(2)) for user in range(5)),
        ("file", mini_video, march(2)),
        ("unpruned", video, None),
    ]
    assert read_rows(site, "user_id", "token", "partition_day") == expected


def test_what_spark_writes_is_read(site, spark):
    codecs = {"snappy": "json", "lz4": "csv", "deflate": "csv", "bzip2": "json", "gzip": "json", "none": "csv"}
    for codec, file_format in codecs.items():
        rows = spark.sql(
            "SELECT :codec AS user_id, :title AS title, TIMESTAMP_MILLIS(:time) AS event_time, 'video' AS modality",
            args={"codec": codec, "title": 'She said "go", then left', "time": MORNING},
        )
        rows.write.save(str(site.clicks / codec), file_format, header=True, compression=codec)
    (site.clicks / "empty.json.gz").write_bytes(gzip.compress(b""))
    site.write("excel.csv", f'title,{HEADER}"C:\\",excel,{TIME},video')
    assert read_rows(site, "user_id", "time") == [(user, MORNING) for user in sorted([*codecs, "excel"])]


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "pack", "complaint"),
    [
        ("a.csv.zip", zipped, "a.csv.zip is packed with zip"),
        ("a.csv.lz4", lambda text: pa.compress(text, "lz4", asbytes=True), 'Set clicks.compression = "lz4"'),
        ("a.csv.snappy", lambda text: pa.compress(text, "snappy", asbytes=True), "a.csv.snappy: it is not packed as"),
        ("a.csv", gzip.compress, 'Set clicks.compression = "gzip"'),
    ],
)
def test_other_packings_are_refused_by_name(site, name, pack, complaint):
    site.write(name, "").write_bytes(pack(csv("u").encode()))
    assert complaint in refusal(site)


def test_a_packed_file_that_is_cut_short_is_bad_input(site, spark):
    site.write("a.csv.gz", "").write_bytes(gzip.compress(csv("u").encode() * 100_000)[:-300])
    assert ("a.csv.gz" if spark.version >= "4" else "cut short") in refusal(site)


def test_every_json_object_and_key_is_read_wherever_it_stands(site):
    lines = [click("first", context="x" * 70_000), click("a}{b") + click("glued") + " " + click("again")]
    lines += [f"[{click('listed')},", f"{click('last')}]", click("late", Duration=30), click(42.0), click("7.0")]
    lines += [click("junk") + " and more", click("whole") + click("cut")[:20], click({"string": "avro"})]
    lines += [f"[{click('in')}][{click('batches')}] {click('NaN')}", click("python", duration=7, score=float("nan"))]
    site.write("empty.json", "[]")
    site.write("a.jsonl", "\n".join(lines))
    found = {
        (problem or user, duration) for user, problem, duration in read_rows(site, "user_id", "problem", "duration")
    }
    plain = [
        "in",
        "batches",
        "NaN",
        "first",
        "a}{b",
        "glued",
        "again",
        "listed",
        "last",
        "42",
        "7.0",
        "malformed_line",
        "nested_user_id",
    ]
    assert found == {(name, None) for name in plain} | {("late", 30), ("python", 7)}


def test_parquet_types_that_spark_lacks_are_understood_or_left_alone(site):
    for unit, seconds in {"ns": 0.5, "us": 30, "s": 7}.items():
        duration = pa.array([timedelta(seconds=seconds)], pa.duration(unit))
        write_parquet(site, f"{unit}.parquet", user_id=[unit], modality=["video"], duration=duration)
    unused = {"event_id": pa.array([uuid.uuid4().bytes], pa.uuid()), "at": pa.array([1], pa.time64("ns"))}
    nested = pa.array(
        [{"at": datetime.fromtimestamp(MORNING / 1000, UTC)}], pa.struct({"at": pa.timestamp("ns", "UTC")})
    )
    write_parquet(site, "uuid.parquet", user_id=pa.array([7], pa.uint32()), modality=["video"], meta=nested, **unused)
    site.configure(clicks={"duration_unit": "ms", "columns": {"event_time": ["meta.at", "event_time"]}})
    expected = [("7", MORNING, None), ("ns", MORNING, 0.5), ("s", MORNING, 7), ("us", MORNING, 30)]
    assert read_rows(site, "user_id", "time", "duration") == expected
    site.configure(clicks={"columns": {"user_id": ["at", "user_id"]}})
    assert 'uuid.parquet: Spark cannot read "at"' in refusal(site)


@pytest.mark.parametrize(
    ("name", "lines", "complaint"),
    [
        ("a.csv", lambda: csv("u") * 9000 + "x" * (LONGEST_LINE + 1), "a.csv has a line of more than 10 MB"),
        ("a.json", lambda: '{"a":' * 2000 + "1" + "}" * 2000, "a.json has JSON that is nested more than 500 deep"),
    ],
)
def test_a_line_past_a_limit_is_refused_by_name(site, name, lines, complaint):
    site.write(name, lines())
    assert complaint in refusal(site)


def test_brackets_in_text_or_side_by_side_are_not_depth(site):
    deepest = json.loads("[" * (DEEPEST_JSON - 1) + "]" * (DEEPEST_JSON - 1))
    site.write("a.json", click("u", text="[" * 2000, items=[{}] * 2000, deepest=deepest))
    assert read_rows(site) == ["u"]
