"""Moves quotas between their Parquet record and the buckets of a copy in Redis, one part at a time."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feedquota_client.keys import MARKER
from feedquota_client.steps import Request, pack, request
from pipeline.publishing.session import Session
from pipeline.workdir.artefacts import Artefacts
from pipeline.workdir.manifests import Quotas

BUCKETS_PER_PART = 2048  # about 130,000 users: what one writer holds in memory
_BUCKETS_PER_PIPELINE = 64


def part_count(quotas: Quotas) -> int:
    return -(-quotas.buckets // quotas.buckets_per_part)


@dataclass(frozen=True)
class Part:
    """The users of a range of buckets, sorted by bucket."""

    buckets: range
    starts: np.ndarray  # (buckets + 1,) the first row of each bucket
    users: pa.Array
    values: pa.Array

    @classmethod
    def read(cls, artefacts: Artefacts, quotas: Quotas, number: int) -> "Part":
        size = quotas.buckets_per_part
        buckets = range(number * size, min((number + 1) * size, quotas.buckets))
        files = [name for name in artefacts.data.names(quotas) if name.startswith(f"part={number}/")]
        tables = list(filter(len, (artefacts.data.read(quotas, file) for file in files)))
        if not tables:
            return cls(buckets, np.zeros(len(buckets) + 1, int), pa.array([], pa.string()), pa.array([], pa.string()))
        rows = pa.concat_tables(tables).sort_by("bucket")
        starts = np.searchsorted(rows["bucket"].to_numpy(), np.arange(buckets.start, buckets.stop + 1))
        return cls(buckets, starts, rows["user_id"].combine_chunks(), encode_values(rows))

    def rows_of(self, bucket: int) -> tuple[int, int]:
        place = bucket - self.buckets.start
        return int(self.starts[place]), int(self.starts[place + 1])


def encode_values(rows: pa.Table) -> pa.Array:
    counts, shares = (pc.binary_join(rows[name].cast(pa.list_(pa.string())), ",") for name in ("counts", "shares"))
    return pc.binary_join_element_wise(rows["arm"].cast("string"), counts, shares, "|").combine_chunks()


def write_part(session: Session, part: Part, copy: str, expires_at: int, users_per_second: float) -> None:
    """Buckets expire with the lease until they are kept, so a writer that dies or oversleeps leaves nothing behind."""
    # Arrow lays the users out in Redis's wire format, which leaves Python one slice to cut for each bucket.
    sized = [(pc.binary_length(text).cast("string"), "\r\n", text, "\r\n") for text in (part.users, part.values)]
    pairs = pc.binary_join_element_wise("$", *sized[0], "$", *sized[1], "")
    _, offsets, data = pairs.buffers()
    ends, wire = np.frombuffer(offsets, np.int32, len(pairs) + 1).tolist(), bytes(data or b"")
    due = time.monotonic()
    for buckets in _pipelines(part.buckets):
        requests: list[Request] = []
        for bucket in buckets:
            key, (first, last) = session.keys.bucket(copy, bucket), part.rows_of(bucket)
            _, _, start = pack("HSET", key, MARKER, last - first).partition(b"\r\n")
            requests.append((key, b"*%d\r\n%b%b" % (4 + 2 * (last - first), start, wire[ends[first] : ends[last]])))
            requests.append(request("PEXPIREAT", key, expires_at))
        session.run(requests)
        # From the last pipeline, not from the start: after a stall there must be no burst to catch up.
        due += (part.rows_of(buckets[-1])[1] - part.rows_of(buckets[0])[0]) / users_per_second
        time.sleep(max(due - time.monotonic(), 0))
        due = max(due, time.monotonic())
    session.wait_for_replicas()


def faulty_buckets(session: Session, part: Part, copy: str, *, every_user: bool = False) -> int:
    """How many buckets differ from the Parquet files, by their size and one user each, or by `every_user`."""
    faults = 0
    users, values = part.users.cast("binary"), part.values.cast("binary")
    for buckets in _pipelines(part.buckets):
        requests, expected = [], []
        for bucket in buckets:
            key, (first, last) = session.keys.bucket(copy, bucket), part.rows_of(bucket)
            sample = slice(first, last if every_user else min(first + 1, last))
            requests += [request("HLEN", key), request("HMGET", key, MARKER, *users[sample].to_pylist())]
            expected.append((last - first + 1, [b"%d" % (last - first), *values[sample].to_pylist()]))
        replies = session.run(requests)
        found = zip(replies[::2], replies[1::2], strict=True)
        faults += sum(bucket != wanted for bucket, wanted in zip(found, expected, strict=True))
    return faults


def incomplete_buckets(session: Session, copy: str, buckets: range) -> int:
    """How many buckets do not have the number of users that their marker says. It needs nothing but Redis."""
    sizes = for_each_bucket(session, copy, buckets, "HLEN")
    markers = for_each_bucket(session, copy, buckets, "HGET", MARKER)
    return sum(marker != b"%d" % (size - 1) for size, marker in zip(sizes, markers, strict=True))


def keep_buckets(session: Session, copy: str, buckets: range) -> int:
    """Stop them from expiring. Returns how many are gone."""
    for_each_bucket(session, copy, buckets, "PERSIST")  # its reply cannot tell a lost bucket from one kept already
    return sum(ttl != -1 for ttl in for_each_bucket(session, copy, buckets, "PTTL"))


def for_each_bucket(session: Session, copy: str, buckets: range, command: str, *arguments: bytes | int) -> list[Any]:
    """The replies."""
    replies = []
    for some in _pipelines(buckets, 4 * _BUCKETS_PER_PIPELINE):
        replies += session.run([request(command, session.keys.bucket(copy, bucket), *arguments) for bucket in some])
    return replies


def _pipelines(buckets: range, size: int = _BUCKETS_PER_PIPELINE) -> Iterator[range]:
    return (buckets[start : start + size] for start in range(0, len(buckets), size))
