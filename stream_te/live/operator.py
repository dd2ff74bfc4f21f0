"""The encoder as a step in a Bytewax flow of your own."""

import pickle
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby
from operator import itemgetter
from time import monotonic
from typing import Any

import bytewax.operators as op
from bytewax.dataflow import Stream, operator

from stream_te import __version__
from stream_te.columns.batches import NEVER, NO_TIME
from stream_te.config import Config, ConfigSource
from stream_te.config.spans import SECOND
from stream_te.core.watermarks import Progress, Watermark
from stream_te.engine.local import LocalJob
from stream_te.errors import Reject, StateError
from stream_te.formats.decoder import application_names, label_names
from stream_te.formats.tables import ValueTable

Record = Mapping[str, Any]
_Snapshot = tuple[str, dict[str, Any], bytes]
_BACKLOG_SPEED = 4
"""A stream whose times advance this much faster than the clock is catching up."""


@dataclass(frozen=True)
class Encoded:
    encodings: Stream[dict[str, Any]]
    rejects: Stream[Reject]


class _Logic(op.StatefulBatchLogic[tuple[bool, Record], Any, _Snapshot]):
    def __init__(self, config: Config, pause: timedelta, resumed: _Snapshot | None) -> None:
        self._config, self._pause = config, pause
        if resumed and resumed[:2] != (__version__, config.value_settings):
            raise StateError(
                "this step's recovery data is from other settings or another version of stream-te; "
                "start the flow from the beginning of its inputs, with new recovery data"
            )
        self._job: LocalJob = pickle.loads(resumed[2]) if resumed else LocalJob(config)
        self._streams = (Progress(holds_labels=False), Progress(holds_labels=True))
        self._looked, self._seen = monotonic(), [NO_TIME, NO_TIME]

    def on_batch(self, values: list[tuple[bool, Record]]) -> tuple[Iterable[Any], bool]:
        for are_labels, run in groupby(values, itemgetter(0)):
            names = label_names(self._config) if are_labels else application_names(self._config)
            table = ValueTable.of_records([record for _, record in run], names)
            if are_labels:
                labels = self._job.add_labels(table)
                times = labels.stated[labels.usable]
            else:
                applications, _ = self._job.add_applications(table)
                times = applications.times[applications.usable]
            stream = self._streams[are_labels]
            stream.shown = int(times.max(initial=stream.shown))
            for own in self._streams:
                own.update(NEVER if are_labels else int(times.min(initial=NEVER)), at_end=False)
        return self._answer()

    def on_notify(self) -> tuple[Iterable[Any], bool]:
        """A stream has no end to report, so it is at its end when it only keeps up with the clock."""
        elapsed, self._looked = monotonic() - self._looked, monotonic()
        for stream, shown in zip(self._streams, self._seen, strict=True):
            stream.update(NEVER, at_end=stream.shown - shown <= _BACKLOG_SPEED * elapsed * SECOND)
        self._seen = [stream.shown for stream in self._streams]
        return self._answer()

    def on_eof(self) -> tuple[Iterable[Any], bool]:
        for stream in self._streams:
            stream.update(NEVER, at_end=True)
        return self._answer()

    def notify_at(self) -> datetime:
        return datetime.now(UTC) + self._pause - timedelta(seconds=monotonic() - self._looked)

    def snapshot(self) -> _Snapshot:
        return __version__, self._config.value_settings, pickle.dumps(self._job)

    def _answer(self) -> tuple[Iterable[Any], bool]:
        job, watermark = self._job, Watermark.of(self._streams, self._config)
        job.expire_labels(watermark.applications)
        return [*job.records(job.release(watermark.through)), *job.take_rejects()], self.RETAIN


@operator
def encode(
    step_id: str,
    applications: Stream[Record],
    labels: Stream[Record],
    config: ConfigSource,
    pause: timedelta = timedelta(seconds=0.5),
) -> Encoded:
    """Encode a stream of applications from a stream of labels. Both hold mappings of fields.

    An application waits until both streams have shown a time `max_lateness` past it, or have
    spent a `pause` without catching up on a backlog. The state lives on one worker and goes
    whole into Bytewax's snapshots; for large state and exactly-once delivery use `dataflow`.
    """
    loaded = Config.load(config)
    events = op.merge(
        "events",
        op.map("applications", applications, lambda record: ("all", (False, record))),
        op.map("labels", labels, lambda record: ("all", (True, record))),
    )
    results = op.stateful_batch("encoder", events, lambda resumed: _Logic(loaded, pause, resumed))
    sorted_out = op.branch("sort", op.key_rm("results", results), lambda x: isinstance(x, Reject))
    return Encoded(sorted_out.falses, sorted_out.trues)
