import errno
from unittest import mock

import pytest

from pipeline.errors import FeedquotaError, InputError
from pipeline.files import locate
from pipeline.logs.listing import Location
from pipeline.logs.parquet_files import ParquetLayout


@pytest.mark.parametrize("location", ["oss://bucket/a", "wasbs://user:hunter2@account/a", "dbfs:///a"])
def test_a_scheme_that_only_spark_knows_names_the_way_out(location):
    with pytest.raises(InputError, match=r"Use a local path, s3://, s3a:// or hdfs://") as raised:
        locate(location)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("workdir", ["s3://key:hunter2@bucket/a", "s3a://key:hun/ter2@bucket/a"])
def test_keys_in_the_workdirs_uri_are_refused_and_not_repeated(bare_site, workdir):
    done = bare_site.configure(workdir=workdir).cli("models", "list")
    assert done.code == 2
    assert "AWS_SECRET_ACCESS_KEY" in done.err
    assert "ter2" not in done.err


@pytest.mark.parametrize("workdir", ["dbfs:/a", "DBFS:/a", "s3:/bucket/a", "s3:bucket/a", "gs:/bucket/a"])
@pytest.mark.parametrize("from_variable", [False, True])
def test_a_scheme_without_its_two_slashes_is_never_a_local_folder(bare_site, monkeypatch, workdir, from_variable):
    if from_variable:
        monkeypatch.setenv("FEEDQUOTA_WORKDIR", workdir)
    else:
        bare_site.configure(workdir=workdir)
    done = bare_site.cli("models", "list")
    assert done.code == 2
    assert f"{workdir.partition(':')[0].lower()}:" in done.err


@pytest.mark.parametrize(
    ("written", "meant"),
    [("hdfs:/x", "hdfs:///x"), ("file:/x", "file:///x"), ("HDFS://Host/X", "hdfs://Host/X"), ("/a:/b", "/a:/b")],
)
def test_hadoops_spellings_of_a_location_are_understood_in_every_setting(bare_site, written, meant):
    log = {"path": written, "ready_marker": written}
    settings = bare_site.configure(workdir=written, clicks=log, impressions=log, lab={"path": written}).settings
    found = [settings.workdir, settings.lab.path, *(one.path for one in settings.logs), settings.clicks.ready_marker]
    assert found == [meant] * 5


def test_a_local_name_may_have_a_colon(bare_site):
    assert bare_site.configure(workdir="run:1/var").settings.workdir == str(bare_site.folder / "run:1/var")


@pytest.mark.parametrize(
    ("arguments", "way_out"),
    [
        (["erase", "--file", "hdfs:/requests.txt"], "Write hdfs:///requests.txt"),
        (["init", "new.toml", "--log", "s3:/clicks"], "needs two slashes"),
        (["init", "dbfs:/feedquota.toml"], "local disk"),
    ],
)
def test_an_argument_with_a_scheme_is_never_a_local_path(bare_site, monkeypatch, arguments, way_out):
    monkeypatch.chdir(bare_site.folder)
    done = bare_site.cli(*arguments)
    assert done.code == 2
    assert way_out in done.err


def test_hdfs_is_refused_without_its_extra():
    with mock.patch("pipeline.files.find_spec", return_value=None), mock.patch("pipeline.files.fs") as pyarrow:
        with pytest.raises(InputError, match=r"feedquota\[hdfs\]"):
            locate("hdfs://127.0.0.1:1/a")
        assert not pyarrow.mock_calls


def test_a_disk_that_fails_is_not_blamed_on_the_file(tmp_path):
    (tmp_path / "clicks.parquet").write_bytes(b"never read")
    location = Location(str(tmp_path))
    stale = mock.patch("pyarrow.parquet.read_metadata", side_effect=OSError(errno.ESTALE, "Stale file handle"))
    with stale, pytest.raises(FeedquotaError, match="Stale file handle") as failure:
        ParquetLayout.of(location, *location.files())
    assert "remove" not in str(failure.value)
