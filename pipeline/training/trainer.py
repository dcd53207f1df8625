"""The training loop. It calls `module.loss(batch)` and knows no model."""

import copy
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, repeat
from typing import Any, NamedTuple

import torch
from safetensors import torch as safetensors
from torch import nn

from pipeline.errors import FeedquotaError
from pipeline.models.devices import has_bf16
from pipeline.training.processes import process_count, process_rank, summed_over_processes

_WARMUP_STEPS = 20
_WEIGHT_DECAY = 0.05
_AVERAGING = 4  # step s weighs about s^4 in the averaged weights, whatever the size of the log

Curve = list[dict[str, float]]


class Checkpointing(NamedTuple):
    resume_from: bytes | None = None
    save: Callable[[bytes], None] | None = None


def fit(
    module: Any,
    batches: Callable[[int], Iterable[Any]],
    validate: Callable[[Any], float],
    *,
    max_epochs: int = 10,
    patience: int = 3,
    learning_rate: float = 2e-3,
    rate_factors: Mapping[str, float] | None = None,
    seed: int = 0,
    alone: bool = False,
    checkpointing: Checkpointing | None = None,
) -> Curve:
    """Train on `batches(epoch)` until `validate` stops falling, and leave `module` at its best averaged weights.

    `rate_factors` multiply the learning rate of the weights, or the layers, that have those names.
    Under torchrun each process brings its own batches, unless this one trains `alone`. Returns each epoch's losses.
    """
    run = _Run(module, learning_rate, rate_factors or {}, alone=alone or process_count() == 1)
    if checkpointing and checkpointing.resume_from:
        run.restore(checkpointing.resume_from)
    while len(run.curve) < min(max_epochs, run.best_epoch + patience):
        epoch = len(run.curve) + 1
        torch.manual_seed(hash((seed, epoch, process_rank())))  # so that a resumed run repeats an unbroken one
        training_loss = run.train(batches(epoch))
        with torch.no_grad():
            run.record(training_loss, validate(run.averaged))
        if checkpointing and checkpointing.save:
            checkpointing.save(run.checkpoint())
    if not run.best_epoch:
        raise FeedquotaError("Training diverged: the validation loss was never a number. Lower training.learning_rate.")
    module.load_state_dict(run.best.state_dict())
    return run.curve


def _groups(module: nn.Module, rate_factors: Mapping[str, float]) -> list[dict[str, Any]]:
    """The optimiser's groups of weights, one for each factor. All decay equally fast, whatever their rate."""
    by_factor = defaultdict(list)
    for name, weight in module.named_parameters():
        factor = math.prod(rate_factors.get(part, 1) for part in name.split("."))
        by_factor[factor].append(weight)
    return [
        {"params": weights, "rate_factor": factor, "weight_decay": _WEIGHT_DECAY / factor}
        for factor, weights in by_factor.items()
    ]


class _Run:
    def __init__(self, module: Any, learning_rate: float, rate_factors: Mapping[str, float], *, alone: bool) -> None:
        self.alone = alone
        self.module = module
        self.learning_rate = learning_rate
        self.weights = list(module.parameters())
        self.averaged, self.best = (copy.deepcopy(module).eval() for _ in range(2))
        self.optimiser = torch.optim.AdamW(_groups(module, rate_factors), betas=(0.9, 0.98), fused=True)
        self.steps = 0
        self.curve: Curve = []

    @property
    def best_epoch(self) -> int:
        finite = (epoch for epoch in self.curve if math.isfinite(epoch["validation"]))
        return int(min(finite, key=lambda epoch: epoch["validation"], default={"epoch": 0})["epoch"])

    def train(self, batches: Iterable[Any]) -> float:
        """One epoch. Returns its mean loss."""
        self.module.train()
        device = self.weights[0].device
        losses = []
        # A process that has run out of batches keeps step with the others until they have too.
        for batch in chain(batches, repeat(None)):
            self.optimiser.zero_grad()
            if batch is not None:
                with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda" and has_bf16(device)):
                    loss = self.module.loss(batch)
                loss.backward()
                losses.append(loss.item())
            if not self._share_gradients(has_batch=batch is not None):
                break
            self._step()
        return sum(losses) / max(len(losses), 1)

    def record(self, training_loss: float, validation_loss: float) -> None:
        self.curve.append({"epoch": len(self.curve) + 1, "training": training_loss, "validation": validation_loss})
        if self.best_epoch == len(self.curve):
            self.best.load_state_dict(self.averaged.state_dict())

    def checkpoint(self) -> bytes:
        tensors = self._copies().state_dict()
        for number, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{number}.{name}": moment for name, moment in moments.items()}
        progress = torch.tensor(list(json.dumps([self.steps, self.curve]).encode()), dtype=torch.uint8)
        return safetensors.save(tensors | {"progress": progress})

    def restore(self, checkpoint: bytes) -> None:
        tensors = safetensors.load(checkpoint)
        optimiser = self.optimiser.state_dict()
        self.steps, self.curve = json.loads(bytes(tensors.pop("progress").tolist()))
        for key in [key for key in tensors if key.startswith("optimiser.")]:
            _, number, name = key.split(".")
            optimiser["state"].setdefault(int(number), {})[name] = tensors.pop(key)
        self.optimiser.load_state_dict(optimiser)
        self._copies().load_state_dict(tensors)

    def _copies(self) -> nn.Module:
        return nn.ModuleDict({"module": self.module, "averaged": self.averaged, "best": self.best})

    def _share_gradients(self, *, has_batch: bool) -> bool:
        """Average the gradients of the processes that had a batch, and say whether any had."""
        if self.alone:
            return has_batch
        own = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in self.weights]
        shared = summed_over_processes(torch.cat([*(part.flatten() for part in own), own[0].new_tensor([has_batch])]))
        *gradients, working = shared.split([*(part.numel() for part in own), 1])
        for weight, gradient in zip(self.weights, gradients, strict=True):
            weight.grad = (gradient / working.clamp(min=1)).view_as(weight)
        return bool(working)

    @torch.no_grad()
    def _step(self) -> None:
        self.steps += 1
        nn.utils.clip_grad_norm_(self.weights, 1.0)
        for group in self.optimiser.param_groups:
            group["lr"] = self.learning_rate * group["rate_factor"] * min(self.steps / _WARMUP_STEPS, 1)
        self.optimiser.step()
        for average, weight in zip(self.averaged.parameters(), self.weights, strict=True):
            average.lerp_(weight, (_AVERAGING + 1) / (_AVERAGING + self.steps))
