"""The whole live job in one thread, for `Encoder` and the Bytewax operator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from stream_te.columns.batches import NEVER, Applications, Labels
from stream_te.columns.compiled import Array
from stream_te.config import Config
from stream_te.core.ledger import Admitted
from stream_te.core.recipes import share_out
from stream_te.core.shard import Shard, Values
from stream_te.engine.assembly import Assembler, Questions
from stream_te.engine.intake import Intake, LabelNews
from stream_te.engine.verdicts import label_record
from stream_te.errors import Reject
from stream_te.formats.decoder import Decoder, clock
from stream_te.formats.tables import Table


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
        self.config = config
        self.decoder, self.intake = Decoder(config), Intake(config)
        self.ledger = self.intake.ledger
        (recipes,) = share_out(config, 1)
        self.shard, self.assembler = Shard(recipes), Assembler(config, [recipes])
        self._labels_seen = 0
        self.rejects: list[Reject] = []
        self.alerts: list[pl.DataFrame] = []
        self.warnings: list[pl.DataFrame] = []

    def add_applications(
        self, table: Table, *, history: bool = False
    ) -> tuple[Applications, Admitted]:
        batch, news = self.decoder.applications(table, clock()), LabelNews()
        admitted = self.intake.add_applications(batch, table.faults, news, history=history)
        self.shard.add(admitted.new)
        self._reject_rows("applications", table)
        self._reject_labels(news)
        return batch, admitted

    def add_labels(self, table: Table) -> Labels:
        batch, news = self.decoder.labels(table, clock()), LabelNews()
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
            values, questions = self.shard.answer(tape), Questions.of(self.ledger, tape)
            if values.alerts:
                self.alerts.append(self.assembler.alerts([values]))
            if values.warned:
                self.warnings.append(self.assembler.warnings([values], self.ledger.store.ids_of))
            refusals = self.assembler.refusals([values])
            for query, fault in refusals.items():
                record = {self.config.events.id_field: questions.ids[query]}
                self.rejects.append(Reject("applications", None, *fault, record))
            if len(queries := questions.served(refusals)):
                answered.append(Answered(questions, values, queries, tape.rows[queries]))
                self.intake.counts["answers"] += len(queries)
        if order := self.ledger.forget():
            self.shard.forget(order)
        return answered

    def frame(self, answered: Sequence[Answered]) -> pl.DataFrame:
        frames = [self.assembler.answers(a.questions, [a.values], a.queries) for a in answered]
        return pl.concat(frames) if frames else self.assembler.no_answers()

    def records(self, answered: Sequence[Answered]) -> list[dict[str, Any]]:
        records = self.assembler.records
        return [row for a in answered for row in records(a.questions, [a.values], a.queries)]

    def take_rejects(self) -> list[Reject]:
        rejects, self.rejects = self.rejects, []
        self.intake.counts["rejects"] += len(rejects)
        return rejects

    def take_alerts(self) -> pl.DataFrame:
        frames, self.alerts = self.alerts, []
        return pl.concat([self.assembler.alerts([]), *frames])

    def take_warnings(self) -> pl.DataFrame:
        frames, self.warnings = self.warnings, []
        return pl.concat([self.assembler.warnings([], self.ledger.store.ids_of), *frames])

    def _reject_rows(self, source: str, table: Table) -> None:
        for position, fault in sorted(table.faults.items()):
            self.rejects.append(Reject(source, position + 1, *fault, table.record(position)))

    def _reject_labels(self, news: LabelNews) -> None:
        for label, label_id, fault in news.rejected:
            record = label_record(self.config, label, label_id)
            self.rejects.append(Reject("labels", None, *fault, record))
