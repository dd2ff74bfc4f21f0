"""The one place that decides order: repeats, joins, holding back, and what each answer saw."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stream_te.columns.arrays import with_room
from stream_te.columns.batches import (
    ABSENT,
    IMPLIED_GOOD,
    NEVER,
    NO_ROWS,
    NO_TIME,
    VOID,
    Applications,
    Labels,
)
from stream_te.columns.compiled import Array
from stream_te.config import Config
from stream_te.core import admission as verdict
from stream_te.core.admission import (
    FOREVER,
    LABEL,
    VERDICTS,
    admit_applications,
    admit_labels,
    label_spans,
)
from stream_te.core.forgetting import rows_to_keep
from stream_te.core.layout import Layout
from stream_te.core.store import ASKED, ASKED_AGAIN, DONE, HISTORY, PASSED, Store
from stream_te.core.sweep import Sweep
from stream_te.core.tape import Forget, NewRows, Tape
from stream_te.core.timeline import Timeline
from stream_te.core.waiting import WaitingRoom

_BYTES_IN_A_UUID = 36
_LARGEST_SUM = 2.0**62
_AFTER_RELEASE = np.array([DONE, PASSED, DONE], np.int8)


@dataclass(slots=True)
class Admitted:
    """The verdict and the row of each usable application, and how often each verdict fell."""

    verdicts: Array
    rows: Array
    counts: list[int]
    new: NewRows


@dataclass(slots=True)
class Joined:
    """Labels (`admission.LABEL`) with their verdicts, and how often each verdict fell."""

    labels: Array
    counts: list[int]


class Ledger:
    def __init__(self, config: Config) -> None:
        self.layout = Layout(config)
        self.store = Store()
        self.sweep = Sweep(config, self.layout, self.store)
        self.held = Timeline(self.store, stable=True)
        self.waiting = WaitingRoom(config.events.max_lateness)
        self.newest_answered = NO_TIME
        self.lag: int = int(config.labels.lag)
        self.maturity, self.forget_after = label_spans(config)
        self._lateness = int(config.events.max_lateness)
        implies_good = config.labels.unlabelled == "good"
        self._at_maturity = IMPLIED_GOOD if implies_good else ABSENT
        self._maturing = Timeline(self.store) if implies_good or self.sweep.ripening else None
        self._numeric = config.labels.numeric
        self._magnitude = 0.0
        self._surviving_serials = NO_ROWS
        self._forgotten = 0
        self._next_compaction = 0

    @property
    def newest_cutoff(self) -> int:
        return self.newest_answered - self.lag

    @property
    def _earliest_cutoff(self) -> int:
        return self.newest_cutoff - self._lateness

    @property
    def forgotten_before(self) -> int:
        return self._earliest_cutoff - self.forget_after

    @property
    def matures_rows(self) -> bool:
        return self._maturing is not None

    @property
    def rows_until_forgetting(self) -> int:
        size = max(self.store.size, self.store.ids.size)
        return FOREVER if self.forget_after == FOREVER else self._next_compaction - size

    @property
    def undisturbed_through(self) -> int:
        """Up to this time, answering a new application would stir nothing else that waits."""
        if len(self.held) or self.sweep.has_reveals or self.rows_until_forgetting <= 1:
            return NO_TIME
        return self.waiting.patient_through

    def reserve(self, rows: int) -> None:
        """Make room for about this many more applications at once, which saves moving them."""
        self.store.reserve(rows)
        self.store.ids.reserve(rows, rows * _BYTES_IN_A_UUID)
        self.store.newest = with_room(self.store.newest, self.store.ids.size, rows)
        self.sweep.known.reserve(rows)

    def load_applications(self, batch: Applications) -> Admitted:
        """For a backfill, which loads everything and then calls `finish_loading`."""
        return self._admit(batch, ASKED, self.forget_after, NO_TIME, NO_TIME, NO_TIME)

    def finish_loading(self) -> Array:
        """Take no more records. Returns all rows, in the order to ask for their `tapes`."""
        self.store.freeze()
        self.sweep.settle()
        held, size = Timeline(self.store, stable=True), self.store.size
        held.add(self.store.records["time"][:size], np.arange(size, dtype=np.int32))
        held.settle()
        self._follow(held.rows[:size], held.times[:size])
        return held.rows[:size]

    def add_applications(self, batch: Applications, *, history: bool = False) -> Admitted:
        first = self.store.size
        admitted = self._admit(
            batch, HISTORY if history else ASKED, self.forget_after, self.forgotten_before,
            self.newest_answered - self._lateness, self.newest_answered,
        )  # fmt: skip
        counts, rows = admitted.counts, np.arange(first, self.store.size)
        times = batch.times[admitted.new.positions]
        self._follow(rows, times)
        if counts[verdict.LATE] or counts[verdict.TOO_OLD]:
            self.hide(rows[times < self.newest_cutoff], 0)
            held = self.store.details["status"][rows] < PASSED
            times, rows = times[held], rows[held]
        self.held.add(times, rows)
        if counts[verdict.RECALLED]:
            rows = admitted.rows[admitted.verdicts == verdict.RECALLED]
            self.hold(rows[self.store.details["status"][rows] == ASKED_AGAIN])
        return admitted

    def restore_applications(self, batch: Applications) -> Admitted:
        """Add applications that were admitted before, without judging or holding them."""
        admitted = self._admit(batch, DONE, -1, NO_TIME, NO_TIME, NO_TIME)
        self._follow(admitted.rows, batch.times[admitted.new.positions])
        return admitted

    def hold(self, rows: Array) -> None:
        self.held.add(self.store.records["time"][rows], rows)

    def hide(self, rows: Array, due: Array | int) -> None:
        """Keep late applications out of the answers before query number `due`."""
        if len(rows):
            self.store.records["hidden"][rows] = 1
            self.sweep.reveal(due, rows, NO_TIME, ABSENT)

    def new_labels(self, batch: Labels, tickets: Array) -> Array:
        """The usable labels in the ledger's form. The caller knows them again by `tickets`."""
        usable = batch.usable
        labels = blank_labels(len(usable))
        labels["id"] = self.store.id_codes(batch.ids, usable)
        labels["ticket"] = tickets[usable]
        labels["known"], labels["value"] = batch.known[usable], batch.values[usable]
        return labels

    def add_labels(self, labels: Array) -> Joined:
        """Join and store labels. The caller decides whether those that fit nothing wait."""
        labels["bar"] = self.newest_cutoff
        if self._numeric and (overflowing := self._overflowing(labels)).any():
            joined = self.store_labels(labels[~overflowing], 0, self.forgotten_before)
            labels[~overflowing] = joined.labels
            labels["verdict"][overflowing] = verdict.OVERFLOW
            joined.counts[verdict.OVERFLOW] = int(overflowing.sum())
            return Joined(labels, joined.counts)
        return self.store_labels(labels, 0, self.forgotten_before)

    def store_labels(self, labels: Array, due: Array | int, forgotten_before: int) -> Joined:
        """Store labels. Each late one is revealed before query number `due`."""
        store, known = self.store, self.sweep.known
        store.reserve_links(len(labels))
        known.reserve(len(labels))
        counts = np.zeros(VERDICTS, np.int64)
        store.link_count, known.end = admit_labels(
            labels, self.maturity, self.forget_after, forgotten_before,
            store.records, store.marks, store.newest, store.links, store.link_count,
            known.times, known.rows, known.end, counts,
        )  # fmt: skip
        if counts[verdict.LATE]:
            late = labels["verdict"] == verdict.LATE
            chosen = labels[late]
            due = due if isinstance(due, int) else due[late]
            self.sweep.reveal(due, chosen["row"], chosen["effective"], chosen["value"])
        if self._numeric:
            self._magnitude += _magnitudes(labels["value"][labels["verdict"] <= verdict.LATE]).sum()
        return Joined(labels, counts.tolist())

    def release(self, through: int = NEVER, limit: int = NEVER) -> tuple[Array, Array]:
        """Take the held rows with a time up to `through`, in time order, with their statuses.

        History goes no further than the last row that is asked for, so it makes nothing late.
        """
        rows = self.held.rows_before(through + 1)
        column = self.store.details["status"]
        count = len(rows)
        if count and column[rows[-1]] == HISTORY:
            asked = np.flatnonzero(column[rows] != HISTORY)
            count = int(asked[-1]) + 1 if len(asked) else 0
        rows = self.held.pop(min(count, limit))
        statuses = column[rows]
        column[rows] = _AFTER_RELEASE[statuses]
        return rows, statuses

    def tapes(self, rows: Array, statuses: Array) -> Iterator[Tape]:
        """What the shards must do to answer `rows`, in that order."""
        if not len(rows):
            return iter(())
        times = self.store.records["time"][rows]
        self.newest_answered = max(self.newest_answered, int(times.max()))
        if self._maturing is not None:
            # Made only when due: they would lie far ahead, and every real label behind them.
            due = self._maturing.rows_before(self.newest_cutoff - self.maturity)
            if len(due):
                labels = blank_labels(len(due))
                labels["row"], labels["value"] = self._maturing.pop(len(due)), self._at_maturity
                self.store_labels(labels, 0, NO_TIME)
        return self.sweep.tapes(rows, times, statuses)

    def forget(self) -> Forget | None:
        """Drop what `forget_after` allows, once enough has been added to be worth a pass."""
        store, sweep = self.store, self.sweep
        if self.rows_until_forgetting > 0 or sweep.has_reveals:
            return None
        queues = [queue for queue in (self.held, self._maturing) if queue is not None]
        sweep.settle()
        for queue in queues:
            queue.settle()
        keep = rows_to_keep(self.layout, store, sweep, self.forgotten_before, self._earliest_cutoff)
        self._surviving_serials = self.serials(np.flatnonzero(keep))
        self._forgotten += store.size - len(self._surviving_serials)
        numbers, codes = store.retain(keep, self.waiting.labels["id"])
        self.waiting.labels["id"] = codes[self.waiting.labels["id"]]
        sweep.renumber(numbers)
        for queue in queues:
            queue.renumber(numbers)
        self._next_compaction = max(store.size, store.ids.size) * 5 // 4 + 16
        if self._numeric and not self.layout.keeps_categories:
            self._magnitude = sum(
                _magnitudes(a["value"]).sum() for a in (store.records, store.links)
            )
        return Forget(keep)

    def serials(self, rows: Array) -> Array:
        """Each row's number among all applications ever admitted, which forgetting leaves alone."""
        serials: Array = rows.astype(np.int64) + self._forgotten
        if self._forgotten:
            survived = rows < len(self._surviving_serials)
            serials[survived] = self._surviving_serials[rows[survived]]
        return serials

    def rows_of(self, serials: Array) -> Array:
        """The reverse of `serials`, with -1 for what has been forgotten."""
        survivors = self._surviving_serials
        rows: Array = serials - self._forgotten
        if self._forgotten:
            old = rows < len(survivors)
            found = survivors.searchsorted(serials[old])
            rows[old] = np.where(np.append(survivors, -1)[found] == serials[old], found, -1)
        return rows

    def skip_serials(self, count: int) -> None:
        """Start numbering after applications that the journal no longer holds."""
        self._forgotten = count

    def _admit(self, batch: Applications, status: int, *limits: int) -> Admitted:
        store, count = self.store, len(batch.usable)
        codes = store.id_codes(batch.ids, batch.usable)
        store.reserve(count)
        verdicts, rows, fresh = np.empty((3, count), np.int64)
        counts = np.zeros(VERDICTS, np.int64)
        forget_after, forgotten_before, too_old_before, late_before = limits
        added = admit_applications(
            codes, batch.usable, batch.times, batch.digests, status,
            forget_after, forgotten_before, too_old_before, late_before,
            store.records, store.details, store.marks, store.newest, store.size,
            verdicts, rows, fresh, counts,
        )  # fmt: skip
        store.size += added
        new = NewRows(batch.categories, fresh[:added], batch.ids if self.layout.each else None)
        return Admitted(verdicts, rows, counts.tolist(), new)

    def _follow(self, rows: Array, times: Array) -> None:
        if self.sweep.follows_applications:
            self.sweep.applied.add(times, rows)
        if self._maturing is not None:
            self._maturing.add(times, rows)

    def _overflowing(self, labels: Array) -> Array:
        """No sum can overflow while the sizes of all amounts add up to less than the limit."""
        totals: Array = self._magnitude + np.cumsum(_magnitudes(labels["value"]))
        return totals >= _LARGEST_SUM


_BLANK_LABEL = np.array([(0, NO_TIME, NO_TIME, ABSENT, NO_TIME, NO_TIME, 0, -1, 0)], LABEL)


def blank_labels(count: int) -> Array:
    return _BLANK_LABEL.repeat(count)


def _magnitudes(values: Array) -> Array:
    sizes: Array = np.abs(values.astype(float)) * ((values > IMPLIED_GOOD) & (values != VOID))
    return sizes
