"""Keys that send an item to a chosen Bytewax worker.

Bytewax routes by Rust's default hash of the key, and offers no other way to name a worker.
"""

from functools import cache
from itertools import count

_MASK = 2**64 - 1


@cache
def key_for(worker: int, workers: int) -> str:
    keys = (f"{worker}.{attempt}" for attempt in count())
    return next(key for key in keys if _siphash13(key.encode() + b"\xff") % workers == worker)


def worker_of(key: str) -> int:
    return int(key.partition(".")[0])


def _siphash13(data: bytes) -> int:
    v = [0x736F6D6570736575, 0x646F72616E646F6D, 0x6C7967656E657261, 0x7465646279746573]

    def mix() -> None:
        for a, b, turn, half in ((0, 1, 13, 32), (2, 3, 16, 0), (0, 3, 21, 0), (2, 1, 17, 32)):
            v[a] = (v[a] + v[b]) & _MASK
            v[b] = _rotate(v[b], turn) ^ v[a]
            v[a] = _rotate(v[a], half)

    padded = data + bytes(7 - len(data) % 8) + bytes([len(data) % 256])
    for start in range(0, len(padded), 8):
        word = int.from_bytes(padded[start : start + 8], "little")
        v[3] ^= word
        mix()
        v[0] ^= word
    v[2] ^= 0xFF
    for _ in range(3):
        mix()
    return v[0] ^ v[1] ^ v[2] ^ v[3]


def _rotate(word: int, bits: int) -> int:
    return (word << bits | word >> (64 - bits)) & _MASK
