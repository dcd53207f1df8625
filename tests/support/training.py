def train_briefly(monkeypatch):
    """For a test that is not about what the counts head or DRN learns. No setting shortens their training."""
    monkeypatch.setattr("pipeline.training.counts._FOR_FIT", {"max_epochs": 2, "learning_rate": 3e-3})
    monkeypatch.setattr("pipeline.training.counts._FEWEST_STEPS", 10)
    monkeypatch.setattr("pipeline.lab.drn.updates._STEPS", 5)
