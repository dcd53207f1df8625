"""Proposes the [clicks] section."""

import re
from functools import partial

from pyspark.sql import SparkSession

from pipeline.config.clicks import UNITS_A_SECOND, ClickSettings, Columns
from pipeline.logs.listing import File, list_files
from pipeline.logs.partitions import day_named, folders_of
from pipeline.logs.proposing.events import propose_clicks
from pipeline.logs.proposing.files import propose_reading
from pipeline.logs.proposing.modalities import modality_column, other_encoding, propose_modality
from pipeline.logs.proposing.names import DURATION, ITEM, STAND_IN, TIME, USER, Patterns, first_named, matching
from pipeline.logs.proposing.proposal import Proposal
from pipeline.logs.proposing.sample import Sample
from pipeline.logs.proposing.times import propose_time
from pipeline.logs.proposing.users import propose_users

_LONGEST_USUAL_SECONDS = 1800
_UNIT_IN_NAME = {"ms": "ms|msec|millis", "us": "(?<![a-z])us|micros", "ns": "(?<![a-z])ns|nanos"}


def propose_log(spark: SparkSession, proposal: Proposal[ClickSettings], *, with_items: bool) -> Sample:
    """Add all but the item id of a log whose modalities are in an items table. Returns the sample's clicks."""
    files = propose_reading(spark, proposal, partial(_has_user_and_time, proposal))
    sample = Sample.read(spark, proposal, files, [*Columns.model_fields, *proposal.settings().columns.plain_names])
    _propose_partitions(proposal, files[0])
    clicks = propose_clicks(
        proposal, sample, first_named(sample.values, ITEM) if with_items else modality_column(sample)[0]
    )
    propose_users(proposal, clicks)
    propose_time(spark, proposal, clicks)
    if not with_items:
        propose_modality(proposal, clicks)
        _propose_item(proposal, clicks)
        if not proposal.has("columns.item_id"):
            _propose_final_tables(proposal)
    _propose_duration(proposal, clicks)
    needed = ("user_id", "event_time") if with_items else ("user_id", "event_time", "modality")
    if missing := [role for role in needed if not proposal.has(f"columns.{role}")]:
        if "\ufffd" in "".join(sample.columns):
            raise other_encoding(proposal, sample)
        or_items = " If another table has the modalities, pass --items." if "modality" in missing else ""
        proposal.doubts.append(
            f"Fill in {' and '.join(missing)} under [clicks.columns]. The log has: {sample.description}.{or_items}"
        )
    return clicks


def _has_user_and_time(proposal: Proposal[ClickSettings], names: list[str]) -> bool:
    given = proposal.settings().columns.by_role()

    def has(role: str, patterns: Patterns) -> bool:
        return bool(first_named(names, patterns)) or any(str(name).partition(".")[0] in names for name in given[role])

    return has("user_id", USER + STAND_IN) and has("event_time", TIME)


def _propose_final_tables(proposal: Proposal) -> None:
    """GA4 exports each day as it goes, and again once it is over. Without item ids, both would count."""
    settings = proposal.settings()
    paths = "\n".join(file.uri for file in list_files(proposal.path, settings.files, settings.exclude))
    if "events_intraday_" in paths and re.search(r"events_\d{8}", paths):
        proposal.exclude(["events_intraday_*"], "the daily tables repeat the intraday ones")
        proposal.doubts.append(
            "The intraday tables are excluded, so refreshes see no clicks of today. To keep both, set "
            "clicks.columns.item_id, with which a repeated row counts once."
        )


def _propose_partitions(proposal: Proposal, file: File) -> None:
    dated = [name for name, value in folders_of(file.uri).items() if day_named(value) and name.isidentifier()]
    if dated and "dt" not in dated:
        proposal.add("partition_column", dated[0], "the folders of this name are days")


def _propose_item(proposal: Proposal, clicks: Sample) -> None:
    holder = str(proposal.settings().columns.modality).rpartition(".")[0]
    paths: list[str] = []
    for path in matching(clicks.values, ITEM):  # sites and apps may each have a key of their own
        if any(path in row and row.keys().isdisjoint(paths) for row in clicks.rows):
            paths.append(path)
    if paths:
        reason = "by its name; with it, a row that is repeated counts once"
        proposal.add("columns.item_id", paths if paths[1:] else paths[0], reason)
    elif holder and f"{holder}.id" in clicks.values:
        proposal.add("columns.item_id", f"{holder}.id", "it stands beside the modality")


def _propose_duration(proposal: Proposal, clicks: Sample) -> None:
    if proposal.has("columns.duration"):
        path = str(proposal.settings().columns.duration)
    elif path := first_named(clicks.values, DURATION) or "":
        proposal.add("columns.duration", path, "by its name")
    for named, ending in _UNIT_IN_NAME.items():
        if re.search(f"({ending})$", path.lower()):
            proposal.add("duration_unit", named, f"by the name {path}")
    numbers = sorted(float(text) for text in clicks.texts(path) if re.fullmatch(r"\d+(\.\d+)?", text) and float(text))
    if not numbers or proposal.has("duration_unit"):
        return
    short, usual, long = (numbers[len(numbers) * quarter // 4] for quarter in (1, 2, 3))
    unit = next((unit for unit, each in UNITS_A_SECOND.items() if usual / each <= _LONGEST_USUAL_SECONDS), None)
    if unit is None or (unit != "s" and long > 1000 * short):
        proposal.doubts.append(
            f"Durations such as {short:,.0f} and {long:,.0f} fit no unit. Check clicks.duration_unit."
        )
    elif unit != "s":
        proposal.add("duration_unit", unit, f"the usual duration is {usual:,.0f}, which is too long in a larger unit")
