"""The running job's hold on its state folder: append, compact, retire."""

import fcntl
import io
import os
import threading
import uuid
import zlib
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import polars as pl
from msgspec.structs import replace

from stream_te.columns.batches import NO_TIME
from stream_te.config import Config
from stream_te.errors import StateError
from stream_te.journal.log import Frame, LogWriter, parse_log
from stream_te.journal.manifest import (
    MANIFEST,
    OWNER_ONLY,
    Commit,
    Deleted,
    Manifest,
    Segment,
    write_durably,
    write_manifest,
)
from stream_te.journal.snapshot import Snapshot, log_table
from stream_te.journal.tables import SCHEMAS, Packed, numbers

_LOCK = "lock"
_LOG_BYTES = 16 << 20
_LOG_STEPS = 10_000
_SEGMENTS_PER_RETENTION = 16
_TIME_COLUMNS = (("applications", "time"), ("waits", "known"), ("waits", "since"))


def job_names(config: Config) -> dict[str, str]:
    return {
        key: getattr(config.kafka, key) for key in ("group", "applications", "labels", "encodings")
    }


class Journal:
    """Use `snapshot` to see what is there, then `begin`, then `append` and `committed` in turn."""

    def __init__(self, config: Config) -> None:
        self._config, self.folder = config, Path(config.state.dir)
        self._lock = _lock(self.folder)
        try:
            self.is_new = not (self.folder / MANIFEST).exists()
            if self.is_new and any(not _is_scrap(path) for path in self.folder.iterdir()):
                raise StateError(
                    f"{self.folder} holds files but no {MANIFEST}. If it was a state folder, put a "
                    "backup in its place; if not, set state.dir to a folder of its own"
                )
            self.snapshot = None if self.is_new else Snapshot(self.folder)
        except BaseException:
            os.close(self._lock)
            raise
        self.manifest = (
            self.snapshot.manifest
            if self.snapshot
            else Manifest(uuid.uuid4().hex, job_names(config))
        )
        self._changing = threading.RLock()
        self._log: LogWriter | None = None
        self._log_began = NO_TIME
        self._compactor = ThreadPoolExecutor(1)
        self._compactions: list[Future[None]] = []

    def recover(self, committed_step: int) -> Snapshot:
        """Keep the steps that Kafka committed, compact them, and clear away all else."""
        self.folder.chmod(0o700)
        self._change()
        for segment in self.manifest.segments:
            if self.snapshot and not segment.files:
                frames = self.snapshot.frames[segment.number]
                self._compact(segment, [f for f in frames if f.commit.step <= committed_step])
        named = {path for segment in self.manifest.segments for path in segment.paths()}
        for pattern in (
            "*.log",
            ".*.part",
            "*/.*.part",
            *(f"{name}/*.parquet" for name in SCHEMAS),
        ):
            for path in self.folder.glob(pattern):
                if path.relative_to(self.folder).as_posix() not in named:
                    path.unlink()
        self.snapshot = None
        return Snapshot(self.folder)

    def append(self, commit: Commit, tables: dict[str, Packed]) -> None:
        if self._log is None:
            with self._changing:
                segment = Segment(commit.step, self._config.value_settings)
                write_durably(self.folder / segment.log, b"")
                self._log = LogWriter(self.folder / segment.log)
                self._change(segments=[*self.manifest.segments, segment])
        self._log.append(commit, tables)

    def committed(self, newest_time: int) -> None:
        """Mark the last step, and hand the log to the compactor if it is long enough."""
        log, retention = self._log, self._config.state.retention
        if log is None:
            return
        log.mark()
        self._log_began = newest_time if self._log_began == NO_TIME else self._log_began
        aged = retention and newest_time - self._log_began > retention // _SEGMENTS_PER_RETENTION
        if aged or log.size > _LOG_BYTES or log.steps > _LOG_STEPS:
            self.seal()
        # A compactor that falls behind slows the job, and one that fails stops it.
        while self._compactions and (self._compactions[0].done() or len(self._compactions) > 2):
            self._compactions.pop(0).result()

    def seal(self) -> None:
        """Start compacting the log. All its steps must be committed."""
        if self._log is not None:
            self._log.close()
            self._log, self._log_began = None, NO_TIME
            self._compactions.append(
                self._compactor.submit(self._compact, self.manifest.segments[-1])
            )

    def retire(self, newest_answered: int, oldest_needed: int, warnings_sent: int) -> None:
        """Delete the segments past `state.retention` that hold no row that the ledger still needs."""
        config, retention = self._config, self._config.state.retention
        if retention is None:
            return
        with self._changing:
            while self.manifest.segments:
                (segment, *rest), deleted = self.manifest.segments, self.manifest.deleted
                rows = Counter(segment.rows) + Counter(deleted.rows if deleted else {})
                newest = max(segment.newest, deleted.newest if deleted else NO_TIME)
                if segment.last is None or newest >= newest_answered - retention:
                    return
                if rows["applications"] > oldest_needed or rows["warnings"] > warnings_sent:
                    return
                counted = any(window.kind == "last" for window in config.population_windows)
                start = newest_answered if counted else newest + config.lifetime + 1
                start = max(start, deleted.reproducible_from if deleted else NO_TIME)
                deleted = Deleted(segment.last, dict(rows), newest, config.value_settings, start)
                self._change(segments=rest, deleted=deleted)
                for path in segment.paths():
                    (self.folder / path).unlink()

    def rewrite(self, segment: Segment, table: str, frame: pl.DataFrame) -> None:
        """Replace one table of a compacted segment."""
        old, _ = segment.files[table]
        files = segment.files | {table: self._write_table(segment, table, frame, f"-{frame.width}")}
        self._replace(segment, replace(segment, files=files))
        (self.folder / old).unlink()

    def note_history(self, checksum: str) -> None:
        with self._changing:
            self._change(histories=[*self.manifest.histories, checksum])

    def size(self) -> int:
        size = 0
        for path in (path for segment in self.manifest.segments for path in segment.paths()):
            try:
                size += (self.folder / path).stat().st_size
            except FileNotFoundError:
                continue
        return size

    def close(self) -> None:
        try:
            while self._compactions:
                self._compactions.pop(0).result()
        finally:
            self._compactor.shutdown()
            if self._log is not None:
                self._log.close()
            os.close(self._lock)

    def _compact(self, segment: Segment, frames: list[Frame] | None = None) -> None:
        log = self.folder / segment.log
        frames = parse_log(log, log.read_bytes()) if frames is None else frames
        compacted = None
        if frames:
            tables = {name: log_table(segment, frames, name) for name in SCHEMAS}
            filled = {name: frame for name, frame in tables.items() if frame.height}
            filled.setdefault("applications", tables["applications"])
            times = (numbers(tables[name][column]) for name, column in _TIME_COLUMNS)
            compacted = replace(
                segment,
                files={
                    name: self._write_table(segment, name, frame) for name, frame in filled.items()
                },
                last=frames[-1].commit,
                rows={name: frame.height for name, frame in filled.items()},
                newest=max(int(column.max(initial=NO_TIME)) for column in times),
            )
        self._replace(segment, compacted)
        log.unlink()

    def _write_table(
        self, segment: Segment, name: str, frame: pl.DataFrame, suffix: str = ""
    ) -> tuple[str, int]:
        buffer, path = io.BytesIO(), f"{name}/{segment.number:08d}{suffix}.parquet"
        frame.write_parquet(buffer, compression="lz4", statistics=False)
        write_durably(self.folder / path, buffer.getbuffer())
        return path, zlib.crc32(buffer.getbuffer())

    def _replace(self, old: Segment, new: Segment | None) -> None:
        with self._changing:
            segments = (new if s.number == old.number else s for s in self.manifest.segments)
            self._change(segments=[segment for segment in segments if segment])

    def _change(self, **changes: Any) -> None:
        with self._changing:
            manifest = replace(self.manifest, **changes)
            write_manifest(self.folder, manifest)
            self.manifest = manifest


def _is_scrap(path: Path) -> bool:
    """What a start that came to nothing leaves, and what a fresh volume has."""
    return path.name in (_LOCK, "lost+found") or path.match(f".{MANIFEST}.*.part")


def _lock(folder: Path) -> int:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT, OWNER_ONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise StateError(f"{folder} is locked: another `stream-te run` is using it") from None
    return descriptor
