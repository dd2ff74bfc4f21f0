"""One step of a live job: take in what has arrived, and release what can be answered."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from stream_te.columns.batches import NEVER, NO_TIME, Applications, Labels
from stream_te.columns.compiled import Array
from stream_te.config import Config
from stream_te.core import admission as verdict
from stream_te.core.admission import FOREVER
from stream_te.core.ledger import Admitted, Ledger
from stream_te.engine.verdicts import blame_applications, label_fault
from stream_te.formats.faults import Fault, Faults


@dataclass(slots=True)
class LabelNews:
    """What became of labels, as arrays of `admission.LABEL`."""

    stored: list[Array] = field(default_factory=list)
    waits: list[tuple[Array, bool]] = field(default_factory=list)
    """Those whose wait began, got its deadline or ended, in that order, and whether it ended."""
    rejected: list[tuple[np.void, str, Fault]] = field(default_factory=list)
    """Each with its id and its fault."""


class Intake:
    """The live rules around a ledger, with a count of everything that happens."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.ledger = Ledger(config)
        self.counts: Counter[str] = Counter()
        self.newest_application = NO_TIME

    def add_applications(
        self, batch: Applications, faults: Faults, news: LabelNews, *, history: bool = False
    ) -> Admitted:
        ledger, first = self.ledger, self.ledger.store.size
        admitted = ledger.add_applications(batch, history=history)
        counts, fresh = admitted.counts, admitted.new.positions
        self.counts["applications"] += len(fresh)
        if counts[verdict.ACCEPTED] < len(batch.usable):
            blame_applications(self.config, batch, admitted, faults)
            self.counts["repeated_applications"] += counts[verdict.REPEAT]
            self.counts["late_applications"] += counts[verdict.LATE] + counts[verdict.TOO_OLD]
        if len(fresh):
            self.newest_application = max(self.newest_application, int(batch.times[fresh].max()))
            if len(ledger.waiting):
                ready = ledger.waiting.take(
                    ledger.store.newest[ledger.waiting.labels["id"]] > first
                )
                if len(ready):
                    news.waits.append((ready, True))
                    self._join(ready.copy(), news)
        return admitted

    def add_labels(self, batch: Labels, tickets: Array, news: LabelNews) -> None:
        if len(batch.usable):
            self._join(self.ledger.new_labels(batch, tickets), news)

    def expire_labels(self, progress: int, news: LabelNews) -> None:
        """`progress` is `Watermark.applications`."""
        if len(self.ledger.waiting):
            started, expired = self.ledger.waiting.expire(
                min(progress, self.newest_application), caught_up=progress == NEVER
            )
            if len(started):
                news.waits.append((started, False))
            if len(expired):
                news.waits.append((expired, True))
                self._reject(expired, news)

    def _join(self, labels: Array, news: LabelNews) -> None:
        joined = self.ledger.add_labels(labels)
        counts, verdicts = joined.counts, joined.labels["verdict"]
        self.counts["labels"] += counts[verdict.ACCEPTED] + counts[verdict.LATE]
        if counts[verdict.ACCEPTED] == len(labels):
            news.stored.append(labels)
            return
        self.counts["late_labels"] += counts[verdict.LATE]
        self.counts["repeated_labels"] += counts[verdict.REPEAT]
        news.stored.append(labels[verdicts <= verdict.LATE])
        # Where ids can come again, a label that does not fit may be for one that is still unread.
        reused = self.ledger.forget_after != FOREVER
        misfits = (verdicts == verdict.BEFORE_APPLICATION) | (verdicts == verdict.FORGOTTEN)
        waits = (verdicts == verdict.NO_APPLICATION) | (misfits & reused)
        if waits.any():
            self.ledger.waiting.add(labels[waits])
            news.waits.append((labels[waits], False))
        self._reject(labels[(verdicts > verdict.REPEAT) & ~waits], news)

    def _reject(self, labels: Array, news: LabelNews) -> None:
        ids = self.ledger.store.ids.text().take(labels["id"]).to_list()
        for label, label_id in zip(labels, ids, strict=True):
            fault = label_fault(self.config, label["verdict"], label_id, label["known"])
            news.rejected.append((label, label_id, fault))
