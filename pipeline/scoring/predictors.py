"""From a bundle to a predictor."""

import numpy as np
import torch

from pipeline.errors import InputError
from pipeline.models.bundle import Bundle
from pipeline.models.histories import Histories, Predictor
from pipeline.models.hstu import Hstu
from pipeline.models.presets import HstuConfig
from pipeline.scoring.engine import Engine


class HstuPredictor:
    def __init__(self, model: Hstu, precision: str = "auto") -> None:
        self.engine = Engine(model, precision)

    @torch.inference_mode()
    def predict(self, histories: Histories) -> np.ndarray:
        model = self.engine.model
        states = self.engine.last_states(histories.latest(model.config.max_length))
        return model.next_click_logits(states).softmax(dim=-1).cpu().numpy()


def load_predictor(bundle: Bundle, precision: str = "auto") -> Predictor:
    try:
        model = Hstu(HstuConfig(**bundle.facts["config"]))
        model.load_state_dict({name: torch.tensor(weight) for name, weight in bundle.weights.items()})
    except (TypeError, RuntimeError) as error:
        raise InputError(f"The weights of bundle {bundle.id} do not fit its config. Train it again.") from error
    return HstuPredictor(model, precision)
