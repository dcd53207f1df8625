"""Storage that is down, or set up wrongly."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import closing
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hdfs_native import Client

from pipeline import shipped
from pipeline.errors import InputError
from pipeline.logs.listing import Location
from pipeline.logs.parquet_files import ParquetLayout
from pipeline.operations.readiness import clicks_are_ready
from pipeline.workdir.folder import Folder
from tests.cluster.daemons import installed
from tests.cluster.remote import upload
from tests.support.proxy import Proxy
from tests.support.site import march
from tests.support.versions import make_version, publish

pytestmark = pytest.mark.usefixtures("s3_jars")


@pytest.fixture
def refusing_address():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def only_line(done, code=2):
    assert done.code == code, done.err
    assert len(done.err.splitlines()) == 1, done.err
    return done.err


def test_a_missing_s3_bucket_is_not_taken_for_an_empty_one(bare_site, s3):
    bare_site.configure(workdir="s3://mistyped/work", clicks={"ready_marker": "s3://mistyped/{day}"})
    assert "has no bucket mistyped. Create it" in only_line(bare_site.cli("models", "list"))
    with pytest.raises(InputError, match="has no bucket mistyped"):
        clicks_are_ready(bare_site.settings, date(2026, 3, 1))


def test_a_wrong_s3_key_is_named_but_not_shown(bare_site, s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    line = only_line(bare_site.configure(workdir=s3).cli("run", "--day", march(1)))
    assert "refuses access to the bucket warehouse. Check AWS_ACCESS_KEY_ID" in line
    assert "not-the-secret" not in line


def test_a_log_in_a_missing_s3_bucket_or_behind_a_wrong_key_is_bad_input(site, s3, monkeypatch):
    site.configure(clicks={"path": "s3a://mistyped/clicks"}).add_model()
    assert "has no bucket mistyped" in only_line(site.cli("run", "--day", march(1)))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "unknown")
    assert "refuses access" in only_line(site.configure(clicks={"path": s3}).cli("run", "--day", march(1)))


def test_sparks_own_failures_on_s3_are_bad_input_too(site, s3, spark):
    spark.sparkContext._jsc.hadoopConfiguration().set("fs.s3a.bucket.locked.secret.key", "wrong")
    for bucket, expected in {"mistyped": "has no bucket mistyped", "locked": "refuses access to the bucket"}.items():
        with pytest.raises(InputError, match=expected), site.feed.spark("read"):
            spark.read.parquet(f"s3://{bucket}/table")


def test_a_spark_without_hadoop_aws_is_told_which_jar_it_lacks(bare_site, monkeypatch, s3):
    monkeypatch.delenv("SPARK_DIST_CLASSPATH")
    bare_site.configure(clicks={"path": upload(bare_site.simulate(days=1).clicks, s3)}).add_model()
    command = [sys.executable, shipped.ENTRY_SCRIPT, "--config", bare_site.config, "run", "--day", str(march(1))]
    done = subprocess.run(command, capture_output=True, text=True)
    [jar] = installed("jars/s3").glob("hadoop-aws-*.jar")
    assert done.returncode == 2
    assert done.stderr.endswith(f'"org.apache.hadoop:hadoop-aws:{jar.stem.rpartition("-")[2]}".\n')


def test_a_rollback_goes_on_while_s3_is_down(bare_site, s3, monkeypatch, refusing_address):
    first, second = make_version(bare_site, 1), make_version(bare_site, 2)
    bare_site.configure(workdir=upload(bare_site.folder / "var", s3))
    for version in (first, second):
        publish(bare_site.feed, version)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{refusing_address}")
    assert f"S3 at http://{refusing_address} does not serve" in only_line(bare_site.cli("models", "list"), code=1)
    done = bare_site.cli("rollback")
    assert bare_site.cli("get", "u0000001", "--json").json["version"] == first.name, done.err
    assert done.code == 0, done.err


def test_a_write_is_one_put_even_to_a_slow_s3(s3, monkeypatch):
    uploads = []

    class Slow(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_HEAD(self):
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def do_PUT(self):
            uploads.append(self.path)
            time.sleep(12)  # the AWS SDK by itself gives up sooner
            self.close_connection = True
            self.do_HEAD()

    with ThreadingHTTPServer(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        Folder("s3://bucket/work").write("served/bundle.json", b"{}")
        server.shutdown()
    assert uploads == ["/bucket/work/served/bundle.json"]


def test_an_hdfs_that_is_down_is_named(bare_site, monkeypatch, refusing_address, tmp_path):
    once = "<property><name>dfs.client.failover.max.attempts</name><value>1</value></property>"
    (tmp_path / "hdfs-site.xml").write_text(f"<configuration>{once}</configuration>")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    done = bare_site.configure(workdir=f"hdfs://{refusing_address}/work").cli("models", "list")
    assert f"Cannot reach hdfs://{refusing_address}/work: Connection refused" in only_line(done, code=1)


def test_hdfs_says_whose_write_it_denies_without_a_java_trace(hdfs, monkeypatch):
    Folder(hdfs).write("file", b"")
    monkeypatch.setenv("HADOOP_USER_NAME", "guest")
    with pytest.raises(OSError, match=r"^Cannot write hdfs:\S+: Permission denied: user=guest, .*drwxr-xr-x$"):
        Folder(hdfs).write("file", b"")


def test_the_name_node_can_come_from_hadoops_own_settings(hadoop, hdfs, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(hadoop.conf))
    Folder(hdfs.replace(hadoop.url, "hdfs://")).write("file", b"text")
    assert Folder(hdfs).read("file") == b"text"


def test_a_file_that_hdfs_will_not_hand_over_is_not_called_damaged(hadoop, hdfs, monkeypatch):
    Folder(hdfs).write("clicks.parquet", b"never read")
    Client(hadoop.url).set_permission(f"{hdfs.removeprefix(hadoop.url)}/clicks.parquet", 0o600)
    monkeypatch.setenv("HADOOP_USER_NAME", "guest")
    location = Location(hdfs)
    with pytest.raises(InputError, match="Permission denied: user=guest") as failure:
        ParquetLayout.of(location, *location.files())
    assert "remove" not in str(failure.value)


@pytest.mark.parametrize(
    "ask",
    [lambda folder: folder.read("private/file"), lambda folder: folder.entries("", recursive=True)],
    ids=["read", "list"],
)
def test_what_hdfs_will_not_show_is_not_taken_for_missing(hadoop, hdfs, monkeypatch, ask):
    Folder(hdfs).write("private/file", b"text")
    Client(hadoop.url).set_permission(Folder(hdfs).path("private"), 0o700)
    monkeypatch.setenv("HADOOP_USER_NAME", "guest")
    with pytest.raises(InputError, match="Permission denied: user=guest"):
        ask(Folder(hdfs))


def test_a_workdir_on_hdfs_may_be_written_with_one_slash(bare_site, hadoop, hdfs, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(hadoop.conf))
    bundle = bare_site.configure(workdir=hdfs.replace(hadoop.url, "hdfs:")).add_model()
    assert Folder(hdfs).names("bundles") == [bundle]


def test_a_name_node_without_a_port_is_on_hadoops_default_one(hadoop, hdfs):
    with closing(Proxy(int(hadoop.url.rpartition(":")[2]), port=8020)):
        Folder(hdfs.replace(hadoop.url, "hdfs://127.0.0.1")).write("file", b"text")
    assert Folder(hdfs).read("file") == b"text"


def test_a_name_without_a_port_may_be_a_name_service_of_hdfs(hadoop, hdfs, monkeypatch, tmp_path):
    settings = {
        "dfs.ha.namenodes.localhost": "one",
        "dfs.namenode.rpc-address.localhost.one": hadoop.url.removeprefix("hdfs://"),
    }
    lines = (f"<property><name>{name}</name><value>{value}</value></property>" for name, value in settings.items())
    (tmp_path / "hdfs-site.xml").write_text(f"<configuration>{''.join(lines)}</configuration>")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    Folder(hdfs.replace(hadoop.url, "hdfs://localhost")).write("file", b"text")
    assert Folder(hdfs).read("file") == b"text"
