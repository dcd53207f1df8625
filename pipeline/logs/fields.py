"""Finds a table's fields by loosely spelled names and dotted paths, and runs the config's SQL on them."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipeline.config.clicks import BLANKS, normalise_name
from pipeline.config.tables import Name, Sql
from pipeline.errors import CUT_AT, InputError
from pipeline.logs.csv_files import ENCODING_ADVICE
from pipeline.logs.json_files import OBJECT
from pipeline.logs.lines import ADDED, MALFORMED
from pipeline.logs.notes import UNREADABLE_TYPE
from pipeline.logs.numbers import number_from_text
from pipeline.logs.partitions import PARTITION_DAY
from pipeline.logs.values import Value, absent, from_json, inside, pair_in
from pipeline.spark import raise_input_error

_log = logging.getLogger(__name__)

_OURS = {*ADDED, OBJECT, PARTITION_DAY}
_NESTED = T.StructType | T.MapType | T.ArrayType
_STEP = re.compile(r"""\[['"]?([^\]]*?)['"]?\]|([^.\[]+)""")  # of a path: a[0].b, or a['b.c']


class Fields:
    """A table's fields. `table` has them under numbers, since their own names may be anything, and may repeat."""

    def __init__(self, table: DataFrame, source: str) -> None:
        self.source = source
        self._names = table.columns
        self.is_json = OBJECT in self._names
        self.table = table.toDF(*(f"__{index}" for index in range(len(self._names))))
        self._schema = self.table.schema

    @property
    def names(self) -> list[str]:
        return [name for name in self._names if name not in _OURS]

    def exactly(self, name: str) -> Value:
        """The column with just that name, such as one that the readers add."""
        return self._at(self._names.index(name)) if name in self._names else absent()

    def values(self, names: Sequence[Name], way_out: str | None = None) -> list[Value]:
        """Single values, in the order of `names`, which `table` then has. With a `way_out`, one must be there."""
        found = [(name, value) for name in names for value in self.find(name)]
        for name, value in found:
            if isinstance(value.type, _NESTED):
                example = f"{name}[0].FIELD" if _is_plain_list(value.type) else f"{name}.FIELD"
                raise InputError(
                    f'{self.source}: the column "{name}" holds {value.type.simpleString()[:200]}, not a single value. '
                    f'Name one inside it with a path, such as "{example}".'
                )
            if stored := value.notes.get(UNREADABLE_TYPE):
                raise InputError(f'{self.source}: Spark cannot read "{name}", of type {stored}. Export it as text.')
        if way_out and not found:
            raise self._no_column(names, way_out)
        return [value if value.is_declared else self._looked_up_once(value) for _, value in found] or [absent()]

    def _looked_up_once(self, value: Value) -> Value:
        """Add a nested value to `table`. Exploding keeps Spark from looking for it again at each use."""
        name = f"__{len(self.table.columns)}"
        self.table = self.table.select("*", F.explode(F.array(value.column)).alias(name))
        return replace(value, column=F.col(name))

    def _no_column(self, names: Sequence[Name], way_out: str) -> InputError:
        wanted = '" or "'.join(map(str, names))
        present = ", ".join(self.names)[:300]
        if "\ufffd" in present:
            way_out = ENCODING_ADVICE.replace("{section}.", "")
            return InputError(f'{self.source} has a header that is not UTF-8, and so no column "{wanted}". {way_out}')
        if re.search(r"\w\(|\sTHEN\s", wanted, re.IGNORECASE):
            way_out += ', and write an expression as { sql = "..." }'
        nested = ' A nested field is named with a dotted path, such as "properties.user_id".' if self.is_json else ""
        return InputError(f'{self.source} has no column "{wanted}" (it has: {present}). {way_out}.{nested}')

    def has(self, name: Name) -> bool:
        """Whether it has the column, or all that the SQL names."""
        if not isinstance(name, Sql):
            return bool(self.find(name))
        paths = (path for path in _names_in(self.table, name.sql) if not path[0].lower().startswith("current_"))
        return all(self._find(path[:1]) or self._find(path) for path in paths)

    def find(self, name: Name) -> list[Value]:
        """The values with that name. There are several only in JSON, whose lines may spell a key differently."""
        if isinstance(name, Sql):
            return [self.compute(name.sql)]
        if not name:
            return []
        parts, steps = name.split("."), [in_brackets or plain for in_brackets, plain in _STEP.findall(name)]
        return self._find(parts) + (self._find(steps) if "[" in name else [])  # brackets may also be part of a name

    def _find(self, parts: list[str]) -> list[Value]:
        found = []
        for cut in range(len(parts), 0, -1):  # a flattened table has the dots in its columns' names
            name = ".".join(parts[:cut])
            columns = self.named(name)
            if len(columns) > 1 and not self.is_json:
                raise InputError(
                    f'{self.source} has {len(columns)} columns named "{name}". Rename or drop all but one.'
                )
            found += [value for column in columns if (value := inside(column, parts[cut:]))]
            if found and not self.is_json:
                break
        return found

    def named(self, name: str, spelled: Callable[[str], str] = normalise_name) -> list[Value]:
        """The columns whose names are spelled alike. One that is spelled the same comes first."""
        indices = [index for index, own in enumerate(self._names) if spelled(own) == spelled(name)]
        return [self._at(index) for index in sorted(indices, key=lambda index: self._names[index] != name)]

    def _at(self, index: int) -> Value:
        stored, name = self._schema[index], self._names[index]
        is_key = self.is_json and name not in _OURS
        number = from_json(self.exactly(OBJECT).column, name, T.DoubleType()) if is_key else None
        return Value(F.col(stored.name), stored.dataType, stored.metadata, number)

    def keep(self, condition: str) -> None:
        """Leave in `table` the rows that meet an SQL condition, and those too broken to tell."""
        kept = self._exposed(condition).where(F.expr(condition) | self.exactly(MALFORMED).column.isNotNull())
        self.table = kept.select(*self.table.columns)

    def compute(self, formula: str) -> Value:
        name = f"__{len(self.table.columns)}"
        self.table = self._exposed(formula).select(*self.table.columns, F.expr(formula).alias(name))
        stored = self.table.schema[name]
        return Value(F.col(name), stored.dataType, stored.metadata)

    def _exposed(self, sql: str) -> DataFrame:
        """The table with the columns that `sql` may name. JSON text takes the shape in which `sql` uses it."""
        columns = {name.lower(): F.col(f"__{index}") for index, name in enumerate(self._names)}
        columns = {name: column for name, column in columns.items() if name and name in sql.lower()}
        paths = defaultdict(list)
        for path in _names_in(self.table, sql):
            paths[path[0].lower()].append(path)
        for name, below in paths.items():
            tops = self._find(below[0][:1])
            if tops and not isinstance(tops[0].type, T.StringType) and not _names_keys(tops[0].type, below):
                columns[name] = tops[0].column
            elif any(map(self._find, below)):
                columns[name] = self._shaped(below, 1, sql)
            elif name.startswith("current_"):  # functions without brackets
                continue
            elif not self.is_json:
                raise self._no_column([".".join(below[0])], f"Correct this in the config: {sql}")
            else:
                _log.warning('Warning: no line that was read of %s has the key "%s" of: %s', self.source, name, sql)
                columns[name] = self._shaped(below, 1, sql)
        return self.table.select("*", *(column.alias(name) for name, column in columns.items()))

    def _shaped(self, paths: list[list[str]], depth: int, sql: str) -> Column:
        if deeper := {path[depth] for path in paths if len(path) > depth}:
            below = {key: [path for path in paths if path[depth : depth + 1] == [key]] for key in sorted(deeper)}
            return F.struct(*(self._shaped(paths, depth + 1, sql).alias(key) for key, paths in below.items()))
        text = F.coalesce(*(value.text for value in self._find(paths[0]) or [absent()]))
        # Spark would make whole numbers of the text, to compare it with one.
        name = re.escape(paths[0][-1])
        if re.search(
            rf"(?i)\b{name}`?\s*([<>]=?|(NOT\s+)?BETWEEN)\s*-?\d|\d\s*[<>]=?\s*([\w`]+\.)*`?{name}\b(?![.(])", sql
        ):
            # Spark 3.5's cast would give null for other text, and so drop the row without a word.
            words = F.lit(f"The config's SQL compares {paths[0][-1]} with a number, but a row has \"")
            complaint = F.concat(words, F.substring(text, 1, CUT_AT), F.lit('". Compare text with text.'))
            number = F.coalesce(number_from_text(text), text.cast("double"), raise_input_error(complaint))
            return F.when(~F.lower(F.trim(text)).isin(*BLANKS), number)
        return text


def _names_in(table: DataFrame, sql: str) -> list[list[str]]:
    parser = table.sparkSession._jsparkSession.sessionState().sqlParser()
    names = parser.parseExpression(sql).references().iterator()
    found = []
    while names.hasNext():
        found.append(names.next().nameParts().mkString("\n").split("\n"))
    return found


def _is_plain_list(kind: T.DataType) -> bool:
    return isinstance(kind, T.ArrayType) and not pair_in(kind.elementType)


def _names_keys(kind: T.DataType, paths: list[list[str]]) -> bool:
    """Whether the paths name keys of a key-value list, which SQL by itself cannot do."""
    pair = pair_in(kind.elementType) if isinstance(kind, T.ArrayType) else None
    return pair is not None and all(path[1:] and path[1] not in (field.name for field in pair) for path in paths)
