"""Fails for a query that lacks tests.

A test file declares sql/NAME.sql as `NAME = Query("NAME", ...)`. `NAME(spark)` then runs it on empty tables.
"""

import ast
import re
from pathlib import Path

import pytest

from pipeline import shipped

QUERIES = sorted(file.stem for file in shipped.SQL.glob("*.sql"))


def tables_filled_by_each_call(name):
    tables = set(re.findall(r"\{(\w+)\}", (shipped.SQL / f"{name}.sql").read_text(encoding="utf-8")))
    for file in Path(__file__).parent.glob("test_*.py"):
        for test in ast.parse(file.read_text(encoding="utf-8")).body:
            if isinstance(test, ast.FunctionDef) and test.name.startswith("test_"):
                calls = [node for node in ast.walk(test) if isinstance(node, ast.Call)]
                for call in calls:
                    if isinstance(call.func, ast.Name) and call.func.id == name:
                        yield tables & {keyword.arg for keyword in call.keywords}


def test_every_query_has_a_test_with_rows_in():
    if missing := [name for name in QUERIES if not any(tables_filled_by_each_call(name))]:
        pytest.fail(f"No test gives rows to {', '.join(missing)}. Add one that calls NAME(spark, TABLE=rows).")


def test_every_query_has_a_test_with_no_rows_in():
    assert QUERIES
    if missing := [name for name in QUERIES if all(tables_filled_by_each_call(name))]:
        pytest.fail(f"No test runs {', '.join(missing)} on empty tables. Add one that calls NAME(spark).")
