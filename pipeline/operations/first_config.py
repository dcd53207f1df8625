"""What `init` finds in a log and in an items table."""

import glob
import logging
import os
from dataclasses import dataclass, field
from pathlib import Path
from zoneinfo import ZoneInfo

import pyspark
from pyspark.sql import SparkSession

from pipeline.config import config_file, load_settings
from pipeline.config.clicks import ClickSettings
from pipeline.config.loading import read_overrides
from pipeline.config.spark import SparkSettings
from pipeline.config.tables import ItemSettings
from pipeline.files import _require_normalised
from pipeline.logs.proposing.clicks import propose_log
from pipeline.logs.proposing.items import propose_items, propose_join
from pipeline.logs.proposing.modalities import propose_tokens
from pipeline.logs.proposing.proposal import Found, Proposal
from pipeline.spark import explain_spark_errors, session

_log = logging.getLogger(__name__)

_JAR_SETTINGS = ("spark.jars", "spark.driver.extraClassPath")


@dataclass
class FirstConfig:
    sections: dict[str, dict[str, Found]] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)


def propose_config(log: str | None, items: str | None, file: Path) -> FirstConfig:
    """The settings for `file`. Those that FEEDQUOTA_ variables give are kept, and used to read the rest."""
    locations = list(filter(None, (log, items)))
    for location in locations:
        _require_normalised(location)
    existing = config_file()
    given = load_settings().spark if existing and existing.exists() else read_overrides("spark", SparkSettings)
    jars = _jars_for(locations, given)
    of_log = Proposal(read_overrides("clicks", ClickSettings), log or "")
    of_items = Proposal(read_overrides("items", ItemSettings), items or "")
    with explain_spark_errors(f"read {' and '.join(locations)}"):
        spark = session(given.model_copy(update={"conf": given.conf | jars}), ZoneInfo("UTC"))
        tokens = _look(spark, of_log, of_items)
    config = FirstConfig()
    for proposal, flag in ((of_log, "--log"), (of_items, "--items")):
        if proposal.path:
            path = Found(_as_seen_from(file, proposal.path), f"from {flag}")
            config.sections[proposal.section] = {"path": path} | proposal.found
            config.doubts += proposal.doubts
    if len({token.value for token in tokens.values()} - {""}) >= 2:
        config.sections["modalities"] = tokens
    elif tokens:
        config.doubts.append("The files that were read have fewer than two modalities. List yours under [modalities].")
    if jars:
        config.sections["spark.conf"] = {key: Found(value, "lets Spark read S3") for key, value in jars.items()}
    return config


def _look(spark: SparkSession, of_log: Proposal[ClickSettings], of_items: Proposal[ItemSettings]) -> dict[str, Found]:
    """Fill in the proposals that have a path, and return the tokens."""
    if not of_items.path:
        return propose_tokens(of_log, propose_log(spark, of_log, with_items=False))
    clicks = None
    if of_log.path:
        folder, inner = (path if "://" in path else os.path.abspath(path) for path in (of_log.path, of_items.path))  # noqa: PTH100
        if inner.startswith(folder := f"{folder.rstrip('/')}/"):
            of_log.exclude([glob.escape(inner.removeprefix(folder).rstrip("/"))], "that is the items table")
        clicks = propose_log(spark, of_log, with_items=True)
    table = propose_items(spark, of_items)
    propose_join(spark, of_items, table, of_log, clicks)
    return propose_tokens(of_items, table)


def _as_seen_from(file: Path, location: str) -> str:
    is_fixed = "://" in location or Path(location).is_absolute()
    return location if is_fixed else os.path.relpath(location, file.parent)


def _jars_for(locations: list[str], spark: SparkSettings) -> dict[str, str]:
    """The setting that lets Spark read S3. The one that pip installs lacks the connector for its own Hadoop."""
    jars = Path(os.environ.get("SPARK_HOME") or pyspark.__path__[0], "jars")
    hadoop = next(jars.glob("hadoop-client-api-*.jar"), None)
    has_connector = any(jars.glob("hadoop-aws-*")) or any(key.startswith(_JAR_SETTINGS) for key in spark.conf)
    if hadoop is None or has_connector or not any(one.startswith(("s3://", "s3a://")) for one in locations):
        return {}
    _log.info("To read S3, Spark fetches hadoop-aws and the AWS SDK. The first time, that is 670 MB.")
    return {"spark.jars.packages": f"org.apache.hadoop:hadoop-aws:{hadoop.stem.rpartition('-')[2]}"}
