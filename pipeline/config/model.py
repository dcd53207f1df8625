"""The [model] section."""

from typing import Literal

from pipeline.section import Section

Preset = Literal["small", "production"]
Precision = Literal["auto", "fp32", "bf16"]


class ModelSettings(Section):
    kind: Literal["hstu", "counts", "statistical", "auto"] = "hstu"
    horizon: Literal["day", "next_click"] = "day"
    preset: Preset = "small"
    precision: Precision = "auto"
    kernels: Literal["auto", "portable", "triton"] = "auto"

    @property
    def head(self) -> str:
        """The part of a bundle that is asked to serve."""
        return self.horizon if self.kind in ("hstu", "auto") else self.kind
