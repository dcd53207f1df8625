"""What the workdir needs of S3 and of HDFS."""

import itertools
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from unittest import mock

import pytest
from hdfs_native import Client

from pipeline.artefacts.manifests import Scores
from pipeline.artefacts.retention import discard_expired
from pipeline.artefacts.store import Artefacts
from pipeline.config import Settings
from pipeline.operations.readiness import clicks_are_ready
from pipeline.scoring.bundles import import_bundle
from pipeline.workdir import Workdir
from pipeline.workdir.folder import Folder
from tests.cluster.remote import Timeout, contents
from tests.support.site import Site


def test_a_reader_finds_a_whole_file_while_it_is_being_replaced(remote):
    folder, versions = Folder(remote), [bytes([number]) * 1000 for number in range(15)]
    folder.write("served/hold.json", versions[0])
    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(lambda: [folder.write("served/hold.json", version) for version in versions])
        reader = Folder(remote)
        seen = {
            reader.read("served/hold.json") for _ in itertools.takewhile(lambda _: not writing.done(), versions * 999)
        }
    writing.result()
    assert len(seen) > 1
    assert seen <= set(versions)
    assert contents(remote) == {"served/hold.json": versions[-1]}


def test_what_is_missing_reads_as_nothing_and_can_be_deleted(remote):
    folder = Folder(remote)
    folder.delete("checkpoints/run")
    folder.delete_folder("scores/name")
    assert folder.read("a/b") is None
    assert folder.names("a") == []
    assert not folder.has("a")


def test_old_files_go_but_never_the_newest(remote):
    folder = Folder(remote)
    for name in ("1", "2", "3", "a folder/4"):
        folder.write(f"reports/{name}", b"{}")
    folder.delete_older("reports", time.time() - 600)
    assert len(contents(remote)) == 4
    folder.delete_older("reports", time.time() + 600)
    assert sorted(contents(remote)) == ["reports/3", "reports/a folder/4"]


@pytest.mark.parametrize("name", ["a#b", "a?b", "a;b", "a[b]*"])
def test_a_name_on_hdfs_is_not_read_as_a_url_or_a_pattern(hdfs, name):
    folder = Folder(hdfs)
    folder.write("a", b"other")
    folder.write(name, b"text")
    folder.files.copy_file(folder.path(name), folder.path("copy"))
    folder.delete(name)
    assert contents(hdfs) == {"a": b"other", "copy": b"text"}


def test_a_file_on_hdfs_is_dated_to_the_millisecond(hadoop, hdfs):
    folder = Folder(hdfs)
    folder.write("day/file", b"")
    Client(hadoop.url).set_times(folder.path("day/file"), 1772416800123, 0)
    assert folder.files.get_file_info(folder.path("day/file")).mtime_ns == 1772416800123_000_000
    assert [entry.mtime_ns for entry in folder.entries("day")] == [1772416800123_000_000]


def test_hdfs_can_be_sent_to_an_executor_once_it_is_connected(hdfs):
    Folder(hdfs).write("file", b"")
    folder = Folder(hdfs)
    with pickle.loads(pickle.dumps(folder.files)).open_input_file(folder.path("file")) as file:
        assert file.read() == b""


def test_the_sensor_waits_for_the_days_marker(bare_site, remote):
    settings = bare_site.configure(clicks={"ready_marker": f"{remote}/dt={{day}}/_SUCCESS"}).settings
    Folder(remote).write("dt=2026-03-01/_SUCCESS", b"")
    Folder(remote).write("dt=2026-03-02/part-0.parquet", b"")
    assert [clicks_are_ready(settings, date(2026, 3, day)) for day in (1, 2)] == [True, False]


def test_a_bundle_is_imported_from_another_workdir(bare_site, remote, tmp_path):
    bundle = bare_site.configure(workdir=remote).add_model()
    assert import_bundle(Site(tmp_path / "other").feed, f"{remote}/bundles/{bundle}")["id"] == bundle


def test_a_timeout_in_the_middle_of_a_write_to_s3_leaves_no_empty_file(s3, time_out_main_thread):
    folder = Folder(s3)
    folder.write("index.json", b"old")
    real = folder.files

    def open_and_time_out(path):
        stream = real.open_output_stream(path)
        time_out_main_thread()
        return stream

    files = mock.Mock(wraps=real, type_name="s3", open_output_stream=open_and_time_out)
    with mock.patch.object(Folder, "files", files), pytest.raises(Timeout):
        folder.write("index.json", b"new")
    assert folder.read("index.json") in (b"old", b"new")


def test_folder_markers_on_s3_are_no_artefacts_and_do_not_stay_young_for_ever(s3):
    folder, artefacts = Folder(s3), Artefacts(Workdir(s3))
    folder.files.create_dir(folder.path("scores/killed/attempt/_temporary/0"))
    folder.write("scores/killed_$folder$", b"")
    assert artefacts.names(Scores) == ["killed"]
    discard_expired(artefacts, Settings(), time.time())
    with mock.patch("time.time", return_value=time.time() + 86400):
        assert artefacts.tickets.last_used(Scores, "killed") < time.time() - 80000
    artefacts.discard(Scores, "killed")
    assert list(contents(s3)) == ["scores/killed_$folder$"]
