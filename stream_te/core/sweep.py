"""Move the cutoff from one application to the next, and write down what that changes.

Totals are integers, so every step can be undone: an earlier cutoff is as exact as a later one.
Three things change totals: the cutoff passes a label, an edge passes a row, or something late is
revealed behind the cutoff. None of this depends on features, so it is done once for all of them.
"""

from collections.abc import Iterator
from dataclasses import astuple, fields

import numpy as np

from stream_te.columns.batches import ABSENT, NO_TIME
from stream_te.columns.compiled import Array, inlined, kernel, prefetch
from stream_te.config import Config
from stream_te.core.layout import NO_LANE, Edge, Layout
from stream_te.core.store import Store, precedes, set_label, standing
from stream_te.core.tape import OP, SLOT, Tape, write_ops
from stream_te.core.timeline import Timeline

# Entries before `position` of the edge's timeline are beyond it, and hold `beyond` slots.
_EDGE = np.dtype(
    [
        (name, "i8")
        for name in (*(field.name for field in fields(Edge)), "bound", "position", "beyond")
    ]
)
_STATE = np.dtype(
    [
        (name, "i8")
        for name in (
            *("lag", "ripening", "width", "by_application", "lists_slots", "window_edges"),
            *("cutoff", "head", "slots", "used", "slots_used"),
        )
    ]
)
# Before query number `due`, a label takes its value or, with no `known`, a row stops hiding.
_REVEAL = np.dtype([(name, "i8") for name in ("due", "row", "known", "value")])
NOTHING_TO_REVEAL = np.zeros(0, _REVEAL)
_QUERIES_PER_TAPE = 16_000
_MOST_OPS = 1 << 19

Standing = tuple[int, int, int, int, int]


class Sweep:
    def __init__(self, config: Config, layout: Layout, store: Store) -> None:
        self._layout, self._store = layout, store
        counted = {edge.by_application for edge in layout.edges if edge.counted}
        self.known = Timeline(store, by_id=False in counted)
        self.applied = Timeline(store, by_id=True in counted)
        self.follows_applications = any(edge.by_application for edge in layout.edges)
        self._counts_slots = bool(counted)
        self.ripening = (config.labels.maturity or 0) if layout.by_application else 0
        self._edges = np.array([(*astuple(edge), NO_TIME, 0, 0) for edge in layout.edges], _EDGE)
        settings = (config.labels.lag, self.ripening, layout.width, layout.by_application)
        self._state = np.array(
            [(*settings, bool(layout.each), layout.risk_lane - 1, NO_TIME, 0, 0, 0, 0)], _STATE
        )
        self._totals = np.zeros(layout.lanes * layout.width, np.int64)
        self._reveals: list[Array] = []

    @property
    def has_reveals(self) -> bool:
        return bool(self._reveals)

    @property
    def state(self) -> tuple[Array, ...]:
        """What `fill_tape` needs of this sweep."""
        timelines = (self.known.times, self.known.rows, self.applied.times, self.applied.rows)
        return self._state, self._edges, self._totals, *timelines

    def reveal(
        self, due: Array | int, rows: Array, known: Array | int, values: Array | int
    ) -> None:
        """Have late records appear before query number `due` of the next call of `tapes`."""
        reveals = np.empty(len(rows), _REVEAL)
        reveals["due"], reveals["row"], reveals["known"], reveals["value"] = (
            due,
            rows,
            known,
            values,
        )
        self._reveals.append(reveals)

    def tapes(self, rows: Array, times: Array, statuses: Array) -> Iterator[Tape]:
        """The tapes that answer `rows`, in that order. Use them all before adding anything."""
        self.settle()
        store, known, applied = self._store, self.known, self.applied
        reveals = NOTHING_TO_REVEAL
        if self._reveals:
            reveals = np.concatenate(self._reveals)
            reveals = reveals[np.argsort(reveals["due"], kind="stable")]
        done, revealed, resumed = 0, 0, False
        room = min(64 + 2 * len(self._totals) * (len(rows) + 16), _MOST_OPS)
        while done < len(rows):
            wanted = times[done : done + _QUERIES_PER_TAPE]
            ops, slots = np.empty(room, OP), np.empty(room if self._layout.each else 0, SLOT)
            ends = np.empty((2, len(wanted)), np.int64)
            population = np.empty((len(wanted), len(self._totals)), np.int64)
            count, revealed, used, slots_used = fill_tape(
                self._state, self._edges, self._totals, wanted, done, reveals, revealed, resumed,
                known.times[: known.size], known.rows, applied.times[: applied.size], applied.rows,
                store.records, store.links, store.details, store.ids.data, store.ids.offsets,
                ops, slots, ends, population,
            )  # fmt: skip
            part = slice(done, done + count)
            done, resumed, room = part.stop, True, min(4 * room, _MOST_OPS)
            yield Tape(
                ops[:used], ends[0, :count], slots[:slots_used], ends[1, :count],
                rows[part], times[part], statuses[part], population[:count],
            )  # fmt: skip
        self._reveals = []
        if revealed < len(reveals):
            rest = reveals[revealed:]
            self.reveal(0, rest["row"], rest["known"], rest["value"])

    def settle(self) -> None:
        for by_application, timeline in enumerate((self.known, self.applied)):
            places = timeline.settle()
            if self._counts_slots:
                for edge in self._counted_edges(by_application):
                    edge["position"] += places.searchsorted(edge["position"])

    def renumber(self, numbers: Array) -> None:
        for by_application, timeline in enumerate((self.known, self.applied)):
            stays = timeline.renumber(numbers)
            for edge in self._counted_edges(by_application):
                edge["position"] = np.count_nonzero(stays[: edge["position"]])

    def _counted_edges(self, by_application: int) -> list[np.void]:
        return [e for e in self._edges if e["counted"] and e["by_application"] == by_application]


