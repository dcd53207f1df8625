from zoneinfo import ZoneInfo

import pyarrow as pa

from pipeline.simulation.clicks import TOKENS, simulate
from tests.support.site import march

ZONE = ZoneInfo("Asia/Shanghai")


def test_a_seed_repeats_a_log():
    first, again, other = (next(simulate(100, [march(1)], ZONE, seed))[1] for seed in (1, 1, 2))
    assert first == again != other


def test_the_log_has_every_token_long_tails_immersive_runs_and_stays_within_its_days():
    days = dict(simulate(2000, [march(day) for day in range(1, 15)], ZONE))
    for day, table in days.items():
        assert set(table["event_time"].to_pandas().dt.tz_convert(ZONE).dt.date) == {day}
    clicks = pa.concat_tables(days.values()).to_pandas().sort_values(["user_id", "event_time"])
    assert set(clicks.modality) == set(TOKENS)
    lengths = clicks.user_id.value_counts()
    assert lengths.quantile(0.99) > 8 * lengths.median()
    swiping = clicks.modality == "immersive_video"
    assert swiping.shift(-1)[swiping].mean() > 5 * swiping.mean()
