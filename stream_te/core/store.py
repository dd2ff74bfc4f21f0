"""One row per application: its id, its time and its labels."""

from collections.abc import Callable

import numpy as np

from stream_te.columns.arrays import renumbering, with_room
from stream_te.columns.batches import ABSENT, IMPLIED_GOOD, NEVER, NO_TIME, VOID
from stream_te.columns.compiled import Array, inlined, kernel
from stream_te.columns.dictionary import Dictionary
from stream_te.columns.text import Text, sorts_before

# What a sweep reads, in half a cache line. Most applications have one label, so the earliest is
# held here and `more` links to later ones. A `hidden` row came late and is yet to be revealed.
RECORD = np.dtype(
    [("time", "i8"), ("known", "i8"), ("value", "i8"), ("more", "i4"), ("hidden", "i4")], True
)
LINK = np.dtype([("known", "i8"), ("value", "i8"), ("more", "i4"), ("row", "i4")], True)
DETAIL = np.dtype([("id", "i4"), ("status", "i1")])
# To know a row again. `earlier` is the previous row with its id, which `forget_after` allows.
MARK = np.dtype([("digest", "u8"), ("earlier", "i4")])
STANDING = np.dtype([("first", "i8"), ("slot", "i8"), ("n", "i8"), ("s", "i8")], True)

# Statuses. The first three are held until their turn.
ASKED = 0
"""To be answered."""
HISTORY = 1
"""From history: passes through the windows unanswered."""
ASKED_AGAIN = 2
"""Passed as history, then came on the topic: to be answered, but not counted again."""
PASSED = 3
"""History that has had its turn."""
DONE = 4


class Store:
    def __init__(self) -> None:
        self.ids = Dictionary()
        self.newest = np.zeros(0, np.int32)  # by id: its newest row plus one
        self.records = np.zeros(0, RECORD)
        self.details = np.zeros(0, DETAIL)
        self.marks = np.zeros(0, MARK)
        self.size = 0
        self.links = np.zeros(0, LINK)
        self.link_count = 0

    def reserve(self, rows: int) -> None:
        self.records = with_room(self.records, self.size, self.size + rows)
        self.details = with_room(self.details, self.size, self.size + rows)
        self.marks = with_room(self.marks, self.size, self.size + rows)

    def freeze(self) -> None:
        """Give up the means to find a row by its id, which are a fifth of a backfill's memory."""
        self.ids.freeze()
        self.newest, self.marks = self.newest[:0].copy(), self.marks[:0].copy()

    def reserve_links(self, links: int) -> None:
        self.links = with_room(self.links, self.link_count, self.link_count + links)

    def id_codes(self, ids: Text, positions: Array) -> Array:
        before = self.ids.size
        codes = self.ids.codes(ids, positions)
        self.newest = with_room(self.newest, before, self.ids.size)
        return codes

    def ids_of(self, rows: Array) -> Text:
        return self.id_lookup()(rows)

    def id_lookup(self) -> Callable[[Array], Text]:
        """From rows as they are numbered now to their ids, even after rows have been forgotten."""
        ids, codes = self.ids.text(), self.details["id"]
        return lambda rows: ids.take(codes[rows])

    def standings(self, cutoff: int, ripening: int) -> Array:
        standings = np.empty(self.size, STANDING)
        _standings(self.records, self.links, cutoff, ripening, standings)
        return standings

    def retain(self, keep: Array, other_ids: Array) -> tuple[Array, Array]:
        """Drop the rows not kept, and ids that neither they nor `other_ids` use.

        Returns the new number of each row and the new code of each id.
        """
        rows = renumbering(keep)
        links = self.links[: self.link_count]
        kept_links = keep[links["row"]]
        link_numbers = renumbering(kept_links)
        self.links = links[kept_links]
        self.records = self.records[: self.size][keep]
        self.marks = self.marks[: self.size][keep]
        self.details = details = self.details[: self.size][keep]
        self.size, self.link_count = len(details), len(self.links)
        self.links["row"] = rows[self.links["row"]]
        for chained in (self.links, self.records):
            chained["more"] = link_numbers[chained["more"]]
        used = np.zeros(self.ids.size, bool)
        used[details["id"]] = used[other_ids] = True
        codes = self.ids.retain(used)
        details["id"] = codes[details["id"]]
        self.newest = np.zeros(self.ids.size, np.int32)
        _relink(details, self.marks, self.newest)
        return rows, codes


@inlined
def link_id(details: Array, marks: Array, newest: Array, row: int) -> None:
    code = details[row].id
    marks[row].earlier = newest[code] - 1
    newest[code] = row + 1


@inlined
def precedes(
    time: int, row: int, other_time: int, other_row: int, details: Array, ids: Array, offsets: Array
) -> bool:
    """The order of evidence: by time, then by the bytes of the id."""
    if time != other_time:
        return time < other_time
    return sorts_before(ids, offsets, details[row].id, details[other_row].id)


@inlined
def set_label(
    records: Array, links: Array, spare: int, row: int, known: int, value: int
) -> tuple[int, bool, int]:
    """Raise the row's label at the instant `known` to `value`, adding that instant if it is new.

    Returns the value that stood there, whether the instant is new, and the next spare link.
    """
    record = records[row]
    if known == record.known:
        previous = record.value
        record.value = max(previous, value)
        return previous, False, spare
    if record.known == NEVER:
        record.known, record.value = known, value
        return ABSENT, True, spare
    before, link = -1, record.more
    while link >= 0 and links[link].known < known:
        before, link = link, links[link].more
    if link >= 0 and links[link].known == known:
        previous = links[link].value
        links[link].value = max(previous, value)
        return previous, False, spare
    added = links[spare]
    added.known, added.value, added.more, added.row = known, value, link, row
    if before >= 0:
        links[before].more = spare
    else:
        record.more = spare
    if known < record.known:
        added.known, added.value = record.known, record.value
        record.known, record.value = known, value
    return ABSENT, True, spare + 1


@inlined
def standing(
    records: Array, links: Array, row: int, cutoff: int, ripening: int
) -> tuple[int, int, int, int, int]:
    """What a row is at a cutoff: (first label's time, slot, n, sum, exposure).

    A voided row keeps a slot that it had, with n = 0. A row counts only once `ripening` has
    passed since its time.
    """
    record = records[row]
    first, slot, n, s, exposure = NO_TIME, 0, 0, 0, 1
    known, value, link = record.known, record.value, record.more
    while known < cutoff:
        if value == VOID:
            n, s, exposure = 0, 0, 0
            break
        if value > IMPLIED_GOOD or (value == IMPLIED_GOOD and slot == 0):
            first = first if slot else known
            slot, n, s = 1, 1, 0 if value == IMPLIED_GOOD else value
        if link < 0:
            break
        known, value, link = links[link].known, links[link].value, links[link].more
    if record.hidden:
        return NO_TIME, 0, 0, 0, 0
    if record.time + ripening >= cutoff:
        return NO_TIME, 0, 0, 0, exposure
    return first, slot, n, s, exposure


@kernel
def _standings(records: Array, links: Array, cutoff: int, ripening: int, out: Array) -> None:
    for row in range(len(out)):
        first, slot, n, s, _ = standing(records, links, row, cutoff, ripening)
        out[row].first, out[row].slot, out[row].n, out[row].s = first, slot, n, s


@kernel
def _relink(details: Array, marks: Array, newest: Array) -> None:
    for row in range(len(details)):
        link_id(details, marks, newest, row)