@inlined
def _first_at(times: Array, time: int) -> int:
    low, high = 0, len(times)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if times[middle] < time else (low, middle)
    return low


@inlined
def _step_toward(times: Array, position: int, time: int) -> int:
    if position < len(times) and times[position] < time:
        return 1
    return -1 if position > 0 and times[position - 1] >= time else 0


@inlined
def _has_label(records: Array, links: Array, row: int, cutoff: int) -> bool:
    known, value, link = records[row].known, records[row].value, records[row].more
    while value == ABSENT and link >= 0:
        known, value, link = links[link].known, links[link].value, links[link].more
    return bool(known < cutoff and value != ABSENT)


@inlined
def _count(
    state: Array, edges: Array, ops: Array, row: int, index: int, sign: int, held: Standing
) -> None:
    """Add a row's standing to the lane of an edge, or take it off."""
    _, slot, n, s, exposure = held
    edge, at = edges[index], state[0]
    edge.beyond += sign * slot
    counted = exposure if edge.cohort else n
    if edge.pending_lane != 1 + index:
        at.used = write_ops(ops, at.used, row, 1 + index, sign * counted, sign * s, at.width)
    if edge.pending_lane != NO_LANE:
        at.used = write_ops(ops, at.used, row, edge.pending_lane, sign * (exposure - n), 0, 1)


