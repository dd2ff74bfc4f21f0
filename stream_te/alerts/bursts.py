"""A category's share of traffic jumps, or that of all unseen categories together.

Time is counted in applications, so a rush in all categories alike is no burst. Nearly every
application is cleared by one comparison; the others get a scan over every start of their run.
"""

import numpy as np

from stream_te.alerts.evidence import (
    FAST,
    HIT,
    LEVEL_BITS,
    SLOW,
    TOP_LEVEL,
    contrast,
    count_peaks,
    level_of,
    limit,
    no_peaks,
    note_of,
)
from stream_te.alerts.recent import Recent, Stretch
from stream_te.columns.compiled import Array, inlined, kernel, prefetch, with_room

# The number of the newest application, where the instants of the last four started, and counts
# for the block of the newest and the one before: of all, and of those that were part of an attack.
_NUMBERS = ("newest", "start1", "start2", "start3", "start4")
_CATEGORY = np.dtype(
    [
        *((name, "i4") for name in (*_NUMBERS, "count", "count_before")),
        ("attack", "u2"),
        ("attack_before", "u2"),
    ],
    align=True,
)
UNSEEN = LEVEL_BITS + 1
_ATTACK = 2 * UNSEEN

_LONGEST_RUN = 64
_LEAST_BASELINE = 50
_LEAST_ODDS_RATIO = 2.5
# However long its history, a share is known no better than from this many applications.
_MOST_CERTAINTY = 30.0
_LOWEST_LIMIT = 3.0


class Bursts:
    """Track `j` is feature `j`, and track `features + j` its unseen categories as one."""

    def __init__(self, recent: Recent, features: int, fast: int, rate: float) -> None:
        self._recent, self._features, self._fast, self._rate = recent, features, fast, rate
        # The groups of unseen categories come first, then each category by its code.
        self._records = np.zeros(features, _CATEGORY)
        self.peaks = no_peaks(2 * features)
        recent.track("burst_links", 2 * features, np.int32)
        recent.track("burst_notes", 2 * features, np.int32)

    def reserve(self, categories: int) -> None:
        self._records = with_room(self._records, len(self._records), self._features + categories)

    def scan(self, stretch: Stretch) -> Array:
        """Hits, with entries for queries."""
        recent = self._recent
        hits = np.empty(2 * self._features * (stretch.stop - stretch.start), HIT)
        count = _scan(
            *stretch, self._fast, self._rate, recent["times"], recent["starts"], recent["reaches"],
            recent["codes"], recent["burst_links"], recent["burst_notes"],
            self._records, self.peaks, hits,
        )  # fmt: skip
        return hits[:count]

    def subjects(self, track: int, entries: slice) -> Array:
        """The code that each entry has on a track, or -1."""
        if track < self._features:
            return self._recent["codes"][track, entries]
        return np.where(
            self._recent["burst_notes"][track - self._features, entries] & UNSEEN, 0, -1
        )

    def remembered(self, categories: int) -> Array:
        self.reserve(categories)
        newest: Array = self._records["newest"][self._features :][:categories]
        return newest >= self._recent.baseline

    def retain(self, keep: Array) -> None:
        keep = np.concatenate([np.ones(self._features, bool), keep])
        self._records = self._records[: len(keep)][keep]

    def renumber(self, fall: int) -> None:
        for name in _NUMBERS:
            self._records[name] = np.maximum(self._records[name] - fall, 0)


@inlined
def _is_dense(applications: int, count: int, total: int) -> bool:
    """Whether the last four came within so few applications that under one was due."""
    return (applications - 2.5) * (count - 4) < 0.9 * total


