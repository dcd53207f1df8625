"""Reads ORC files."""

from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
from pyarrow import orc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipeline.files.diagnosis import unreadable
from pipeline.logs.lines import FILE, Batch
from pipeline.logs.listing import File, Location
from pipeline.logs.notes import WALL_CLOCK_IN, Notes, columns_as_noted, with_notes


@dataclass(frozen=True)
class OrcLayout:
    fields: pa.StructType
    is_from_spark: bool  # which stores instants in the type that ORC has for the wall clock

    @classmethod
    def of(cls, location: Location, file: File) -> "OrcLayout | None":
        """Read a file's footer. None for a file without rows."""
        try:
            with location.file_system.open_input_file(location.path_of(file)) as stream:
                footer = orc.ORCFile(stream)
                layout = cls(pa.struct(footer.schema), b"org.apache.spark.version" in footer.metadata)
                return layout if footer.nrows else None
        except (pa.ArrowException, OSError) as error:
            raise unreadable(file.name, error) from error

    def read(self, batch: Batch) -> DataFrame:
        # Spark reads ORC's wall clock in Java's zone, whatever the session's is.
        javas_zone = batch.spark._jvm.java.time.ZoneId.systemDefault().getId()  # type: ignore[union-attr]

        def notes_on(path: tuple[str, ...], kind: T.DataType) -> Notes:
            stored = reduce(lambda struct, name: struct.field(name).type, path, self.fields)
            is_wall_clock = isinstance(kind, T.TimestampType) and not (self.is_from_spark or stored.tz)
            return {WALL_CLOCK_IN: javas_zone} if is_wall_clock else {}

        found = batch.reader().orc(batch.globs[0]).schema
        own = [field for field in found if self.fields.get_field_index(field.name) >= 0]  # without the folders
        schema = with_notes(T.StructType(own), notes_on)
        table = batch.reader().schema(schema).orc(batch.globs)
        return columns_as_noted(table.withColumn(FILE, F.col("_metadata.file_path")), schema)
