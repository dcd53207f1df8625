"""Whether a Redis deployment can take another copy and keep it."""

import pyarrow.compute as pc

from feedquota_client.steps import describe
from pipeline.errors import Refused
from pipeline.publishing.buckets import Part
from pipeline.publishing.session import Session

_COMPACT_BYTES = 64  # a longer field or value turns a bucket into a real hash table


def bytes_per_user(part: Part) -> float:
    """A little more than Redis will use."""
    text = [pc.binary_length(column).to_numpy() for column in (part.users, part.values)]
    compact = all(lengths.max(initial=0) <= _COMPACT_BYTES for lengths in text)
    mean_text = sum(lengths.sum() for lengths in text) / max(len(part.users), 1)
    overhead = 6 if compact else 64
    return 1.25 * (mean_text + overhead)


def refuse_unfit_shards(session: Session, needed_bytes: float) -> None:
    shards = session.shards()
    for primary, info in shards.items():
        name, policy = f"Redis at {describe(primary)}", info["maxmemory_policy"]
        if policy.startswith("allkeys"):
            raise Refused(
                f"{name} has maxmemory-policy {policy}, which would silently drop live quotas. "
                "Set it to noeviction or a volatile-* policy."
            )
        limit, needed = int(info["maxmemory"]), needed_bytes / len(shards)
        free = limit - int(info["used_memory"]) + int(info.get("mem_not_counted_for_evict", 0))
        if limit and needed > free:
            raise Refused(
                f"{name} has {max(free, 0) / 1e6:,.1f} MB free under its maxmemory of {limit / 1e6:,.1f} MB, "
                f"and the new version needs about {needed / 1e6:,.1f} MB. Make room for three versions, then rerun."
            )
