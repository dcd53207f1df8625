"""`feed`, `extends`, and a folder of feeds."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pipeline.config import Settings, load_settings
from pipeline.config.folder import load_folder
from pipeline.errors import InputError
from pipeline.feed import Feed
from pipeline.reporting.metrics import export_metrics


@pytest.fixture
def write(tmp_path):
    def write(name, *lines):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("\n".join(lines))
        return tmp_path / name

    return write


def places(settings):
    return settings.workdir, settings.redis.namespace, settings.label


def test_a_name_gives_defaults_that_the_feeds_own_file_overrides(write, tmp_path):
    assert places(load_settings(write("a.toml"))) == (f"{tmp_path}/var", "feedquota", "feedquota")
    assert places(load_settings(write("a.toml", 'redis.namespace = "x"'))) == (f"{tmp_path}/var", "x", "x")
    assert places(load_settings(write("a.toml", 'feed = "news"'))) == (f"{tmp_path}/var-news", "news", "news")
    own = write("a.toml", 'feed = "news"', 'workdir = "w"', 'redis.namespace = "x"')
    assert places(load_settings(own)) == (f"{tmp_path}/w", "x", "news")


def test_a_chain_is_laid_in_order_and_each_path_starts_from_its_own_file(write, tmp_path, monkeypatch):
    write("top/a.toml", 'clicks = { path = "log", lookback_days = 1, delay = 1 }', "quota.page_size = 4")
    write("mid/b.toml", 'extends = "../top/a.toml"', 'clicks = { ready_marker = "done", lookback_days = 2 }')
    own = write("c.toml", 'extends = "mid/b.toml"', "clicks.delay = 3")
    monkeypatch.setenv("FEEDQUOTA_QUOTA__PAGE_SIZE", "5")
    settings = load_settings(own)
    assert settings.clicks.path == f"{tmp_path}/top/log"
    assert settings.clicks.ready_marker == f"{tmp_path}/mid/done"
    assert settings.clicks.lookback_days == 2
    assert settings.clicks.delay.seconds == 3
    assert settings.quota.page_size == 5
    assert Settings(**settings.model_dump()).extends is None  # so that whoever is handed them reads no file


def test_a_feed_never_inherits_its_parents_name_workdir_or_namespace(write, tmp_path):
    write("a.toml", 'feed = "news"', 'workdir = "w"', 'redis = { namespace = "x", lease = 7 }')
    named = load_settings(write("b.toml", 'extends = "a.toml"', 'feed = "video"'))
    assert (*places(named), named.redis.lease.seconds) == (f"{tmp_path}/var-video", "video", "video", 7)
    unnamed = load_settings(write("b.toml", 'extends = "a.toml"'))
    assert places(unnamed) == (f"{tmp_path}/var", "feedquota", "feedquota")


def test_a_feed_can_be_rid_of_its_parents_slots(write):
    write("a.toml", 'modalities = { a = "a", b = "b" }', "quota = { floors = { a = 1 }, page_size = 4 }")
    own = write("b.toml", 'extends = "a.toml"', 'modalities = { c = "c", b = "b" }', "quota.floors = {}")
    settings = load_settings(own)
    assert settings.slots == ["c", "b"]
    assert settings.quota.floors == {}
    assert settings.quota.page_size == 4


@pytest.mark.parametrize(
    ("parent", "own", "expected"),
    [
        ('path = "/p"', 'table = "t"', (None, "t", None)),
        ('table = "t"', 'path = "/p"', ("/p", None, None)),
        ('path = "/p"', 'query = "q"', (None, None, "q")),
        ('path = "/p", query = "q", views = { v = "*" }', 'path = "/other"', ("/other", None, "q")),
        ('path = "/p", query = "q", views = { v = "*" }', 'table = "t"', (None, "t", None)),
    ],
)
def test_a_feeds_log_replaces_its_parents(write, parent, own, expected):
    write("a.toml", f"clicks = {{ {parent} }}")
    clicks = load_settings(write("b.toml", 'extends = "a.toml"', f"clicks = {{ {own} }}")).clicks
    assert (clicks.path, clicks.table, clicks.query) == expected


@pytest.mark.parametrize(
    ("parent", "complaint"),
    [
        ('extends = "b.toml"', r"circle: \S+/b.toml extends \S+/a.toml extends \S+/b.toml"),
        ('extends = "a.toml"', "circle"),
        ('extends = "link/a.toml"', "circle"),
        ('extends = "gone.toml"', r"Cannot read \S+/gone.toml: .* Correct extends in \S+/a.toml"),
        ('extends = ["x.toml"]', "a.toml: extends must be the path of one local file"),
        ("workdir = ", "a.toml is not valid TOML"),
        ("quota.pagesize = 3", "a.toml: quota.pagesize is not a setting"),
        ("redis = 3", "a.toml: redis"),
        ('airflow.on_failure_callback = "alerts"', "a.toml: airflow.on_failure_callback: write the dotted path"),
    ],
)
def test_a_broken_parent_is_named(write, tmp_path, parent, complaint):
    (tmp_path / "link").symlink_to(tmp_path)
    write("a.toml", parent)
    with pytest.raises(InputError, match=complaint):
        load_settings(write("b.toml", 'feed = "news"', 'extends = "a.toml"'))


@pytest.mark.parametrize("name", ['""', '"News"', '"../x"', '"a:b"', '"a.b"', '"{a}"', r'"a\n"', f'"{"a" * 41}"', "3"])
def test_a_name_that_is_unfit_for_ids_keys_or_paths_is_refused(write, name):
    with pytest.raises(InputError, match=r"a\.toml: feed: [^\n]+$"):
        load_settings(write("a.toml", f"feed = {name}"))


@pytest.mark.parametrize("variable", ["WORKDIR", "REDIS__NAMESPACE", "FEED", "EXTENDS"])
def test_no_variable_can_make_two_feeds_one(write, monkeypatch, variable):
    monkeypatch.setenv(f"FEEDQUOTA_{variable}", "shared")
    with pytest.raises(InputError, match=f"FEEDQUOTA_{variable} is set"):
        load_settings(write("a.toml", 'feed = "news"'))


@pytest.mark.parametrize(
    ("one", "other", "shared"),
    [
        ('feed = "x"', 'feed = "x"\nworkdir = "w"\nredis.namespace = "n"', 'name, "x"'),
        ("", 'workdir = "w"\nredis.namespace = "n"', "DAG ids"),
        ('feed = "x"', 'feed = "y"\nworkdir = "./var-x/"', "workdir"),
        ('feed = "x"\nworkdir = "s3://b/w/"', 'feed = "y"\nworkdir = "s3a://b/w"', "workdir"),
        ('feed = "x"', 'feed = "y"\nredis.namespace = "x"', 'redis.namespace, "x"'),
    ],
)
def test_two_feeds_that_collide_are_both_left_out(write, tmp_path, one, other, shared):
    files, sound = [write("a.toml", one), write("b.toml", other)], write("c.toml", 'feed = "sound"')
    feeds, problems = load_folder(tmp_path)
    assert list(feeds) == [sound]
    for file, rival, problem in zip(files, reversed(files), problems, strict=True):
        assert problem.startswith(f"{file}: {rival.name} has the same {shared}")


def test_feeds_on_different_servers_may_have_one_namespace(write, tmp_path):
    for port, name in enumerate("ab", 1):
        write(f"{name}.toml", f'feed = "{name}"', f'redis = {{ url = "redis://127.0.0.1:{port}", namespace = "n" }}')
    assert load_folder(tmp_path)[1] == []


def test_a_folder_needs_feeds_and_a_command_must_choose_one(write, tmp_path, monkeypatch):
    write("_shared.toml")
    assert load_folder(tmp_path) == ({}, [f"{tmp_path} has no feeds. Put a .toml file in it for each."])
    monkeypatch.setenv("FEEDQUOTA_CONFIG", str(tmp_path))
    with pytest.raises(InputError, match="Choose one with `feedquota --config"):
        load_settings()


def test_each_feed_has_its_own_group_at_the_gateway(write):
    groups = {}

    class Gateway(BaseHTTPRequestHandler):
        def do_PUT(self):
            groups[self.path] = self.rfile.read(int(self.headers["Content-Length"])).decode()
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        write("_shared.toml", f'metrics.pushgateway = "http://127.0.0.1:{gateway.server_port}"')
        for name in ("news", "video"):
            threading.Thread(target=gateway.handle_request, daemon=True).start()
            config = write("a.toml", f'feed = "{name}"', 'extends = "_shared.toml"', 'redis.namespace = "same"')
            export_metrics(Feed.open(config))
    for name in ("news", "video"):
        assert f'{{feed="{name}"}}' in groups[f"/metrics/job/feedquota/feed/{name}"]
