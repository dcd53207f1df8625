"""The sizes of an HSTU model."""

from dataclasses import dataclass
from typing import Any

SEQUENCE_LENGTH = 210


@dataclass(frozen=True)
class HstuConfig:
    tokens: int
    width: int
    blocks: int
    heads: int
    max_length: int = SEQUENCE_LENGTH
    dropout: float = 0.1


PRESETS: dict[str, dict[str, Any]] = {
    "small": {"width": 64, "blocks": 2, "heads": 2, "dropout": 0.0},
    "production": {"width": 256, "blocks": 8, "heads": 8},
}
