"""From a bundle to a predictor."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import tzinfo
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import numpy as np
import torch

from pipeline.errors import InputError
from pipeline.models.histories import Histories, Predictor
from pipeline.models.hstu import Hstu
from pipeline.models.presets import HstuConfig
from pipeline.models.statistical import Statistical
from pipeline.models.summary import summarise
from pipeline.scoring.engine import Engine

if TYPE_CHECKING:
    from pipeline.models.bundle import Bundle


@dataclass(frozen=True)
class HstuPredictor:
    engine: Engine
    horizon: str
    statistical: Statistical
    zone: tzinfo

    def predict(self, histories: Histories) -> np.ndarray:
        histories = histories.latest(self.engine.model.config.max_length)
        return self.from_states(self.engine.last_states(histories), histories)

    @torch.inference_mode()
    def from_states(self, states: torch.Tensor, histories: Histories) -> np.ndarray:
        model = self.engine.model
        if self.horizon == "day":
            summary = summarise(histories, self.statistical, self.zone)
            logits = model.day_logits(states, summary.to(states.device))
        else:
            logits = model.next_click_logits(states)
        return logits.softmax(dim=-1).cpu().numpy()


def load_predictor(bundle: Bundle, head: str = "day", precision: str = "auto", kernels: str = "auto") -> Predictor:
    """`head` is "day", "next_click" or "statistical". Every bundle has the last, and a statistical one no other."""
    statistical = bundle.statistical
    if "statistical" in (head, bundle.facts.kind):
        return statistical
    try:
        model = Hstu(HstuConfig(**bundle.facts.config))
        model.load_state_dict({name: torch.tensor(weight) for name, weight in bundle.weights.items()})
    except (TypeError, RuntimeError) as error:
        raise InputError(f"The weights of bundle {bundle.id} do not fit its config. Train it again.") from error
    return HstuPredictor(Engine(model, precision, kernels), head, statistical, ZoneInfo(bundle.facts.timezone))
