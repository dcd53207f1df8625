"""The manual against the code."""

import json
import re
import shlex
import zlib
from pathlib import Path
from unittest import mock

import pytest
import typer
from prometheus_client import CollectorRegistry
from pydantic import BaseModel

from feedquota_client import QuotaReader
from pipeline.cli.main import app
from pipeline.config import Settings, load_settings
from tests.support.versions import make_version, publish

ROOT = Path(__file__).parents[1]
CLIENT_PAGES = sorted(ROOT.glob("clients/*/README.md"))
PAGES = {page: page.read_text() for page in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md")), *CLIENT_PAGES]}
LIKE_CLICKS = ("where", "exclude", "format", "compression", "options")
KEY_FORMAT = PAGES[ROOT / "docs/key-format.md"]


def blocks(language):
    return [block for text in PAGES.values() for block in re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)]


def vectors(heading):
    table = KEY_FORMAT[KEY_FORMAT.index(heading) :].partition("\n\n")[0].splitlines()[2:]
    assert table
    return [[cell.strip() for cell in row.strip("|").split("|")] for row in table]


def numbers(row):
    return [list(map(int, cell.split(","))) for cell in row]


def test_the_worked_cases_of_the_key_format_are_among_the_vectors():
    shared = json.loads((ROOT / "clients/vectors.json").read_text())

    def cases(section, *names):
        return [[case[name] for name in names] for case in shared[section]]

    for user, *hashed in vectors("| user id | crc32"):
        assert [user, *map(int, hashed)] in cases("hashes", "user_id", "crc32", "bucket", "point", "draw", "daily_draw")
    rounding = cases("rounding", "shares", "count", "floors", "caps", "closest", "amounts", "sampled")
    for shares, [count], floors, caps, closest, amounts, *drawn in map(numbers, vectors("| shares | n |")):
        assert [shares, count, floors, caps, closest, amounts, drawn] in rounding
    for row in map(numbers, vectors("| shares | counts |")):
        assert row in cases("supply", "shares", "counts", "limits", "served")


def test_the_readme_exports_a_readers_stats_to_prometheus(server):
    reader, registry = QuotaReader.from_url(server.url, deadline=5), CollectorRegistry()
    [example] = [block for block in blocks("python") if "prometheus_client" in block]
    with mock.patch("prometheus_client.core.REGISTRY", registry):
        exec(example, {"reader": reader})
    reader.get("u")
    labels = {"feed": "feedquota", "source": "unavailable", "reason": "not_published"}
    assert registry.get_sample_value("feedquota_reader_lookups_total", labels) == 1
    assert registry.get_sample_value("feedquota_reader_breaker_open") == 0


def test_the_reader_understands_keys_written_from_the_specification(server):
    server.client.set("feedquota:{control}:pointer", blocks("json")[0])
    server.client.hset("feedquota:9a1b2c3d:2502", mapping={"u42": "0|0,6,3,1|400,6100,3000,500|more", "": 1})
    quota = QuotaReader.from_url(server.url, deadline=5).get("u42")
    assert quota.counts == {"article": 0, "video": 6, "mini_video": 3, "post": 1}


def test_the_publisher_writes_the_keys_of_the_specification(bare_site, server):
    publish(bare_site.feed, make_version(bare_site, 1))
    pointer, specified = json.loads(server.client.get("feedquota:{control}:pointer")), json.loads(blocks("json")[0])
    assert pointer.keys() >= specified.keys()
    assert pointer["arms"][0].keys() >= specified["arms"][0].keys()
    bucket = server.client.hgetall(f"feedquota:{pointer['copy']}:{zlib.crc32(b'u0000001') % pointer['buckets']}")
    assert re.fullmatch(r"0\|(\d+,){3}\d+\|(\d+,){3}\d+", bucket["u0000001"])
    assert int(bucket[""]) == len(bucket) - 1


def test_the_configuration_page_has_every_setting_and_no_other():
    settings = set()
    for name, field in Settings.model_fields.items():
        is_section = isinstance(field.default, BaseModel)
        settings |= {f"{name}.{key}" for key in type(field.default).model_fields} if is_section else {name}
    settings = {re.sub(r"^impressions\..*", "impressions", name) for name in settings}  # it has the keys of clicks
    settings -= {f"{name}.{key}" for name in ("items", "users") for key in LIKE_CLICKS}
    first_cells = re.findall(r"^\| (`.*?) \|", PAGES[ROOT / "docs/configuration.md"], re.MULTILINE)
    assert set(re.findall(r"`(.+?)`", " ".join(first_cells))) == settings


@pytest.mark.parametrize("block", blocks("toml"))
def test_config_examples_load(block, tmp_path):
    (tmp_path / "example.toml").write_text(block)
    assert load_settings(tmp_path / "example.toml").model_fields_set > {"workdir"}


def test_every_command_and_flag_in_the_manual_exists():
    lines = re.findall(r"(?:^|`)feedquota ([^`\n#]+)", "\n".join(blocks("sh")) + "\n", re.MULTILINE)
    lines += [line for text in PAGES.values() for line in re.findall(r"`feedquota ([^`]+)`", text)]
    assert len(lines) > 40
    for line in lines:
        command, words = typer.main.get_command(app), shlex.split(re.sub(r"^--config \S+ ", "", line))
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        assert not hasattr(command, "commands") or words in ([], ["--help"], ["--version"], ["COMMAND"]), line
        flags = {"--help"}.union(*(parameter.opts for parameter in command.params))
        assert {word for word in words if word.startswith("--")} <= flags, line


def test_the_glossary_uses_no_word_before_it_defines_it():
    rows = re.findall(r"^\| (?!word )(.+?) \| (.+) \|$", PAGES[ROOT / "docs/glossary.md"], re.MULTILINE)
    assert len(rows) > 20
    for number, (word, meaning) in enumerate(rows):
        later = [one for words, _ in rows[number + 1 :] for one in words.split(", ")]
        assert not [one for one in later if re.search(rf"\b{one}s?\b", meaning, re.IGNORECASE)], word


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / file).resolve() if file else page
            assert target.exists(), f"{page.name}: {file}"
            headings = re.findall(r"^#+ (.+)", PAGES.get(target, ""), re.MULTILINE)
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
