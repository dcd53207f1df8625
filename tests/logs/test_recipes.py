"""The configs of docs/recipes.md, and what `init` proposes, on each tool's export."""

import re
import tomllib
from functools import partial
from pathlib import Path

import pytest

from tests.logs import exports
from tests.support.logs import MORNING, read_rows

PAGE = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
RECIPES = dict(re.findall(r"^## (.+?)\n.*?```toml\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE))

MINUTE = 60_000
CLICKS = [
    ("d3", MORNING + 5 * MINUTE + 250, "post", 8.0),
    ("u1", MORNING + 1 * MINUTE + 250, "video", 30.0),
    ("u1", MORNING + 2 * MINUTE + 250, "article", 45.5),
    ("u2", MORNING + 6 * MINUTE + 250, "video", None),
]

# Each export's recipe, what writes it, and the changes that the recipe's text asks for. None removes a setting.
EXPORTS = {
    "ga4-json": ("GA4 and Firebase", exports.ga4, {}),
    "ga4-parquet": ("GA4 and Firebase", partial(exports.ga4, ending="parquet"), {}),
    "ga4-avro": ("GA4 and Firebase", partial(exports.ga4, ending="avro"), {}),
    "snowplow-tsv": ("Snowplow's enriched TSV", exports.snowplow_tsv, {}),
    "snowplow-json": ("Snowplow as JSON", exports.snowplow_json, {}),
    "segment": ("Segment", exports.segment, {}),
    "amplitude": ("Amplitude", exports.amplitude, {}),
    "kafka-json": ("Kafka Connect", exports.kafka_connect, {}),
    "kafka-avro": ("Kafka Connect", partial(exports.kafka_connect, ending="avro"), {}),
    "firehose": ("Firehose", exports.firehose, {}),
    "firehose-gzip": ("Firehose", partial(exports.firehose, gzipped_records=True), {"compression": "gzip"}),
    "redshift": ("Redshift", exports.redshift, {}),
    "redshift-header": (
        "Redshift",
        partial(exports.redshift, options=["HEADER", "ADDQUOTES", "GZIP"]),
        {"options": {"sep": "|", "escape": "\\"}},
    ),
    "redshift-parquet": ("Redshift", partial(exports.redshift, options=["PARQUET"]), {"format": None, "options": None}),
}
WITHOUT_HEADER = ["snowplow-tsv", "redshift"]
OF_UNKNOWN_ZONE = ["redshift-header", "redshift-parquet"]
# `make test` has time for `init` on one export of each tool.
FIRST_OF_A_TOOL = ["ga4-json", "snowplow-json", "segment", "amplitude", "kafka-json", "firehose", "redshift"]


def for_init(names):
    return [pytest.param(name, marks=() if name in FIRST_OF_A_TOOL else pytest.mark.slow) for name in names]


@pytest.fixture
def site(site, spark, export):
    """Its log is the export."""
    if export.endswith("avro") and spark.version < "4":
        pytest.skip("this Spark needs a jar to read Avro")
    _, write, _ = EXPORTS[export]
    write(site.clicks)
    return site


def init(site):
    """The config's values, and the warnings."""
    site.config.unlink()
    result = site.cli("init", "--log", site.clicks)
    assert result.code == 0, result.err
    return tomllib.loads(site.config.read_text()), result.err


def clicks_of(site):
    """Each row's user, time, modality and duration. No row may be bad or lack its item."""
    rows = read_rows(site, "user_id", "time", "token", "duration", "has_item", "problem")
    assert {row[4:] for row in rows} == {(True, None)}, rows
    tokens = sorted(site.settings.tokens)
    return [(user, time, tokens[token], duration) for user, time, token, duration, *_ in rows]


def test_every_recipe_has_an_export():
    assert {recipe for recipe, *_ in EXPORTS.values()} == set(RECIPES)


@pytest.mark.parametrize("export", EXPORTS)
def test_a_recipe_reads_the_clicks_of_its_tools_export(site, export):
    recipe, _, changes = EXPORTS[export]
    site.configure(clicks=tomllib.loads(RECIPES[recipe])["clicks"] | changes | {"path": "clicks"})
    assert clicks_of(site) == CLICKS


@pytest.mark.parametrize("export", for_init(export for export in EXPORTS if export not in WITHOUT_HEADER))
def test_init_finds_the_same_clicks_whatever_the_feeds_time_zone(site, export):
    written, warnings = init(site)
    site.configure(**written | {"timezone": "Asia/Shanghai"})
    if export in OF_UNKNOWN_ZONE:
        assert 'clicks.timezone = "UTC"' in warnings
        site.configure(clicks={"timezone": "UTC"})
    # A click that is also in an intraday table has its item id, so a round counts it once.
    assert set(clicks_of(site)) == set(CLICKS)


@pytest.mark.parametrize("export", for_init(WITHOUT_HEADER))
def test_init_asks_for_the_user_and_the_zone_of_an_export_without_a_header(site):
    written, warnings = init(site)
    assert written["clicks"]["options"]["header"] is False
    assert "Fill in user_id" in warnings
    assert "clicks.timezone" in warnings
