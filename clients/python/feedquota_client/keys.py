"""The names and contents of the keys, as docs/key-format.md specifies them."""

import hashlib
import zlib
from dataclasses import dataclass

FORMAT = 1
DEFAULT_NAMESPACE = "feedquota"
USERS_PER_BUCKET = 64
MARKER = b""  # the field that every bucket has; no user id is empty
POINTER_CACHE_SECONDS = 2.0
POINTS = 10_000
DAILY_DRAW = "daily draw"  # no experiment's name has a space, so the draw is independent of the arm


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
    """A power of two, so that it seldom changes and a copy can be patched."""
    return 1 << (max(users - 1, 0) // USERS_PER_BUCKET).bit_length()


def bucket_of(user_id: bytes, buckets: int) -> int:
    return zlib.crc32(user_id) % buckets


def point_of(salt: str, text: str) -> int:
    """From 0 to 9,999, as if at random. It assigns users to arms, and seeds sampled rounding."""
    return int.from_bytes(hashlib.sha256(f"{salt}:{text}".encode(errors="surrogatepass")).digest()[:4]) % POINTS


def daily_draw(user_id: str, salt: int) -> int:
    """Seeds sampled rounding where there is no request id. `salt` is the arm's."""
    return (point_of(DAILY_DRAW, user_id) + salt) % POINTS
