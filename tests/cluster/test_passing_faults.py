"""An S3 that fails for a while is tried again, or named. A sound file is never blamed for it."""

import pickle
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.errors import FeedquotaError, InputError
from pipeline.files import s3 as s3_files
from pipeline.logs.listing import Location
from pipeline.logs.packing import read_head
from pipeline.logs.parquet_files import ParquetLayout
from pipeline.workdir.folder import Folder
from tests.cluster.faulty_s3 import DENIED, EXPIRED, SLOW_DOWN, FaultyS3

pytestmark = pytest.mark.usefixtures("s3_jars")

CSV = b"user_id\n" + b"u1\n" * 200  # pyarrow has room only for an error that is no longer than the file
NAMED = pytest.mark.parametrize(
    ("error", "name"), [(SLOW_DOWN, "is overloaded"), (DENIED, "refuses access"), (EXPIRED, "expired")]
)


@pytest.fixture
def log(s3):
    parquet = pa.BufferOutputStream()
    pq.write_table(pa.table({"user_id": ["u1"]}), parquet)
    Folder(s3).write("clicks.parquet", parquet.getvalue().to_pybytes())
    Folder(s3).write("clicks.csv", CSV)
    return s3


@pytest.fixture
def faulty(log, s3_server, monkeypatch):
    with closing(FaultyS3(s3_server.port)) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server


@pytest.fixture
def few_tries(monkeypatch):
    monkeypatch.setattr(s3_files, "_RETRIES", 1, raising=False)


def read(location, ending):
    [file] = location.files(f"*.{ending}")
    return ParquetLayout.of(location, file) if ending == "parquet" else read_head(None, location, file)


def test_a_burst_of_503s_from_s3_is_outlasted_on_the_driver_and_on_an_executor(log, faulty):
    location = Location(log)
    for reader in (location, pickle.loads(pickle.dumps(location))):
        faulty.fail(SLOW_DOWN, "clicks.parquet", times=5)
        assert read(reader, "parquet").fields[0].name == "user_id"


def test_a_burst_of_503s_on_the_first_contact_with_s3_is_outlasted(log, faulty):
    faulty.fail(SLOW_DOWN, "", times=6)
    assert Folder(log).read("clicks.csv") == CSV


@NAMED
@pytest.mark.parametrize("methods", [["HEAD", "GET"], ["GET"]], ids=["on opening", "on reading"])
@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_a_lasting_fault_of_s3_is_named_and_the_file_is_not_blamed(
    log, faulty, few_tries, error, name, methods, ending
):
    faulty.fail(error, f"clicks.{ending}", methods=methods)
    with pytest.raises(FeedquotaError, match=name) as failure:
        read(Location(log), ending)
    assert "remove" not in str(failure.value)


@NAMED
def test_a_fault_of_s3_under_the_workdir_is_named(bare_site, log, faulty, few_tries, error, name):
    faulty.fail(error, "bundle")
    assert name in bare_site.configure(workdir=log).cli("models", "list").err


@NAMED
def test_a_fault_of_s3_under_spark_is_named(site, spark, log, faulty, error, name):
    options = {"fs.s3.impl.disable.cache": "true", "fs.s3a.attempts.maximum": "1", "fs.s3a.retry.limit": "1"}
    options |= {"fs.s3a.retry.throttle.limit": "1"}
    faulty.fail(error, "clicks.parquet", methods=["GET"])
    with pytest.raises(FeedquotaError, match=name) as failure, site.feed.spark("read"):
        spark.read.options(**options).schema("user_id STRING").parquet(f"{log}/clicks.parquet").collect()
    assert "remove" not in str(failure.value)


def test_a_file_on_s3_that_is_really_damaged_is_still_blamed(s3):
    Folder(s3).write("clicks.parquet", b"PAR1 and no more")
    with pytest.raises(InputError, match="Repair or remove the file"):
        read(Location(s3), "parquet")
