"""One decoded batch through the ledger, giving orders, a journal entry and rejects."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import repeat

import msgspec
import numpy as np

from stream_te.columns.batches import NEVER, NO_ROWS, Applications
from stream_te.columns.compiled import Array
from stream_te.columns.text import Text
from stream_te.config import Config
from stream_te.core.admission import LATE, RECALLED
from stream_te.core.store import HISTORY
from stream_te.core.tape import Order
from stream_te.core.watermarks import Watermark
from stream_te.engine.assembly import Questions
from stream_te.engine.intake import Intake, LabelNews
from stream_te.engine.verdicts import label_record
from stream_te.formats.faults import Fault, Faults
from stream_te.journal.entries import Entry
from stream_te.live.fetch import Decoded, Messages
from stream_te.live.rejects import Rejects

MOST_ANSWERS = 64_000
"""In one step, which bounds its memory and its transaction."""


@dataclass(slots=True)
class Step:
    entry: Entry
    rejects: Rejects
    ids_of: Callable[[Array], Text]
    orders: list[Order] = field(default_factory=list)
    questions: list[Questions] = field(default_factory=list)
    """One for each tape among the orders."""
    released: int = 0


class Stepper:
    def __init__(self, config: Config) -> None:
        self._config, self._kafka = config, config.kafka
        self.intake = Intake(config)
        self.ledger = self.intake.ledger
        # Whole messages are kept in memory only, since the journal holds just configured fields.
        self._waiting_labels: dict[int, bytes] = {}
        self._refusable: dict[str, tuple[int, bytes]] | None = (
            {} if any(feature.unknown == "error" for feature in config.features) else None
        )

    def step(
        self,
        applications: Messages,
        labels: Messages,
        decoded: Decoded,
        watermark: Watermark,
        *,
        limit: int = MOST_ANSWERS,
        history: bool = False,
    ) -> Step:
        intake, ledger, news = self.intake, self.ledger, LabelNews()
        step = Step(Entry(self._config, ledger), Rejects(self._kafka.rejects), ledger.store.ids_of)
        intake.counts["tombstones"] += applications.tombstones + labels.tombstones
        if (batch := decoded.applications) is not None:
            admitted = intake.add_applications(
                batch, decoded.application_faults, news, history=history
            )
            step.entry.applications(batch, admitted)
            step.orders.append(admitted.new)
            if history:
                self._set_conflicts_aside(batch, decoded, step.rejects)
            elif self._refusable is not None:
                for at in batch.usable[
                    (admitted.verdicts <= LATE) | (admitted.verdicts == RECALLED)
                ].tolist():
                    self._refusable[batch.ids[at]] = (
                        applications.tickets[at],
                        applications.values[at],
                    )
        if decoded.labels is not None:
            pending = len(labels.values) - len(decoded.labels.usable) - len(decoded.label_faults)
            intake.counts["pending_labels"] += 0 if history else pending
            intake.add_labels(decoded.labels, labels.tickets, news)
        if not history:
            intake.expire_labels(watermark.applications, news)
            _reject_all(
                step.rejects, self._kafka.applications, applications, decoded.application_faults
            )
            _reject_all(step.rejects, self._kafka.labels, labels, decoded.label_faults)
        step.entry.labels(news)
        if news.waits or news.rejected:
            self._settle_labels(labels, news, step.rejects)

        rows, statuses = ledger.release(watermark.through, limit)
        stale = ledger.store.records["time"][rows] > watermark.complete_through
        if watermark.complete_through < NEVER:
            intake.counts["stale_answers"] += int(np.count_nonzero(stale & (statuses != HISTORY)))
        step.entry.answers(rows, statuses, stale)
        step.released, step.ids_of = len(rows), ledger.store.id_lookup()
        for tape in ledger.tapes(rows, statuses):
            step.orders.append(tape)
            step.questions.append(Questions.of(ledger, tape))
        step.orders += filter(None, [ledger.forget()])
        return step

    def settle_refusals(self, step: Step, refusals: list[tuple[str, Fault]]) -> None:
        """Reject the applications of a step that `unknown = "error"` left without an answer."""
        if self._refusable is None:
            return
        for application_id, fault in refusals:
            rebuilt = msgspec.json.encode({self._config.events.id_field: application_id})
            ticket, value = self._refusable.get(application_id, (-1, rebuilt))
            step.rejects.add(self._kafka.applications, ticket, fault, value, rebuilt=ticket < 0)
        for questions in step.questions:
            for application_id in questions.ids.to_list():
                self._refusable.pop(application_id, None)

    def _set_conflicts_aside(self, batch: Applications, decoded: Decoded, rejects: Rejects) -> None:
        """A row of history that disagrees with the journal is rejected, with any label beside it."""
        faults = decoded.application_faults
        conflicts = Faults({at: fault for at, fault in faults.items() if fault.kind == "conflict"})
        for at, fault in conflicts.items():
            value = msgspec.json.encode({self._config.events.id_field: batch.ids[at]})
            rejects.add(self._kafka.applications, -1, fault, value, rebuilt=True)
        if decoded.labels is not None:
            decoded.labels.usable = conflicts.others(decoded.labels.usable)

    def _settle_labels(self, labels: Messages, news: LabelNews, rejects: Rejects) -> None:
        """Keep the messages of labels that wait, for as long as they may yet be rejected."""
        kept = self._waiting_labels
        waiting, ended = (
            np.concatenate(
                [NO_ROWS, *(own["ticket"] for own, over in news.waits if over == wanted)]
            )
            for wanted in (False, True)
        )
        rejected = np.array([label["ticket"] for label, _, _ in news.rejected], np.int64)
        if labels.values and len(waiting) + len(rejected):
            new = np.flatnonzero(np.isin(labels.tickets, np.append(waiting, rejected)))
            values = map(labels.values.__getitem__, new.tolist())
            kept.update(zip(labels.tickets[new].tolist(), values, strict=True))
        for label, label_id, fault in news.rejected:
            value = kept.pop(ticket := int(label["ticket"]), None)
            spelled = value or msgspec.json.encode(label_record(self._config, label, label_id))
            rejects.add(self._kafka.labels, ticket, fault, spelled, rebuilt=not value)
        if len(ended):
            deque(map(kept.pop, ended[~np.isin(ended, waiting)].tolist(), repeat(None)), maxlen=0)


def _reject_all(rejects: Rejects, topic: str, messages: Messages, faults: Faults) -> None:
    for position, fault in sorted(faults.items()):
        rejects.add(topic, messages.tickets[position], fault, messages.values[position])
