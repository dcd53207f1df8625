"""The time to fill a page of 10 from 200 candidates at beam 8, beside sorting them.

python -m benchmarks.mixer
"""

import json
import random
import statistics
from functools import partial
from timeit import timeit

from pipeline.mixing import Candidate, PageValue, mix

QUOTA = {"article": 2, "video": 3, "mini_video": 3, "post": 2}

if __name__ == "__main__":
    rng = random.Random(0)
    requests = [[Candidate(str(n), rng.choice(list(QUOTA)), rng.random()) for n in range(200)] for _ in range(1000)]
    ways = {
        "sort": partial(sorted, key=lambda item: item.score),
        "mix": partial(mix, quota=QUOTA),
        "mix_with_own_value": partial(mix, quota=QUOTA, value=PageValue().__call__),
    }
    for name, way in ways.items():
        times = sorted(1000 * timeit(partial(way, candidates), number=1) for candidates in requests)
        print(json.dumps({"way": name, "median_ms": statistics.median(times), "p99_ms": times[989]}))
