"""Files that ship with the code. sql/ and dags/ sit beside the package in a checkout, and inside it in a wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent

SQL = _ROOT / "sql"
DAGS = _ROOT / "dags"
ENTRY_SCRIPT = _PACKAGE / "entry" / "feedquota_main.py"
CONFIG_TEMPLATE = _PACKAGE / "template.toml"
SPARK_LOGGING = _PACKAGE / "log4j2.properties"
