"""Follow each partition's progress in event time."""

import numpy as np

from stream_te.columns.batches import NEVER, NO_TIME
from stream_te.columns.compiled import Array
from stream_te.config import Config
from stream_te.core.watermarks import Progress, Watermark
from stream_te.live.fetch import Decoded, Fetch, Messages, Partition

_TOLERABLE_BACKLOG = 300_000
_TOLERABLE_WAITING = 2_000


class Pacing:
    def __init__(self, config: Config) -> None:
        self._config, self._kafka = config, config.kafka
        self.partitions: dict[Partition, Progress] = {}
        self._held_back: set[Partition] = set()
        self._outrunning: set[Partition] = set()
        self._backlog = False

    def advance(self, fetch: Fetch, decoded: Decoded) -> Watermark:
        if len(self.partitions) < len(fetch.positions):
            new = {key: Progress(key[0] == self._kafka.labels) for key in fetch.positions}
            self.partitions = new | self.partitions
        earliest, self._backlog = NEVER, fetch.backlog
        if (applications := decoded.applications) is not None:
            self._show(
                self._kafka.applications,
                fetch.applications,
                applications.times,
                applications.usable,
            )
            earliest = int(applications.times[applications.usable].min(initial=NEVER))
        if (labels := decoded.labels) is not None:
            self._show(self._kafka.labels, fetch.labels, labels.stated, labels.usable)
        for key, progress in self.partitions.items():
            progress.update(earliest, at_end=key in fetch.at_end)
            progress.stalled = key in fetch.stalled
        return Watermark.of(self.partitions.values(), self._config)

    def slowest(self) -> Partition | None:
        """The partition that held applications wait for, if there is one."""
        behind = {key: p for key, p in self.partitions.items() if not p.at_end and not p.stalled}
        return min(
            behind, key=lambda key: behind[key].answerable_through(self._config), default=None
        )

    def too_far_ahead(self, held: int, waiting: int) -> set[Partition]:
        """Partitions whose messages could only pile up until the others have caught up.

        `held` counts the ledger's applications that wait, and `waiting` its labels.
        """
        reading = {
            key: p.shown for key, p in self.partitions.items() if not p.at_end and not p.stalled
        }
        behind, margin = min(reading.values(), default=NO_TIME), self._config.events.max_lateness
        tolerable = _TOLERABLE_BACKLOG // (4 if self._held_back else 1)
        if behind == NO_TIME or held + waiting < tolerable:
            self._held_back = set()
        else:
            self._held_back = {
                key for key, shown in reading.items()
                if shown > behind + margin * (1 if key in self._held_back else 2)
            }  # fmt: skip
        # Labels are short, so in a backlog they outrun their applications; and waiting costs.
        labels = {key for key in reading if self.partitions[key].holds_labels}
        applied = min((reading[key] for key in reading.keys() - labels), default=NEVER)
        suspects = labels if self._backlog and waiting > _TOLERABLE_WAITING else self._outrunning
        self._outrunning = {key for key in suspects & labels if reading[key] > applied}
        return self._held_back | self._outrunning

    def _show(self, topic: str, messages: Messages, times: Array, usable: Array) -> None:
        partitions = messages.partitions()[usable]
        starts = np.flatnonzero(np.diff(partitions, prepend=-1))
        newest = np.maximum.reduceat(times[usable], starts)
        for partition, time in zip(partitions[starts].tolist(), newest.tolist(), strict=True):
            progress = self.partitions[topic, partition]
            progress.shown = max(progress.shown, time)
