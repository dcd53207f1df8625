from datetime import timedelta

import pytest

from pipeline.config import Settings, load_settings
from pipeline.errors import InputError


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "feedquota.toml").write_text(text)
        return load_settings(tmp_path / "feedquota.toml")

    return load


def test_settings_at_their_defaults_stay_out_of_the_names_of_stored_rounds():
    assert Settings().clicks.model_dump(exclude_defaults=True) == {}


def test_environment_overrides_the_file_and_paths_start_from_the_file(load, tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDQUOTA_QUOTA__PAGE_SIZE", "12")
    monkeypatch.setenv("FEEDQUOTA_CLICKS__DELAY", "300")
    settings = load(
        '[clicks]\npath = "log"\n[quota]\npage_size = 8\nfloors = {post = 1}\n[spark.conf]\nspark.a.b = true'
    )
    assert settings.quota.page_size == 12
    assert settings.quota.floors == {"post": 1}
    assert settings.workdir == str(tmp_path / "var")
    assert settings.clicks.path == str(tmp_path / "log")
    assert settings.clicks.delay == timedelta(minutes=5)
    assert settings.spark.conf == {"spark.a.b": "true"}
    assert settings.redis.url is None


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[clicks]\nlookback = 3", "clicks.lookback is not a setting. Did you mean lookback_days?"),
        ('timezone = "Mars/Olympus"', "timezone: not a time zone"),
        ('[clicks]\npath = "a"\ntable = "b"', "only one of"),
        ("[quota]\nfloors = {article = 6, video = 5}", "add up to 11"),
        ("[quota]\ncaps = {article = 2, video = 2, mini_video = 2, post = 2}", "add up to 8"),
        ("[quota]\nfloors = {post = 3}\ncaps = {post = 2}", "above its cap"),
        ("[quota]\nfloors = {commercial = 1}", "is not a slot"),
        ('[modalities]\na = "x"\nb = "x"', "2 to 64"),
        ('[modalities]\nVideo = "x"\nvideo = "y"', "stands twice"),
        ("workdir = ", "not valid TOML"),
    ],
)
def test_a_bad_config_is_refused_with_its_cause(load, text, complaint):
    with pytest.raises(InputError, match=complaint):
        load(text)


@pytest.mark.parametrize("name", ["FEEDQUOTA_QUOTAS__PAGE_SIZE", "FEEDQUOTA_QUOTA__PAGESIZE"])
def test_an_unknown_variable_is_an_error(load, monkeypatch, name):
    monkeypatch.setenv(name, "3")
    with pytest.raises(InputError, match=r"no section|not a setting"):
        load("")


@pytest.mark.parametrize(
    "line",
    [
        'url = "http://:hunter2@127.0.0.1"',
        'url = "redis://:hunter2#x@127.0.0.1"',
        'url = "redis://hunter2:1/x@127.0.0.1"',
        'url = "redis://127.0.0.1?passwrd=hunter2"',
        'uri = "redis://:hunter2@127.0.0.1"',
    ],
)
def test_a_password_never_reaches_a_config_error(load, line):
    with pytest.raises(InputError) as raised:
        load(f"[redis]\n{line}")
    assert "hunter2" not in str(raised.value)
