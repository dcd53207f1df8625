import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.training.windows import windows
from tests.support.histories import random_histories


@given(st.lists(st.integers(0, 50), min_size=1, max_size=8), st.integers(1, 12), st.none() | st.integers(0, 9))
def test_windows_hold_every_click_once_and_never_span_users(lengths, length, seed):
    histories = random_histories(lengths)
    starts, ends = windows(histories, length, None if seed is None else np.random.default_rng(seed))
    spans = [range(start, end) for start, end in zip(starts, ends, strict=True)]
    assert sorted(click for span in spans for click in span) == list(range(sum(lengths)))
    assert all(0 < len(span) <= length and len(set(histories.user[span])) == 1 for span in spans)
