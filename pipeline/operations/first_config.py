"""The config that `init` writes: the template, filled in with what a log suggests."""

import json
import logging
import os
import re
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import pyspark

from pipeline import shipped
from pipeline.config import config_file, load_settings
from pipeline.config.clicks import REQUIRED_COLUMNS
from pipeline.config.spark import SparkSettings
from pipeline.files import _require_normalised
from pipeline.logs.proposal import Proposal, propose
from pipeline.spark import explain_spark_errors, session

_log = logging.getLogger(__name__)

_JAR_SETTINGS = ("spark.jars", "spark.driver.extraClassPath")


def config_for(log: str, file: Path) -> tuple[str, dict[str, Any]]:
    """The text of `file`, and what was proposed in it."""
    _require_normalised(log)
    existing = config_file()
    given = SparkSettings() if existing and not existing.exists() else load_settings().spark
    jars = _jars_for(log, given)
    if jars:
        _log.info("To read S3, Spark fetches hadoop-aws and the AWS SDK. The first time, that is 670 MB.")
    spark_settings = given.model_copy(update={"conf": given.conf | jars})
    with explain_spark_errors(f"read {log}"):
        proposal = propose(session(spark_settings, ZoneInfo("UTC")), log)
    _warn_of_gaps(proposal)
    is_fixed = "://" in log or Path(log).is_absolute()
    clicks = {"path": log if is_fixed else os.path.relpath(log, file.parent)} | proposal.clicks

    text = shipped.CONFIG_TEMPLATE.read_text(encoding="utf-8")
    text = re.sub(rf"(?m)^# ({'|'.join(clicks)}) = .*\n", "", text)
    text = re.sub(r"(?m)^path = .*\n", lambda _: _entries(clicks), text, count=1)
    text = _with_section(text, "clicks.columns", proposal.columns)
    text = text.replace("[spark.conf]\n", f"[spark.conf]\n{_entries(jars)}")
    if _has_enough_slots(proposal):
        text = _with_section(text, "modalities", proposal.modalities)
    return text, clicks | proposal.columns | {"modalities": list(proposal.modalities)}


def _jars_for(log: str, spark: SparkSettings) -> dict[str, str]:
    """The setting that lets Spark read S3. The one that pip installs lacks the connector for its own Hadoop."""
    jars = Path(os.environ.get("SPARK_HOME") or pyspark.__path__[0], "jars")
    hadoop = next(jars.glob("hadoop-client-api-*.jar"), None)
    has_connector = any(jars.glob("hadoop-aws-*")) or any(key.startswith(_JAR_SETTINGS) for key in spark.conf)
    if hadoop is None or has_connector or not log.startswith(("s3://", "s3a://")):
        return {}
    return {"spark.jars.packages": f"org.apache.hadoop:hadoop-aws:{hadoop.stem.rpartition('-')[2]}"}


def _has_enough_slots(proposal: Proposal) -> bool:
    return len(set(proposal.modalities.values()) - {""}) >= 2


def _warn_of_gaps(proposal: Proposal) -> None:
    if missing := [role for role in REQUIRED_COLUMNS if role not in proposal.columns]:
        found = ", ".join(proposal.paths)[:600]
        _log.warning("Warning: fill in %s under [clicks.columns]. The log has: %s.", " and ".join(missing), found)
    elif not _has_enough_slots(proposal):
        _log.warning("Warning: the files that were read have fewer than two modalities. List yours under [modalities].")


def _with_section(text: str, name: str, values: dict[str, Any]) -> str:
    return re.sub(rf"(?m)^(\[{re.escape(name)}\].*\n)(?:.+\n)*", lambda found: found[1] + _entries(values), text)


def _entries(values: dict[str, Any]) -> str:
    def toml(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")

    return "".join(
        f"{key if re.fullmatch(r'[A-Za-z0-9_]+', key) else toml(key)} = {toml(value)}\n"
        for key, value in values.items()
    )
