"""The names and contents of the keys, as docs/key-format.md specifies them."""

import zlib
from dataclasses import dataclass

FORMAT = 1
DEFAULT_NAMESPACE = "feedquota"
USERS_PER_BUCKET = 64
MARKER = b""  # the field that every bucket has; no user id is empty
POINTER_CACHE_SECONDS = 2.0


@dataclass(frozen=True)
class Keys:
    namespace: str

    def control(self, name: str) -> bytes:
        """Control keys share a hash tag, so that one script can use them together on a Cluster."""
        return f"{self.namespace}:{{control}}:{name}".encode()

    def bucket_prefix(self, copy: str) -> bytes:
        return f"{self.namespace}:{copy}:".encode()

    def bucket(self, copy: str, bucket: int) -> bytes:
        return b"%b%d" % (self.bucket_prefix(copy), bucket)


def bucket_count(users: int) -> int:
    return max(-(-users // USERS_PER_BUCKET), 1)


def bucket_of(user_id: bytes, buckets: int) -> int:
    return zlib.crc32(user_id) % buckets


def decode_value(value: bytes) -> tuple[int, list[int], list[int]]:
    """A user's arm number, counts and shares."""
    arm, counts, shares = value.split(b"|")[:3]
    return int(arm), list(map(int, counts.split(b","))), list(map(int, shares.split(b",")))