@kernel
def fill_tape(
    state: Array, edges: Array, totals: Array, times: Array, first_query: int,
    reveals: Array, revealed: int, resumed: bool,
    known_times: Array, known_rows: Array, applied_times: Array, applied_rows: Array,
    records: Array, links: Array, details: Array, ids: Array, offsets: Array,
    ops: Array, slots: Array, ends: Array, population: Array,
) -> tuple[int, int, int, int]:  # fmt: skip
    """Fill a tape. If it fills up between two queries, a `resumed` call goes on from there."""
    at = state[0]
    if not resumed:
        at.head = _first_at(known_times, at.cutoff)
        for index in range(len(edges)):
            edge = edges[index]
            if not edge.counted:
                axis = applied_times if edge.by_application else known_times
                edge.position = _first_at(axis, edge.bound)
    at.used = at.slots_used = summed = query = 0
    full = len(ops) - 2 * len(totals)
    while query < len(times):
        cutoff = times[query] - at.lag

        # Rows whose standing changes: first what is revealed, then labels that the cutoff passes.
        while at.used <= full and at.slots_used <= full:
            if revealed < len(reveals) and reveals[revealed].due <= first_query + query:
                reveal = reveals[revealed]
                revealed += 1
                row, before, after = reveal.row, at.cutoff, at.cutoff
                step = 0
            else:
                step = _step_toward(known_times, at.head, cutoff)
                if step == 0:
                    break
                entry = at.head if step > 0 else at.head - 1
                at.head += step
                if entry + 16 < len(known_times):
                    prefetch(records, known_rows[entry + 16])
                row, time = known_rows[entry], known_times[entry]
                before, after = (time, time + 1) if step > 0 else (time + 1, time)
            old = standing(records, links, row, before, at.ripening)
            if step == 0:
                reveal = reveals[revealed - 1]
                if reveal.known == NO_TIME:
                    records[row].hidden = 0
                else:
                    set_label(records, links, 0, row, reveal.known, reveal.value)
            new = standing(records, links, row, after, at.ripening)
            change = (0, new[1] - old[1], new[2] - old[2], new[3] - old[3], new[4] - old[4])
            at.slots += change[1]
            at.used = write_ops(ops, at.used, row, 0, change[2], change[3], at.width)
            if change[2] == 0 and change[3] == 0 and _has_label(records, links, row, after):
                op = ops[at.used]
                op.row, op.word, op.delta = row, 0, 0
                at.used += 1
            for index in range(at.window_edges, len(edges)):
                if records[row].time < edges[index].bound:
                    _count(state, edges, ops, row, index, 1, change)
            for side in range(2):
                held, sign = (new, 1) if side else (old, -1)
                if not held[1]:
                    continue
                if at.lists_slots:
                    slot = slots[at.slots_used]
                    slot.row, slot.sign, slot.n, slot.s = row, sign, held[2], held[3]
                    slot.place = records[row].time if at.by_application else held[0]
                    at.slots_used += 1
                for index in range(at.window_edges):
                    edge = edges[index]
                    place = records[row].time if edge.by_application else held[0]
                    beyond = place < edge.bound
                    if edge.counted:
                        axis = applied_times if edge.by_application else known_times
                        rows = applied_rows if edge.by_application else known_rows
                        beyond = edge.position >= len(axis) or precedes(
                            place, row, axis[edge.position], rows[edge.position],
                            details, ids, offsets,
                        )  # fmt: skip
                    if beyond:
                        _count(state, edges, ops, row, index, sign, held)
        if at.used > full or at.slots_used > full:
            break
        at.cutoff = cutoff

        # Then each edge follows.
        for index in range(len(edges)):
            edge = edges[index]
            axis = applied_times if edge.by_application else known_times
            rows = applied_rows if edge.by_application else known_rows
            edge.bound = cutoff - edge.size
            while at.used <= full:
                step = _step_toward(axis, edge.position, edge.bound)
                if edge.counted:
                    inside = at.slots - edge.beyond
                    step = 1 if inside > edge.size else 0
                    if inside < edge.size and edge.beyond > 0 and edge.position > 0:
                        step = -1
                if step == 0:
                    break
                entry = edge.position if step > 0 else edge.position - 1
                edge.position += step
                if entry + 16 < len(axis):
                    prefetch(records, rows[entry + 16])
                held = standing(records, links, rows[entry], cutoff, at.ripening)
                if edge.by_application or held[0] == axis[entry]:
                    _count(state, edges, ops, rows[entry], index, step, held)
        if at.used > full:
            break

        while summed < at.used:
            totals[ops[summed].word] += ops[summed].delta
            summed += 1
        for word in range(len(totals)):
            population[query, word] = totals[word]
        ends[0, query], ends[1, query] = at.used, at.slots_used
        query += 1
    for rest in range(summed, at.used):
        totals[ops[rest].word] += ops[rest].delta
    return query, revealed, at.used, at.slots_used
