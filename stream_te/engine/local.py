"""The whole live job in one thread, for `Encoder` and the Bytewax operator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from stream_te.columns.batches import NEVER, Applications, Labels
from stream_te.columns.compiled import Array
from stream_te.config import Config
from stream_te.core.express import Express
from stream_te.core.ledger import Admitted
from stream_te.core.recipes import share_out
from stream_te.core.shard import Shard, Values
from stream_te.engine.assembly import Assembler, Questions
from stream_te.engine.intake import Intake, LabelNews
from stream_te.engine.verdicts import label_record
from stream_te.errors import Reject
from stream_te.formats.decoder import Decoder, application_names, clock
from stream_te.formats.single import SingleDecoder
from stream_te.formats.tables import Table, ValueTable


@dataclass(slots=True)
class Answered:
    """A tape's values. `queries` are those to serve, and `rows` their rows in the ledger."""

    questions: Questions
    values: Values
    queries: Array
    rows: Array


class LocalJob:
    """Whatever is rejected gathers in `rejects`, for the caller to take.

    If the config `reports_alerts`, so do frames in `alerts` and `warnings`.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._decoder, self.intake = Decoder(config), Intake(config)
        self.ledger = self.intake.ledger
        (recipes,) = share_out(config, 1)
        self._shard, self._assembler = Shard(recipes), Assembler(config, [recipes])
        self._single, self._express = SingleDecoder(config), Express(self.ledger, self._shard)
        self._labels_seen = 0
        self.rejects: list[Reject] = []
        self.alerts: list[pl.DataFrame] = []
        self.warnings: list[pl.DataFrame] = []

    def answer_if_ordinary(self, record: dict[str, Any]) -> dict[str, Any] | None:
        """A quicker way to add and release one application. None means that nothing was done."""
        if not self._express.takes_applications:
            return None
        batch = self._single.application(record, clock()) or self._decoded(record)
        if batch is None or (values := self._express.answer(batch)) is None:
            return None
        intake, time = self.intake, self.ledger.newest_answered
        intake.newest_application = max(intake.newest_application, time)
        intake.counts["applications"] += 1
        intake.counts["answers"] += 1
        numbers = values.floats.ravel().tolist() + values.counts.ravel().tolist()
        flags = 0 if values.flags is None else values.flags.item()
        return self._assembler.record(batch.ids[0], time, flags, numbers)

    def learn_if_ordinary(self, record: dict[str, Any]) -> bool:
        """A quicker way to add one label. False means that nothing was done."""
        batch = self._single.label(record, clock())
        if batch is None or not self._express.learn(batch):
            return False
        self._labels_seen += 1
        self.intake.counts["labels"] += 1
        return True

    def add_applications(
        self, table: Table, *, history: bool = False
    ) -> tuple[Applications, Admitted]:
        self._express.interrupt()
        batch, news = self._decoder.applications(table, clock()), LabelNews()
        admitted = self.intake.add_applications(batch, table.faults, news, history=history)
        self._shard.add(admitted.new)
        self._reject_rows("applications", table)
        self._reject_labels(news)
        return batch, admitted

    def add_labels(self, table: Table) -> Labels:
        self._express.interrupt()
        batch, news = self._decoder.labels(table, clock()), LabelNews()
        first, self._labels_seen = self._labels_seen, self._labels_seen + table.height
        self.intake.counts["pending_labels"] += table.height - len(batch.usable) - len(table.faults)
        self.intake.add_labels(batch, np.arange(first, self._labels_seen), news)
        for label, _, fault in news.rejected:
            table.faults[int(label["ticket"]) - first] = fault
        self._reject_rows("labels", table)
        return batch

    def expire_labels(self, progress: int = NEVER) -> None:
        news = LabelNews()
        self.intake.expire_labels(progress, news)
        self._reject_labels(news)

    def release(self, through: int = NEVER) -> list[Answered]:
        answered = []
        for tape in self.ledger.tapes(*self.ledger.release(through)):
            values, questions = self._shard.answer(tape), Questions.of(self.ledger, tape)
            if values.alerts:
                self.alerts.append(self._assembler.alerts([values]))
            if values.warned:
                self.warnings.append(self._assembler.warnings([values], self.ledger.store.ids_of))
            refusals = self._assembler.refusals([values])
            for query, fault in refusals.items():
                record = {self._config.events.id_field: questions.ids[query]}
                self.rejects.append(Reject("applications", None, *fault, record))
            if len(queries := questions.served(refusals)):
                answered.append(Answered(questions, values, queries, tape.rows[queries]))
                self.intake.counts["answers"] += len(queries)
        if order := self.ledger.forget():
            self._shard.forget(order)
        return answered

    def frame(self, answered: Sequence[Answered]) -> pl.DataFrame:
        frames = [self._assembler.answers(a.questions, [a.values], a.queries) for a in answered]
        return pl.concat(frames) if frames else self._assembler.no_answers()

    def records(self, answered: Sequence[Answered]) -> list[dict[str, Any]]:
        records = self._assembler.records
        return [row for a in answered for row in records(a.questions, [a.values], a.queries)]

    def take_rejects(self) -> list[Reject]:
        rejects, self.rejects = self.rejects, []
        self.intake.counts["rejects"] += len(rejects)
        return rejects

    def take_alerts(self) -> pl.DataFrame:
        frames, self.alerts = self.alerts, []
        return pl.concat([self._assembler.alerts([]), *frames])

    def take_warnings(self) -> pl.DataFrame:
        frames, self.warnings = self.warnings, []
        return pl.concat([self._assembler.warnings([], self.ledger.store.ids_of), *frames])

    def _decoded(self, record: dict[str, Any]) -> Applications | None:
        table = ValueTable.of_records([record], application_names(self._config))
        batch = self._decoder.applications(table, clock())
        return None if table.faults else batch

    def _reject_rows(self, source: str, table: Table) -> None:
        for position, fault in sorted(table.faults.items()):
            self.rejects.append(Reject(source, position + 1, *fault, table.record(position)))

    def _reject_labels(self, news: LabelNews) -> None:
        for label, label_id, fault in news.rejected:
            record = label_record(self._config, label, label_id)
            self.rejects.append(Reject("labels", None, *fault, record))
