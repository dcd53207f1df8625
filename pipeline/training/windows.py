"""Cuts whole histories into windows of the model's length, and windows into batches."""

from collections.abc import Iterator

import numpy as np
import torch

from pipeline.models.counts import CountsPredictor
from pipeline.models.days import Cases
from pipeline.models.histories import Histories, joined_ranges, length_batches, offsets_of, padded_clicks
from pipeline.models.hstu import NO_TARGET, Batch, Clicks
from pipeline.models.presets import SEQUENCE_LENGTH

_LENGTH_STEP = 16


def windows(histories: Histories, length: int, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray]:
    """Starts and ends of spans that hold every click once. They end on a user's last click, or move with `rng`."""
    lengths = histories.lengths
    overhang = np.zeros_like(lengths) if rng is None else rng.integers(length, size=len(lengths)) * (lengths > length)
    counts = np.ceil((lengths + overhang) / length).astype(int)
    user = np.repeat(np.arange(len(lengths)), counts)
    ends = histories.ends[user] + overhang[user] - joined_ranges(0, counts) * length
    return np.maximum(ends - length, histories.starts[user]), np.minimum(ends, histories.ends[user])


def batches(
    cases: Cases, start: CountsPredictor, batch_clicks: int, *, since: int = 0, rng: np.random.Generator | None = None
) -> Iterator[Batch]:
    """Batches that ask for every click and day from `since` (epoch ms) on, but a user's first. Shuffled with `rng`."""
    histories = cases.users
    asked = np.append((histories.time[1:] >= since) & (np.diff(histories.user) == 0), False)[: len(histories.time)]
    next_token = np.where(asked, np.roll(histories.token, -1).astype(np.int64), NO_TARGET)
    case_after = np.full(len(asked), -1)
    case_after[cases.end - 1] = np.arange(len(cases))
    starts, ends = windows(histories, SEQUENCE_LENGTH, rng)
    asked_before = offsets_of(asked)
    useful = np.flatnonzero(asked_before[ends] > asked_before[starts])
    useful = useful if rng is None else rng.permutation(useful)
    starts, ends = starts[useful], ends[useful]
    groups = list(length_batches(ends - starts, batch_clicks, _LENGTH_STEP))
    if rng is not None:
        groups = [groups[place] for place in rng.permutation(len(groups))]
    for rows, width in groups:
        clicks = padded_clicks(starts[rows], ends[rows], min(width, SEQUENCE_LENGTH))
        real = np.arange(clicks.shape[1]) < (ends - starts)[rows, None]
        targets = np.where(real, next_token[clicks], NO_TARGET)
        ends_day = (targets != NO_TARGET) & (case_after[clicks] >= 0)
        # A window may start mid-history, but the summary always sees all that serving would.
        days = cases.where(case_after[clicks[ends_day]])
        yield Batch(
            Clicks.gather(histories, clicks),
            int(real.sum()),
            torch.from_numpy(targets),
            torch.from_numpy(ends_day),
            start.summarise(days.histories),
            torch.from_numpy(days.shares).float(),
        )
