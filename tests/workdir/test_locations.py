from unittest import mock

import pytest

from pipeline.errors import InputError
from pipeline.files import locate
from pipeline.workdir.folder import Folder


@pytest.mark.parametrize("location", ["oss://bucket/a", "wasbs://user:hunter2@account/a", "dbfs:///a"])
def test_a_scheme_that_only_spark_knows_names_the_way_out(location):
    with pytest.raises(InputError, match=r"Use a local path, s3://, s3a:// or hdfs://") as raised:
        locate(location)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("workdir", ["s3://key:hunter2@bucket/a", "s3a://key:hun/ter2@bucket/a"])
def test_keys_in_the_workdirs_uri_are_refused_and_not_repeated(bare_site, workdir):
    done = bare_site.configure(workdir=workdir).cli("models", "list")
    assert done.code == 2 and "AWS_SECRET_ACCESS_KEY" in done.err and "ter2" not in done.err


def test_deleting_forgives_a_plain_error_as_libhdfs_raises_only_for_a_missing_file(tmp_path):
    folder = Folder(str(tmp_path))
    folder.write("present", b"")
    files = mock.Mock(wraps=folder.files, delete_file=mock.Mock(side_effect=OSError("HDFS Delete failed")))
    with mock.patch.object(Folder, "files", files):
        folder.delete("missing")
        with pytest.raises(OSError, match="Delete failed"):
            folder.delete("present")
