from datetime import date

import pyarrow as pa
import pytest

from pipeline.spark import from_arrow, to_arrow

ROWS = pa.table(
    {
        "user_id": ["用户", None, ""],
        "day": [date(2026, 3, 1), None, date(1970, 1, 1)],
        "time": [2**62 + 1, None, 0],
        "duration": pa.array([[None, 2.5], None, []], pa.list_(pa.float32())),
    }
)


@pytest.mark.parametrize("table", [ROWS, ROWS.slice(1), ROWS.slice(0, 0)], ids=["whole", "a slice", "empty"])
def test_a_table_comes_back_from_spark_with_its_nulls_and_its_large_numbers(spark, table):
    assert to_arrow(from_arrow(spark, table)).to_pylist() == table.to_pylist()
