"""Take a ledger through the journal again, so that each answer sees what it saw then."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from stream_te.columns.batches import NO_TIME, Applications
from stream_te.columns.compiled import Array
from stream_te.columns.text import Text
from stream_te.config import Config
from stream_te.core.ledger import Ledger, blank_labels
from stream_te.core.store import ASKED, ASKED_AGAIN, DONE, HISTORY, PASSED
from stream_te.core.tape import NewRows, Order
from stream_te.errors import StateError
from stream_te.formats.categories import Categories
from stream_te.formats.faults import Faults
from stream_te.journal.manifest import Segment
from stream_te.journal.snapshot import Snapshot
from stream_te.journal.tables import FIELD_PREFIX, numbers

# Bytewax keeps buffers as large as the largest message between two processes.
_ROWS_AT_ONCE = 32_000


class Replay:
    """A whole segment goes in at once. What came late stays hidden until its step's answers."""

    def __init__(self, config: Config, snapshot: Snapshot, ledger: Ledger) -> None:
        self._config, self._snapshot, self.ledger = config, snapshot, ledger
        self._categories = Categories(config)
        ledger.skip_serials(snapshot.deleted_rows("applications"))
        self.newest_application = NO_TIME

    def everything(self) -> Iterator[Order]:
        """Bring the ledger to where the last step left it."""
        for segment in self._snapshot.segments:
            yield from self.segment(segment)
            yield from filter(None, [self.ledger.forget()])
        store = self.ledger.store
        self.ledger.hold(np.flatnonzero(store.details["status"][: store.size] < PASSED))
        self._restore_waits()

    def segment(self, segment: Segment, answers: int | None = None) -> Iterator[Order]:
        """One segment, or only up to so many of its answers."""
        ledger, table = self.ledger, self._snapshot.table
        applications, labels = table(segment, "applications"), table(segment, "labels")
        first = ledger.store.size
        yield from map(self._add_applications, applications.iter_slices(_ROWS_AT_ONCE))

        given = table(segment, "answers")[:answers]
        rows = ledger.rows_of(numbers(given["application"]))
        steps, statuses = numbers(given["step"])[rows >= 0], numbers(given["status"])[rows >= 0]
        rows = rows[rows >= 0]
        cutoffs = ledger.store.records["time"][rows] - ledger.lag
        newest_cutoffs = np.maximum.accumulate(np.append(ledger.newest_cutoff, cutoffs))

        due = steps.searchsorted(numbers(applications["step"]))
        late = np.flatnonzero(numbers(applications["time"]) < newest_cutoffs[due])
        ledger.hide(first + late, due[late])
        self._add_labels(labels, steps, newest_cutoffs)

        column = ledger.store.details["status"]
        column[rows[statuses == HISTORY]] = PASSED
        recalled = ledger.rows_of(numbers(table(segment, "recalls")["application"]))
        recalled = recalled[recalled >= 0]
        column[recalled] = np.where(column[recalled] == HISTORY, ASKED, ASKED_AGAIN)
        column[rows[statuses != HISTORY]] = DONE
        yield from ledger.tapes(rows, statuses)

    def _add_applications(self, table: pl.DataFrame) -> NewRows:
        blank, faults = pl.repeat("", table.height, eager=True), Faults()
        fields = [
            Text.from_series(table.get_column(FIELD_PREFIX + name, default=blank))
            for name in self._config.fields
        ]
        categories, digests = self._categories.read(fields, table.height, faults)
        for position, fault in faults.items():
            raise StateError(
                f"the journal's application number {table['number'][position]} does not fit the "
                f"settings: its field {fault.column!r} is {fault.kind.replace('_', ' ')}"
            )
        times = numbers(table["time"])
        self.newest_application = int(times.max(initial=self.newest_application))
        ids, usable = Text.from_series(table["id"]), np.arange(table.height)
        admitted = self.ledger.restore_applications(
            Applications(ids, times, digests, categories, usable, fields)
        )
        self.ledger.store.details["status"][admitted.rows] = numbers(table["status"])
        return admitted.new

    def _add_labels(self, table: pl.DataFrame, steps: Array, newest_cutoffs: Array) -> None:
        rows = self.ledger.rows_of(numbers(table["application"]))
        table = table.filter(rows >= 0)
        untimed = table["known"].is_null() & table["value"].is_not_null()
        if self._config.labels.maturity is None and untimed.any():
            raise StateError(
                "the journal holds labels without a time, so labels.maturity must stay set"
            )
        labels, due = blank_labels(table.height), steps.searchsorted(numbers(table["step"]))
        labels["row"], labels["bar"] = rows[rows >= 0], newest_cutoffs[due]
        labels["known"], labels["value"] = numbers(table["known"]), numbers(table["value"])
        self.ledger.store_labels(labels, due, NO_TIME)

    def _restore_waits(self) -> None:
        waits = None
        for table in self._snapshot.whole("waits"):
            waits = table if waits is None else pl.concat([waits, table])
            waits = waits.unique("ticket", keep="last", maintain_order=True).filter(~pl.col("over"))
        if waits is not None and waits.height:
            labels = blank_labels(waits.height)
            for name in ("ticket", "known", "value", "since", "verdict"):
                labels[name] = numbers(waits[name])
            ids = Text.from_series(waits["id"])
            labels["id"] = self.ledger.store.id_codes(ids, np.arange(waits.height))
            self.ledger.waiting.add(labels)
