"""Spark's XXHASH64, written from the XXH64 algorithm so that an expected hash does not come from Spark."""

import struct

P1, P2, P3, P4, P5 = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5
MASK = 2**64 - 1


def xxhash64(*values):
    """Each value's hash seeds the next. A str is hashed as a STRING, an int as a BIGINT and a float as a FLOAT."""
    seed = 42
    for value in values:
        seed = _xxh64(_as_bytes(value), seed)
    return seed - 2**64 if seed >= 2**63 else seed


def as_int(number):
    """Has `number` hashed as an INT."""
    return struct.pack("<i", number)


def _as_bytes(value):
    if isinstance(value, str):
        return value.encode()
    return value if isinstance(value, bytes) else struct.pack("<q" if isinstance(value, int) else "<f", value)


def _rotate(number, bits):
    number &= MASK
    return (number << bits | number >> (64 - bits)) & MASK


def _xxh64(data, seed):
    assert len(data) < 32, "longer input takes a part of XXH64 that is left out here"
    state = seed + P5 + len(data)
    while len(data) >= 8:
        lane, data = int.from_bytes(data[:8], "little"), data[8:]
        state = _rotate(state ^ _rotate(lane * P2, 31) * P1, 27) * P1 + P4
    if len(data) >= 4:
        lane, data = int.from_bytes(data[:4], "little"), data[4:]
        state = _rotate(state ^ lane * P1, 23) * P2 + P3
    for byte in data:
        state = _rotate(state ^ byte * P5, 11) * P1
    state &= MASK
    state = (state ^ state >> 33) * P2 & MASK
    state = (state ^ state >> 29) * P3 & MASK
    return state ^ state >> 32
