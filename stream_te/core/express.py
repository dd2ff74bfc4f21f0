"""One ordinary event through a ledger and a shard in a single call.

For one event, the Python between kernels costs many times what they do. So these kernels call the
same ones in a row. They decide nothing: an event that is late, repeated or in any way in doubt
changes no state here, and takes the way of a batch.
"""

from typing import Any

import numpy as np

from stream_te.alerts.single import SingleWatch
from stream_te.columns.arrays import with_room
from stream_te.columns.batches import NO_TIME, Applications, Labels
from stream_te.columns.compiled import Array, BoundKernel, kernel
from stream_te.columns.dictionary import FIRST_COLUMN, fill_codes
from stream_te.core.admission import ACCEPTED, VERDICTS, admit_applications, admit_labels
from stream_te.core.ledger import Ledger, blank_labels
from stream_te.core.risk import RISK_TERMS
from stream_te.core.shard import Shard, Values, compute_values
from stream_te.core.store import ASKED, DONE
from stream_te.core.sweep import NOTHING_TO_REVEAL, fill_tape
from stream_te.core.tape import OP, SLOT, NewRows, Tape
from stream_te.core.timeline import in_order
from stream_te.core.totals import play

_EVENTS_AT_ONCE = 256
_MOST_BYTES = 1 << 13
_OPS = 4_096
_DECLINED = -1


class Express:
    """For a ledger that answers at once. Call `interrupt` when anything else is to change it."""

    def __init__(self, ledger: Ledger, shard: Shard) -> None:
        self._ledger, self._shard = ledger, shard
        self.takes_applications = shard.is_simple and not (
            ledger.matures_rows or ledger.sweep.applied.by_id
        )
        self._takes_labels = not shard.recipes.config.labels.numeric
        self._events_left, self._latest = 0, NO_TIME
        self._answer, self._learn = BoundKernel(_answer), BoundKernel(_learn)
        self._values = Values.blank(shard.recipes, 1)
        (_, columns), words = shard.totals.codes.shape, shard.totals.words.shape[1]
        rows, times, ends = np.zeros(1, np.int64), np.zeros(1, np.int64), np.zeros((2, 1), np.int64)
        self._tape = tape = Tape(
            np.empty(_OPS + 2 * words, OP), ends[0], np.empty(0, SLOT), ends[1],
            rows, times, np.full(1, ASKED, np.int8), np.empty((1, words), np.int64),
        )  # fmt: skip
        self._watch = SingleWatch(shard.rings, tape) if shard.rings else None
        self._admission = (FIRST_COLUMN, np.empty((1, 1), np.int32), np.zeros(VERDICTS, np.int64))
        self._reading = (
            tape.ops, tape.slots, ends, tape.population, rows, times, NOTHING_TO_REVEAL,
            np.empty((1 + columns, words, 1), np.int64), np.zeros((1 + columns, 1), bool),
            np.ones(1, bool), np.empty((RISK_TERMS, 1)), self._values.arrays,
        )  # fmt: skip

    def interrupt(self) -> None:
        self._events_left = 0

    def answer(self, batch: Applications) -> Values | None:
        """The values of a batch of one, good until the next call; or None if it is declined."""
        ledger, shard, time = self._ledger, self._shard, batch.times.item()
        if not (self._ready() and ledger.newest_answered <= time <= self._latest):
            return None
        store, totals, sweep = ledger.store, shard.totals, ledger.sweep
        if sweep.known.size < sweep.known.end:
            sweep.settle()
        ids, cells, answer = batch.ids, batch.categories.text, self._answer
        categories = answer.call(
            ids.data, ids.offsets, cells.data, cells.offsets, time, batch.digests,
            store.ids.size, store.size, totals.categories.size, sweep.known.size,
            sweep.applied.size, answer.bound,
        )  # fmt: skip
        if categories == _DECLINED:
            return None
        store.ids.size += 1
        store.size += 1
        totals.size += 1
        totals.categories.size, ledger.newest_answered = categories, time
        sweep.applied.size = sweep.applied.end = sweep.applied.end + sweep.follows_applications
        if self._watch:
            if (flags := self._watch.flags(time)) is None:
                new = NewRows(batch.categories, batch.usable, None)
                flags = shard.watch(new, self._tape, self._values)
            self._values.flags = flags
        return self._values

    def learn(self, batch: Labels) -> bool:
        """Whether a batch of one label was taken."""
        ledger, known = self._ledger, batch.known.item()
        if not (self._takes_labels and self._ready() and known >= ledger.newest_cutoff):
            return False
        store, timeline, learn = ledger.store, ledger.sweep.known, self._learn
        outcome = learn.call(
            batch.ids.data, batch.ids.offsets, known, batch.values.item(), ledger.forgotten_before,
            store.link_count, timeline.size, timeline.end, learn.bound,
        )  # fmt: skip
        if outcome[0] == _DECLINED:
            return False
        store.link_count, timeline.size, timeline.end = outcome
        return True

    def _ready(self) -> bool:
        if not self._events_left:
            self._prepare()
        self._events_left -= 1
        return self._latest > NO_TIME

    def _prepare(self) -> None:
        """Make room for some events, and hand the kernels the arrays as they now are."""
        ledger, shard, count = self._ledger, self._shard, _EVENTS_AT_ONCE
        store, sweep, totals = ledger.store, ledger.sweep, shard.totals
        self._events_left = max(min(count, ledger.rows_until_forgetting - 1), 1)
        self._latest = ledger.undisturbed_through
        if self._latest == NO_TIME:
            self._events_left = 1
            return
        sweep.settle()
        store.reserve(count)
        store.reserve_links(count)
        store.ids.reserve(count, count * _MOST_BYTES)
        store.newest = with_room(store.newest, store.ids.size, store.ids.size + count)
        sweep.known.reserve(count)
        sweep.applied.reserve(count)
        totals.reserve(count)
        known, cells = totals.categories.size, count * len(totals.every_column)
        totals.categories.reserve(cells, count * _MOST_BYTES)
        totals.words = with_room(totals.words, known, known + cells)
        codes = totals.codes[shard.first_row :]
        if self._watch:
            self._watch.prepare(count, known + cells, codes)
        rows = (
            store.ids.state,
            store.records,
            store.details,
            store.marks,
            store.newest,
            store.links,
        )
        self._answer.bind(
            self._admission, rows, np.empty((2, 1), np.int64), sweep.follows_applications,
            sweep.state, totals.categories.state, shard.own_sources, totals.every_column,
            codes, totals.words, shard.recipes.formulas, self._reading,
        )  # fmt: skip
        self._learn.bind(
            self._admission, rows, blank_labels(1), ledger.maturity, ledger.forget_after,
            sweep.known.times, sweep.known.rows, sweep.known.by_id,
        )  # fmt: skip


