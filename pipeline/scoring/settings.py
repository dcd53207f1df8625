"""The [model] section."""

from typing import Literal

from pipeline.section import Section


class ModelSettings(Section):
    preset: Literal["small", "production"] = "small"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
