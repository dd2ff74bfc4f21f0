"""Read a state folder as it is at one moment, whether or not a job is writing to it."""

import io
import shutil
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from stream_te.config import Config
from stream_te.errors import StateError
from stream_te.journal import tables
from stream_te.journal.log import Frame, parse_log
from stream_te.journal.manifest import (
    Commit,
    Segment,
    damaged,
    read_manifest,
    write_durably,
    write_manifest,
)


class Snapshot:
    """Only steps that are known to be committed are in it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        while True:
            self.manifest = read_manifest(folder)
            try:
                logs = (segment for segment in self.manifest.segments if not segment.files)
                self._logs = {s.number: (folder / s.log).read_bytes() for s in logs}
                break
            except FileNotFoundError as error:
                # A running job may have just compacted that log.
                if read_manifest(folder) == self.manifest:
                    raise damaged(Path(error.filename), "the file is missing") from None
        self.segments = self.manifest.segments
        self.frames = {
            segment.number: parse_log(folder / segment.log, self._logs[segment.number])
            for segment in self.segments
            if not segment.files
        }
        """By segment, every whole step of its log, committed or not."""

    @property
    def last(self) -> Commit:
        for segment in reversed(self.segments):
            if segment.last:
                return segment.last
            if committed := self.committed(segment):
                return committed[-1].commit
        deleted = self.manifest.deleted
        return deleted.last if deleted else Commit(self.manifest.state)

    def committed(self, segment: Segment) -> list[Frame]:
        frames = self.frames[segment.number]
        # A step starts only after the one before it is committed.
        return frames if not frames or frames[-1].marked else frames[:-1]

    def deleted_rows(self, table: str) -> int:
        return self.manifest.deleted.rows.get(table, 0) if self.manifest.deleted else 0

    def table(
        self, segment: Segment, name: str, columns: Sequence[str] | None = None
    ) -> pl.DataFrame:
        if name in segment.files:
            data = io.BytesIO(self._checked(*segment.files[name]))
            return pl.read_parquet(data, columns=list(columns) if columns else None)
        frame = log_table(segment, [] if segment.files else self.committed(segment), name)
        return frame.select(columns) if columns else frame

    def whole(self, name: str, columns: Sequence[str] | None = None) -> Iterable[pl.DataFrame]:
        return (self.table(segment, name, columns) for segment in self.segments)

    def back_up(self, destination: Path) -> None:
        """Copy to a new folder, which has a manifest only once it is whole."""
        if destination.exists():
            raise StateError(f"{destination} exists already; a backup needs a new folder")
        destination.mkdir(0o700, parents=True)
        try:
            for segment in self.segments:
                for path, checksum in segment.files.values():
                    write_durably(destination / path, self._checked(path, checksum))
                if not segment.files:
                    write_durably(destination / segment.log, self._logs[segment.number])
            write_manifest(destination, self.manifest)
        except BaseException:
            shutil.rmtree(destination)
            raise

    def _checked(self, name: str, checksum: int) -> bytes:
        path = self.folder / name
        try:
            data = path.read_bytes()
        except FileNotFoundError:
            if all(name not in segment.paths() for segment in read_manifest(self.folder).segments):
                raise StateError(f"the running job has just retired {path}; try again") from None
            raise damaged(path, "the file is missing") from None
        if zlib.crc32(data) != checksum:
            raise damaged(path, "its checksum does not match")
        return data


def log_table(segment: Segment, frames: Iterable[Frame], name: str) -> pl.DataFrame:
    fields = Config(segment.settings).fields if name == "applications" else ()
    steps = {frame.commit.step: frame.tables[name] for frame in frames if name in frame.tables}
    return tables.unpack(name, fields, steps)
