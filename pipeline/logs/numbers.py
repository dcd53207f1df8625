"""Numbers as people and tools spell them."""

from pyspark.sql import Column
from pyspark.sql import functions as F

_PLAIN = r"(?i)^\s*(nan|[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity))\s*$"
_SPACES = r" '\u00a0\u202f\u2019"
_EITHER = r"^\s*[+-]?[1-9]\d?\d?,\d\d\d\s*$"
_GROUPED_BEFORE_A_POINT = rf"^\s*[+-]?[1-9]\d?\d?([,{_SPACES}]\d\d\d?)*[,{_SPACES}]\d\d\d(\.\d+)?\s*$"
_DECIMAL_COMMA = rf"(?i)^\s*[+-]?(\d*|[1-9]\d?\d?([.{_SPACES}]\d\d\d)+),\d+(e[+-]?\d+)?\s*$"


def number_from_text(text: Column) -> Column:
    """Read a number, or null. 12,5 and 1.250,5 have a decimal comma and 1,250.5 has none, but 1,250 is ambiguous."""
    plain = (
        F.when(text.rlike(_PLAIN), text)
        .when(text.rlike(_EITHER), None)
        .when(text.rlike(_DECIMAL_COMMA), F.translate(F.regexp_replace(text, f"[.{_SPACES}]", ""), ",", "."))
        .when(text.rlike(_GROUPED_BEFORE_A_POINT), F.regexp_replace(text, f"[,{_SPACES}]", ""))
    )
    return plain.cast("double")
