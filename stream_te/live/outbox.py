"""Warnings for open loans. They leave a slice with each step, so that encodings never wait for them."""

from collections import deque

import polars as pl

from stream_te.columns.text import Text
from stream_te.formats.writers import json_lines
from stream_te.journal.snapshot import Snapshot
from stream_te.journal.tables import Columns
from stream_te.live.publisher import Outgoing

WARNINGS_PER_STEP = 2_000


class Outbox:
    """Frames of `key` and `message`, as in the journal. `sent` counts from the job's first step."""

    def __init__(self, topic: str, snapshot: Snapshot) -> None:
        self._topic = topic
        self._frames: deque[pl.DataFrame] = deque()
        self.sent = snapshot.last.warnings_sent
        skipped = self.sent - snapshot.deleted_rows("warnings")
        for segment in snapshot.segments:
            count = segment.rows.get("warnings", 0)
            if count > skipped:
                self._queue(snapshot.table(segment, "warnings")[max(skipped, 0) :])
            skipped -= count

    def __bool__(self) -> bool:
        return bool(self._frames)

    def add(self, warnings: pl.DataFrame) -> Columns:
        """Queue warnings whose first column is the loan's id, and return them for the journal."""
        messages = pl.Series(json_lines(warnings)).cast(pl.String)
        queued = pl.DataFrame({"key": warnings.to_series(), "message": messages})
        self._queue(queued)
        return {column.name: Text.from_series(column) for column in queued}

    def take(self, limit: int = WARNINGS_PER_STEP) -> Outgoing:
        outgoing = Outgoing(self._topic)
        while self._frames and (room := limit - len(outgoing.values)) > 0:
            frame = self._frames.popleft()
            outgoing.keys += frame["key"][:room].to_list()
            outgoing.values += frame["message"][:room].to_list()
            if frame.height > room:
                self._frames.appendleft(frame[room:])
        self.sent += len(outgoing.values)
        return outgoing

    def _queue(self, table: pl.DataFrame) -> None:
        self._frames.append(table.select(pl.col("key", "message").cast(pl.Binary)))
