"""One entity tries many values of a feature in a short time."""

import numpy as np

from stream_te.alerts.evidence import (
    HIT,
    SLOW,
    TOP_LEVEL,
    count_peak,
    level_of,
    limit,
    no_peaks,
    note_of,
)
from stream_te.alerts.recent import LOOKAHEAD, Recent, Stretch
from stream_te.columns.arrays import with_room
from stream_te.columns.batches import Cells
from stream_te.columns.compiled import Array, kernel, prefetch
from stream_te.columns.dictionary import Dictionary
from stream_te.columns.text import Text

_LONGEST_TRAIL = 128
_FEWEST_VALUES = 4
_USUAL_DECAY = 0.1
_FEW_ENTITIES = 4_096


class Probing:
    """Track `field * features + feature`. The missing entity of a field has the field's number.

    `missing` has the code of each feature's missing category, which is no value.
    """

    def __init__(self, recent: Recent, fields: int, missing: Array, fast: int, rate: float) -> None:
        self._recent, self._missing, self._fast, self._rate = recent, missing, fast, rate
        self._fields = np.arange(fields)
        self.entities = Dictionary()
        blanks, codes = Text.of([""] * fields), np.empty((1, fields), np.int32)
        self.entities.fill(codes, blanks, 1, self._fields, np.arange(1), add=True)
        self._unasked, self._rows = np.zeros((0, fields), np.int32), 0
        self._newest = np.zeros(fields, np.int32)
        self._after_pruning = 0
        self.peaks = no_peaks(fields * len(missing))
        for name in ("entities", "entity_links", "entity_skips"):
            recent.track(name, fields, np.int32)
        recent.track("probing_notes", fields * len(missing), np.int32)
        recent.track("encodings", len(missing), np.float64)

    def add(self, cells: Cells, columns: Array, positions: Array) -> None:
        known, end = self.entities.size, self._rows + len(positions)
        self._unasked = with_room(self._unasked, self._rows, end)
        codes = self._unasked[self._rows : end]
        self.entities.fill(codes, cells.text, cells.height, columns, positions, add=True)
        self._newest = with_room(self._newest, known, self.entities.size)
        self._rows = end

    def enter(self, entries: slice, rows: Array, encodings: Array) -> None:
        self._recent["entities"][:, entries] = self._unasked.take(rows, axis=0).T
        self._recent["encodings"][:, entries] = encodings
        self._recent["probing_notes"][:, entries] = 0
        self._unasked[rows] = 0

    def scan(self, stretch: Stretch) -> Array:
        """Hits, with entries for queries."""
        recent = self._recent
        hits = np.empty(len(self.peaks) * (stretch.stop - stretch.start), HIT)
        count = _scan(
            *stretch, self._fast, self._rate, recent["entries"],
            recent["codes"], self._missing, recent["entities"], recent["entity_links"],
            recent["entity_skips"], recent["probing_notes"], self._newest, self.peaks,
            np.empty(TOP_LEVEL, np.int32), hits,
        )  # fmt: skip
        return hits[:count]

    def subjects(self, track: int, entries: slice) -> Array:
        return self._recent["entities"][track // len(self._missing), entries]

    def trail(self, track: int, entity: int, since: int, before: int, stop: int) -> list[Array]:
        """The times, categories and encodings of an entity's tries among the first `stop` entries."""
        recent, feature = self._recent, track % len(self._missing)
        start = recent.first_at(since)
        own = start + np.flatnonzero(self.subjects(track, slice(start, stop)) == entity)
        times, codes = recent["entries"]["time"][own], recent["codes"][feature, own]
        tried = (since <= times) & (times < before) & (codes != self._missing[feature])
        return [times[tried], codes[tried], recent["encodings"][feature, own[tried]]]

    def retain_rows(self, keep: Array) -> None:
        self._unasked = self._unasked[: self._rows][keep]
        self._rows = len(self._unasked)

    def prune(self) -> Array | None:
        """Drop entities that are neither recent nor waiting, once that is worth a pass.

        Returns the new code of each.
        """
        if self.entities.size < 2 * self._after_pruning + max(_FEW_ENTITIES, self._rows // 32):
            return None
        recent, unasked = (
            self._recent["entities"][:, : self._recent.size],
            self._unasked[: self._rows],
        )
        used = np.zeros(self.entities.size, bool)
        used[self._fields] = used[recent] = used[unasked] = True
        codes = self.entities.retain(used)
        recent[:], unasked[:] = codes[recent], codes[unasked]
        self._newest, self._after_pruning = self._newest[: len(used)][used], self.entities.size
        return codes

    def renumber(self, fall: int) -> None:
        self._newest = np.maximum(self._newest - fall, 0)


@kernel
def _scan(
    start: int, stop: int, first: int, block: int, baseline: int, fast: int, rate: float,
    entries: Array,
    codes: Array, missing: Array, entities: Array, links: Array, skips: Array, notes: Array,
    newest: Array, peaks: Array, seen: Array, hits: Array,
) -> int:  # fmt: skip
    """`links` lead to an entity's previous entry, and `skips` to that of a previous instant."""
    features, found = len(codes), 0
    for field in range(len(entities)):
        for entry in range(start, stop):
            prefetch(newest, entities[field, entry + LOOKAHEAD])
            entity, time = entities[field, entry], entries[entry].time
            oldest, instant = entry - entries[entry].reach, entry - entries[entry].instant
            previous = oldest - 1 if entity == field else max(newest[entity] - first, oldest - 1)
            newest[entity], links[field, entry] = first + entry, entry - previous
            if previous >= instant:
                previous -= skips[field, previous]
            skips[field, entry] = entry - previous
            if previous < oldest:
                continue

            # An instant counts whole or not at all, since its order must not matter.
            other, last = previous, entry
            for _ in range(_LONGEST_TRAIL):
                following = other - links[field, other]
                if links[field, other] == skips[field, other]:
                    last = other
                if following < oldest:
                    break
                other = following
            for feature in range(features):
                track, own = field * features + feature, codes[feature, entry]
                note = observed = 0
                for span in range(2):
                    other, values, peak, is_new = previous, 0, 0, own != missing[feature]
                    while other >= last:
                        age, code = time - entries[other].time, codes[feature, other]
                        if (
                            age > 0
                            and other - entries[other].start >= oldest
                            and (span == SLOW or age <= fast)
                        ):
                            peak = max(peak, level_of(notes[track, other], span))
                            is_new &= code != own
                            known = code == missing[feature] or values == len(seen)
                            for index in range(values):
                                known |= seen[index] == code
                            if not known:
                                seen[values] = code
                                values += 1
                        other -= links[field, other]
                    note |= note_of(span, max(values + is_new - 1, 0), peak)
                    if values + is_new > 1:
                        count_peak(peaks, track, span, note, time)
                    if values + is_new >= _FEWEST_VALUES:
                        level = limit(
                            peaks, track, span, first + instant - baseline, rate, _USUAL_DECAY, 0
                        )
                        least = min(max(int(level) + 2, _FEWEST_VALUES), TOP_LEVEL)
                        if values + is_new >= least:
                            observed = max(observed, values, least)
                notes[track, entry] = note
                if observed:
                    hit = hits[found]
                    hit.track, hit.code, hit.query = track, entity, entry
                    hit.observed, hit.expected = observed, 1.0
                    found += 1
    return found