@inlined
def _best_runs(
    track: int, entry: int, pending: int, newest: int, count: int, total: int, skips: int,
    fast: int, times: Array, starts: Array, reaches: Array, links: Array, notes: Array,
) -> tuple[float, float, int, int, float]:  # fmt: skip
    """The best score in each span, a note of their levels, and the best run's observed and expected.

    A run is taken out of the baseline that it is held against. Entries noted with `skips` are
    out of `count` already.
    """
    oldest, other = entry - reaches[entry], newest
    fast_score = slow_score = best_expected = 0.0
    run = best_run = fast_peak = slow_peak = 0
    for _ in range(_LONGEST_RUN):
        if other < oldest:
            break
        start, note, age = other - starts[other], notes[track, other], times[entry] - times[other]
        other -= links[track, other]
        if age <= 0 or start < oldest:
            continue
        run += 1
        count -= (note & skips) == 0
        tries = pending - start
        usual, usual_tries = max(count, 0) + 0.5, total - tries + 1.0
        if usual_tries < max(_LEAST_BASELINE, tries, usual + 1):
            break
        due = (tries - run) * usual / (usual_tries - usual)
        if due > 2 + run / 2:
            break
        slow_peak = max(slow_peak, level_of(note, SLOW))
        fast_peak = max(fast_peak, level_of(note, FAST))
        if run >= 4 and run >= _LEAST_ODDS_RATIO * due:
            weight = _MOST_CERTAINTY / (_MOST_CERTAINTY + usual)
            score = contrast(float(run), float(tries), weight * usual, weight * usual_tries) / 2 - 1
            if score > max(fast_score, slow_score):
                best_run, best_expected = run + 1, (tries + 1) * usual / usual_tries
            if age <= fast:
                fast_score = max(fast_score, score)
            else:
                slow_score = max(slow_score, score)
    levels = note_of(FAST, min(int(fast_score), TOP_LEVEL), fast_peak)
    levels |= note_of(SLOW, min(int(slow_score), TOP_LEVEL), slow_peak)
    return fast_score, slow_score, levels, best_run, best_expected


@kernel
def _scan(
    first_pending: int, start: int, stop: int, ends_block: bool, first: int, block: int,
    baseline: int, fast: int, rate: float, times: Array, starts: Array, reaches: Array,
    codes: Array, links: Array, notes: Array, records: Array, peaks: Array, hits: Array,
) -> int:  # fmt: skip
    features, found = len(codes), 0
    for feature in range(features):
        pending = first_pending
        for entry in range(start, stop + ends_block):
            if entry == stop or times[entry] != times[pending]:
                instant = first + pending
                while pending < entry:
                    track, slot = feature, features + codes[feature, pending]
                    while True:
                        record, note = records[slot], notes[track, pending]
                        newest = record.newest
                        if note & LEVEL_BITS and newest < instant:
                            count_peaks(peaks, track, note)
                        same, adjoins = newest >= block, newest >= baseline
                        before = record.count_before if same else record.count * adjoins
                        record.count, record.count_before = record.count * same + 1, before
                        if record.attack | record.attack_before | (note & _ATTACK):
                            marked = record.attack_before if same else record.attack * adjoins
                            attack = record.attack * same + (note & _ATTACK != 0)
                            record.attack, record.attack_before = min(attack, 0xFFFF), marked
                        record.newest = first + pending
                        links[track, pending] = first + pending - newest
                        record.start4, record.start3 = record.start3, record.start2
                        record.start2 = record.start1
                        record.start1 = first + pending - starts[pending]
                        if not note & UNSEEN:
                            break
                        track, slot = features + feature, feature
                    pending += 1
                if entry == stop:
                    break
            if entry + 12 < stop:
                prefetch(records, features + codes[feature, entry + 12])
            track, code = feature, codes[feature, entry]
            slot, total = features + code, first + pending - baseline
            while True:
                record, note = records[slot], 0
                same, adjoins = record.newest >= block, record.newest >= baseline
                count = (record.count + record.count_before * same) * adjoins
                attack = record.attack + record.attack_before * same
                gap = first + pending - record.start4
                in_reach = record.start4 >= max(first + entry - reaches[entry], 1)
                # Attacks are marked against all history, and then left out of it. Were they marked
                # against what is left, every verdict would depend on all the earlier ones.
                skips = 0
                while in_reach & _is_dense(gap, count - attack, total):
                    usual = count - attack if skips else count
                    if _is_dense(gap, usual, total):
                        fast_score, slow_score, levels, observed, expected = _best_runs(
                            track, entry, pending, record.newest - first, usual, total, skips,
                            fast, times, starts, reaches, links, notes,
                        )  # fmt: skip
                        trips = False
                        for span in range(2):
                            score = slow_score if span else fast_score
                            if score >= _LOWEST_LIMIT:
                                trips |= score >= limit(peaks, track, span, total, rate)
                        if not skips:
                            note = levels | _ATTACK * trips
                        if trips and (skips or not attack):
                            hit = hits[found]
                            hit.track, hit.code, hit.query = track, code, entry
                            hit.observed, hit.expected = observed, expected
                            found += 1
                    if skips or not attack:
                        break
                    skips = _ATTACK
                if count or track != feature:
                    notes[track, entry] = note
                    break
                notes[track, entry] = note | UNSEEN
                track, code, slot = features + feature, 0, feature
    return found