@kernel
def _answer(
    id_data: Array, id_offsets: Array, data: Array, offsets: Array, time: int, digests: Array,
    id_count: int, row: int, categories: int, known_size: int, applied_size: int, bound: Any,
) -> int:  # fmt: skip
    """Returns how many categories there are now."""
    admission, stored, outcome, follows, sweep, dictionary = bound[:6]
    sources, columns, codes, words, formulas, reading = bound[6:]
    first, id_codes, counts = admission
    ids, records, details, marks, newest, links = stored
    state, edges, totals, known_times, known_rows, applied_times, applied_rows = sweep
    ops, slots, ends, population, rows, times, reveals, read, missing, served, terms, out = reading
    one, zero = len(first), first[0]  # not literals, for which the kernels would compile anew
    if offsets[-1] - offsets[0] > _MOST_BYTES:
        return _DECLINED
    yes, no = one > zero, one < zero
    if fill_codes(id_data, id_offsets, one, first, first, id_codes, yes, id_count, ids) == id_count:
        return _DECLINED
    times[0], never = time, zero + NO_TIME
    admit_applications(
        id_codes[0], first, times, digests, zero + DONE, zero, never, never, never,
        records, details, marks, newest, row, outcome[0], rows, outcome[1], counts,
    )  # fmt: skip
    if follows:
        applied_times[applied_size], applied_rows[applied_size] = time, row
        applied_size += 1
    categories = fill_codes(
        data, offsets, one, sources, first, codes[row:], yes, categories, dictionary
    )
    done, resumed = zero, no
    while not done:
        done, _, used, _ = fill_tape(
            state, edges, totals, times, zero, reveals, zero, resumed,
            known_times[:known_size], known_rows, applied_times[:applied_size], applied_rows,
            records, links, details, ids[2], ids[3], ops, slots, ends, population,
        )  # fmt: skip
        play(
            ops[:used],
            ends[0, :done],
            rows,
            codes,
            columns,
            words,
            zero,
            len(totals),
            read,
            missing,
        )
        resumed = yes
    for word in range(len(totals)):
        read[0, word, 0] = population[0, word]
    compute_values(formulas, read, missing, served, terms, *out)
    return categories


@kernel
def _learn(
    id_data: Array, id_offsets: Array, known: int, value: int, forgotten_before: int,
    spare: int, size: int, end: int, bound: Any,
) -> tuple[int, int, int]:  # fmt: skip
    """Returns the next spare link, and the `size` and the `end` of the labels' timeline."""
    admission, stored, labels, maturity, forget_after, times, rows, by_id = bound
    first, id_codes, counts = admission
    ids, records, details, marks, newest, links = stored
    one, zero, label = len(first), first[0], labels[0]
    fill_codes(id_data, id_offsets, one, first, first, id_codes, one < zero, zero, ids)
    if id_codes[0, 0] < 0:
        return _DECLINED, size, end
    label.id, label.row, label.known, label.value = id_codes[0, 0], -1, known, value
    spare, new_end = admit_labels(
        labels, maturity, forget_after, forgotten_before,
        records, marks, newest, links, spare, times, rows, end, counts,
    )  # fmt: skip
    if label.verdict != ACCEPTED:
        return _DECLINED, size, end
    if size == end and in_order(
        times, rows, max(size, one), new_end, by_id, details, ids[2], ids[3]
    ):
        size = new_end
    return spare, size, new_end
