"""Reads JSON Lines. Each key of any line becomes a column of text, and a nested value stays JSON."""

import re
from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from pipeline.config.tables import TableSettings
from pipeline.errors import InputError
from pipeline.logs.lines import ADDED, FILE, MALFORMED, ROW, Batch, read_lines, refuse_file, spark_options

OBJECT = "_object"  # the JSON that the row came from

DEEPEST_JSON = 500
MOST_KEYS = 10_000

_OPTIONS = {"columnNameOfCorruptRecord": MALFORMED}
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_GAP = r"\s*+\]?\s*+\[?\s*+(?=\{)"  # between two objects that no valid JSON joins so
_UP_TO_A_GAP = rf'\G((?:{_STRING}|[^"}}]|\}}(?!{_GAP}))*+)\}}{_GAP}'
_UP_TO_A_NAN = rf'\G((?:{_STRING}|[^"NI-]|-(?!I))*+)(?:NaN|-?Infinity)'  # which Python writes, and is not JSON
_MAY_HOLD_SEVERAL = r"^\s*\[|\}\s*+[^,\]}]"
_OBJECTS_IN_A_ROW = r"\}\s*,\s*\{"  # which mostly stand in a list inside the line's one object


def starts_with_object(text: str) -> bool:
    return bool(re.match(r'\s*[\[{]\s*[\[{"]', text))


def refuse_other_text(name: str, lines: list[str], settings: TableSettings) -> None:
    starts = ["\n".join(lines)] if settings.options.get("multiline") == "true" else lines
    if not any(map(starts_with_object, starts)):
        way_out = settings.advice(
            "If it holds no {section}, leave it out with {section}.exclude. "
            "If its objects span lines, set {section}.options = { multiLine = true }.",
            "Save it that way, or remove it.",
        )
        raise InputError(f"{name} does not start with one JSON object a line in UTF-8. {way_out}")


class JsonLayout:
    """The keys that a source's lines have, as far as they have been read."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._keys: set[str] = set()
        self._searched: set[str] = set()

    def read(self, batch: Batch) -> DataFrame:
        if unsearched := sorted(set(batch.uris) - self._searched):
            self._keys.update(_find_keys(replace(batch, uris=unsearched), self._source))
            self._searched.update(unsearched)
        keys = sorted(self._keys)
        schema = StructType([StructField(name, StringType()) for name in (*keys, MALFORMED)])
        fields = F.from_json(OBJECT, schema, spark_options(batch.options) | _OPTIONS)
        # Exploding keeps Spark from parsing the line again for each field.
        table = _objects(read_lines(batch)).select(F.inline(F.array(fields)), FILE, ROW, OBJECT)
        return table.toDF(*keys, *ADDED, OBJECT)


def _find_keys(batch: Batch, source: str) -> list[str]:
    """Collect the keys of every line, since writers leave out those without a value. Refuse JSON that is too deep."""
    too_deep = refuse_file(f"has JSON that is nested more than {DEEPEST_JSON} deep. Remove that line, or flatten it.")
    line = F.col(ROW)
    may_be_deep = F.when(F.octet_length(line) > DEEPEST_JSON, F.regexp_count(line, F.lit(r"[\[{]")) > DEEPEST_JSON)
    is_deep = F.when(may_be_deep, _depth(line) > DEEPEST_JSON)
    objects = _objects(read_lines(batch).where(F.when(is_deep, too_deep).otherwise(True)))
    keys = objects.select(F.explode(F.json_object_keys(OBJECT))).distinct().collect()
    if len(keys) > MOST_KEYS:
        raise InputError(
            f"{source} has {len(keys):,} different keys, and the limit is {MOST_KEYS:,}. Nest the rare ones."
        )
    return sorted({key for [key] in keys} - {*ADDED, OBJECT})


def _objects(lines: DataFrame) -> DataFrame:
    """Give each object a row. Firehose writes many on one line, and Spark would read only the first."""
    text = F.col(ROW)
    line = F.when(text.contains("NaN") | text.contains("Infinity"), F.regexp_replace(text, _UP_TO_A_NAN, "$1null"))
    line = line.otherwise(text)
    listed = F.regexp_replace(F.regexp_replace(line, r"^\s*\[|(?<=\})[\s,\]]++$", ""), _UP_TO_A_GAP, "$1},")
    schema = f"objects ARRAY<STRING>, {MALFORMED} STRING"
    parsed = F.from_json(F.concat(F.lit('{"objects": ['), listed, F.lit("]}")), schema, _OPTIONS)
    several = F.when(parsed[MALFORMED].isNull(), parsed["objects"]).otherwise(F.array(F.lit("not JSON")))
    is_one = F.json_array_length(F.concat(F.lit("["), line, F.lit("]"))).eqNullSafe(1)
    may_hold_several = line.rlike(_MAY_HOLD_SEVERAL) | (line.rlike(_OBJECTS_IN_A_ROW) & ~is_one)
    return lines.withColumn(OBJECT, F.explode(F.when(may_hold_several, several).otherwise(F.array(line))))


def _depth(line: Column) -> Column:
    def step(state: Column, bracket: Column) -> Column:
        depth = state[0] + F.when(bracket.isin("[", "{"), 1).otherwise(-1)
        return F.array(depth, F.greatest(depth, state[1]))

    brackets = F.regexp_extract_all(F.regexp_replace(line, _STRING, ""), F.lit(r"[\[\]{}]"), 0)
    return F.aggregate(brackets, F.array(F.lit(0), F.lit(0)), step)[1]
