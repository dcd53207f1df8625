import pytest
import torch

from pipeline.errors import FeedquotaError
from pipeline.training.trainer import Checkpointing, fit


class Slope(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))

    def loss(self, batch):
        return (self.weight - batch) ** 2


def test_training_stops_early_and_keeps_the_best_epoch():
    module, losses, weights = Slope(), iter([3, 1, 2, 2, 0]), []

    def validate(candidate):
        weights.append(candidate.weight.item())
        return next(losses)

    curve = fit(module, lambda epoch: [5.0] * 10, validate, patience=2)
    assert [epoch["validation"] for epoch in curve] == [3, 1, 2, 2]
    assert module.weight.item() == weights[1] < weights[3]


def test_a_rate_factor_speeds_up_only_the_layer_that_it_names():
    class Pair(torch.nn.ModuleDict):
        def loss(self, batch):
            return self["usual"].loss(batch) + self["fast"].loss(batch)

    pair = Pair({"usual": Slope(), "fast": Slope()})
    fit(pair, lambda epoch: [500.0] * 10, lambda averaged: 0, max_epochs=1, rate_factors={"fast": 30})
    assert pair["usual"].weight.item() > 0
    assert pair["fast"].weight.item() == pytest.approx(30 * pair["usual"].weight.item(), rel=0.01)


def test_divergence_is_an_error_rather_than_a_bundle():
    with pytest.raises(FeedquotaError, match="diverged"):
        fit(Slope(), lambda epoch: [1.0], lambda module: float("nan"))


def test_a_run_resumed_from_a_checkpoint_equals_an_unbroken_one():
    class Noisy(Slope):
        def loss(self, batch):
            return super().loss(batch + 10 * torch.randn(()))

    def run(**options):
        module = Noisy()
        curve = fit(module, lambda epoch: [5.0] * 10, lambda averaged: -averaged.weight.item(), max_epochs=4, **options)
        return curve, module.weight.item()

    checkpoints, after_resuming = [], []
    unbroken = run(checkpointing=Checkpointing(save=checkpoints.append))
    assert run(checkpointing=Checkpointing(checkpoints[1], after_resuming.append)) == unbroken
    assert len(after_resuming) == 2
