"""The [model] section."""

from typing import Literal

from pipeline.section import Section


class ModelSettings(Section):
    kind: Literal["hstu", "counts", "statistical", "auto"] = "hstu"
    horizon: Literal["day", "next_click"] = "day"
    preset: Literal["small", "production"] = "small"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    kernels: Literal["auto", "portable", "triton"] = "auto"

    @property
    def head(self) -> str:
        """The part of a bundle that is asked to serve."""
        return self.horizon if self.kind in ("hstu", "auto") else self.kind
