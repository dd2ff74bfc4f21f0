"""A quicker way into a `LocalJob` for one ordinary event, if the job answers at once."""

from typing import Any

from stream_te.columns.batches import Applications
from stream_te.core.express import Express
from stream_te.engine.local import LocalJob
from stream_te.formats.decoder import application_names, clock
from stream_te.formats.single import SingleDecoder
from stream_te.formats.tables import ValueTable


class Shortcut:
    """A method that gives None or False has done nothing. `interrupt` before using the job itself."""

    def __init__(self, job: LocalJob) -> None:
        self._job, self._decoder = job, SingleDecoder(job.config)
        self._express = Express(job.ledger, job.shard)
        self.interrupt = self._express.interrupt

    def __reduce__(self) -> tuple[type["Shortcut"], tuple[LocalJob]]:
        # Its arrays are views of each other and of the job's, which a copy would part.
        return Shortcut, (self._job,)

    def answer(self, record: dict[str, Any]) -> dict[str, Any] | None:
        if not self._express.takes_applications:
            return None
        batch = self._decoder.application(record, clock()) or self._decoded(record)
        if batch is None or (values := self._express.answer(batch)) is None:
            return None
        job = self._job
        intake, time = job.intake, job.ledger.newest_answered
        intake.newest_application = max(intake.newest_application, time)
        intake.counts["applications"] += 1
        intake.counts["answers"] += 1
        numbers = values.floats.ravel().tolist() + values.counts.ravel().tolist()
        flags = 0 if values.flags is None else values.flags.item()
        return job.assembler.record(batch.ids[0], time, flags, numbers)

    def learn(self, record: dict[str, Any]) -> bool:
        batch = self._decoder.label(record, clock())
        if batch is None or not self._express.learn(batch):
            return False
        self._job.intake.counts["labels"] += 1
        return True

    def _decoded(self, record: dict[str, Any]) -> Applications | None:
        table = ValueTable.of_records([record], application_names(self._job.config))
        batch = self._job.decoder.applications(table, clock())
        return None if table.faults else batch
