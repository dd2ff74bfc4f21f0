"""The write-ahead log: each step, and after it a mark once Kafka has committed it."""

import os
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

import msgspec

from stream_te.journal.manifest import OWNER_ONLY, Commit, damaged
from stream_te.journal.tables import Packed

_MAGIC = b"\xf5STE"
_HEADER = struct.Struct("<4sII")  # magic, length, checksum
_MARK = b"committed"


class _Stored(msgspec.Struct):
    commit: Commit
    tables: dict[str, dict[str, list[memoryview]]]


@dataclass(slots=True)
class Frame:
    commit: Commit
    tables: dict[str, Packed]
    marked: bool = False


class LogWriter:
    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, OWNER_ONLY)
        self.size = self.steps = 0

    def append(self, commit: Commit, tables: dict[str, Packed]) -> None:
        self._write(msgspec.msgpack.encode({"commit": commit, "tables": tables}))
        self.steps += 1
        getattr(os, "fdatasync", os.fsync)(self._descriptor)

    def mark(self) -> None:
        """For readers beside a running job. Recovery asks Kafka, so this need not be durable."""
        self._write(_MARK)

    def close(self) -> None:
        os.close(self._descriptor)

    def _write(self, payload: bytes) -> None:
        header = _HEADER.pack(_MAGIC, len(payload), zlib.crc32(payload))
        for part in (header, payload):
            rest = memoryview(part)
            self.size += len(rest)
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]


def parse_log(path: Path, data: bytes) -> list[Frame]:
    """The whole frames. A torn last write is left out; damage before a whole frame is refused."""
    frames: list[Frame] = []
    decoder, at = msgspec.msgpack.Decoder(_Stored), 0
    while (payload := _payload(data, at)) is not None:
        at += _HEADER.size + len(payload)
        if payload != _MARK:
            stored = decoder.decode(payload)
            frames.append(Frame(stored.commit, stored.tables))  # type: ignore[arg-type]
        elif frames:
            frames[-1].marked = True
    later = at
    while (later := data.find(_MAGIC, later + 1)) > 0:
        if _payload(data, later) is not None:
            raise damaged(path, f"the record at byte {at} fails its checksum")
    return frames


def _payload(data: bytes, at: int) -> memoryview | None:
    if at + _HEADER.size > len(data):
        return None
    magic, length, checksum = _HEADER.unpack_from(data, at)
    payload = memoryview(data)[at + _HEADER.size : at + _HEADER.size + length]
    whole = magic == _MAGIC and len(payload) == length > 0 and zlib.crc32(payload) == checksum
    return payload if whole else None
