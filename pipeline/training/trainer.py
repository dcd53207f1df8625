"""The training loop. It calls `module.loss(batch)` and knows no model."""

import copy
import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn

from pipeline.errors import FeedquotaError

_WARMUP_STEPS = 20


def fit(
    module: Any,
    batches: Callable[[int], Iterable[Any]],
    validate: Callable[[Any], float],
    *,
    max_epochs: int = 20,
    patience: int = 3,
    learning_rate: float = 2e-3,
) -> list[dict[str, float]]:
    """Train on `batches(epoch)` until `validate` stops falling, and leave `module` at its best epoch.

    Returns each epoch's losses.
    """
    optimiser = torch.optim.AdamW(module.parameters(), lr=learning_rate, betas=(0.9, 0.98))
    warmup = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / _WARMUP_STEPS, 1))
    curve: list[dict[str, float]] = []
    best_loss, best_epoch, best_weights = math.inf, 0, None
    for epoch in range(1, max_epochs + 1):
        module.train()
        losses = []
        for batch in batches(epoch):
            loss = module.loss(batch)
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(module.parameters(), 1.0)
            optimiser.step()
            warmup.step()
            losses.append(loss.item())
        with torch.no_grad():
            validation_loss = validate(module.eval())
        curve.append({"epoch": epoch, "training": sum(losses) / len(losses), "validation": validation_loss})
        if validation_loss < best_loss:
            best_loss, best_epoch, best_weights = validation_loss, epoch, copy.deepcopy(module.state_dict())
        elif epoch - best_epoch >= patience:
            break
    if best_weights is None:
        raise FeedquotaError("Training diverged: the validation loss was never a number. Lower training.learning_rate.")
    module.load_state_dict(best_weights)
    return curve
