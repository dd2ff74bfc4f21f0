"""A category's share of traffic jumps, or that of all unseen categories together.

Time is counted in applications, so a rush in all categories alike is no burst. Nearly every
application is cleared by one comparison; the others get a scan over every start of their run.
"""

from typing import Any

import numpy as np

from stream_te.alerts.evidence import (
    FAST,
    FIRST_SPARE_BIT,
    HIT,
    SLOW,
    TOP_LEVEL,
    contrast,
    count_peak,
    level_of,
    limit,
    no_peaks,
    note_of,
)
from stream_te.alerts.recent import LOOKAHEAD, Recent, Stretch
from stream_te.columns.arrays import with_room
from stream_te.columns.compiled import Array, inlined, kernel, prefetch
from stream_te.core.formulas import log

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
_UNSEEN, _ATTACK, _IS_HIT = (FIRST_SPARE_BIT << bit for bit in range(3))

# Of applications before the one judged. An honest applicant may well send five of their own.
_SHORTEST_RUN, _LONGEST_RUN = 5, 64
_LEAST_BASELINE = 50
_LEAST_ODDS_RATIO = 2.5
# However long its history, a share is known no better than from this many applications.
_MOST_CERTAINTY = 12.0
# A level is two units of contrast. Steady traffic needs a limit of about ln(this / rate) units.
_RUNS_PER_APPLICATION = 0.15
# By span. Shares drift, so slow runs have a long tail with gaps in it.
_LOOKS_AHEAD = (0, 5)
_USUAL_DECAY = 0.2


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

    @property
    def state(self) -> tuple[Any, ...]:
        """For `scan_bursts`. It is good until more room is made."""
        recent = self._recent
        return (
            self._fast, self._rate, recent["entries"], recent["codes"],
            recent["burst_links"], recent["burst_notes"], self._records, self.peaks,
        )  # fmt: skip

    def workspace(self, entries: int) -> tuple[Array, Array]:
        """The `members` and `hits` for a scan of so many entries."""
        return np.empty((2, entries + 1), np.uint32), np.empty(2 * self._features * entries, HIT)

    def scan(self, stretch: Stretch) -> Array:
        """Hits, with entries for queries."""
        members, hits = self.workspace(stretch.stop - stretch.start)
        members[0] = np.arange(stretch.start, stretch.stop + 1)
        return hits[: scan_bursts(*stretch, self.state, members, hits)]

    def subjects(self, track: int, entries: slice) -> Array:
        """The code that each entry has on a track, or -1."""
        if track < self._features:
            return self._recent["codes"][track, entries]
        return np.where(
            self._recent["burst_notes"][track - self._features, entries] & _UNSEEN, 0, -1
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
def _is_dense(record: Any, instant: int, count: int, total: int) -> bool:
    """Whether the last four came at one instant, or so close that only about half of one was due."""
    due_in_tenths = (10 * (instant - record.start4) - 25) * (count - 4)
    return bool((due_in_tenths < 6 * total) | (record.start4 == record.start1))


@inlined
def _best_runs(
    at: int, newest: int, count: int, total: int, skips: int,
    fast: int, entries: Array, links: Array, notes: Array,
) -> tuple[float, float, int, int, float]:  # fmt: skip
    """The best score in each span, a note of their levels, and the best run's observed and expected.

    A run is taken out of the baseline that it is held against. Entries noted with `skips` are
    out of `count` already.
    """
    entry = entries[at]
    oldest, other = at - entry.reach, newest
    fast_score = slow_score = best_expected = 0.0
    run = best_run = fast_peak = slow_peak = 0
    for step in range(1, _LONGEST_RUN + 1):
        if other < oldest:
            break
        member, note = entries[other], notes[other]
        start, age = other - member.start, entry.time - member.time
        ends_instant = links[other] > member.instant
        other -= links[other]
        if age <= 0 or start < oldest:
            continue
        run += 1
        count -= (note & skips) == 0
        slow_peak = max(slow_peak, level_of(note, SLOW))
        fast_peak = max(fast_peak, level_of(note, FAST))
        if not ends_instant and step < _LONGEST_RUN:
            continue
        tries = at - entry.instant - start
        usual, usual_tries = max(count, 0) + 0.5, total - tries + 1.0
        if usual_tries < max(_LEAST_BASELINE, tries, usual + 1):
            break
        due = (tries - run) * usual / (usual_tries - usual)
        if due > 2 + run / 2:
            break
        if run >= _SHORTEST_RUN and run >= _LEAST_ODDS_RATIO * due:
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


@inlined
def _judge(
    at: int, records: Array, slot: int, track: int, first: int, baseline: int, fast: int,
    rate: float, entries: Array, links: Array, notes: Array, peaks: Array,
) -> tuple[int, int, float]:  # fmt: skip
    """An entry's note, and its run's observed and expected.

    Attacks are marked against all history, and then left out of it. Were they marked against what
    is left, every verdict would depend on all the earlier ones.
    """
    record, entry = records[slot], entries[at]
    instant, count = first + at - entry.instant, record.count + record.count_before
    if record.newest >= instant:
        # The first of its category at an instant is judged for all.
        return notes[record.newest - first], 1, 1.0
    attack, total = record.attack + record.attack_before, instant - baseline
    note, observed, expected = _UNSEEN * (count == 0), 1, 1.0
    if record.start4 < first + at - entry.reach:
        return note, observed, expected
    for clean in range(1 + (attack > 0)):
        usual, trips = count - attack * clean, False
        if not _is_dense(record, instant, usual, total):
            continue
        fast_score, slow_score, levels, observed, expected = _best_runs(
            at, record.newest - first, usual, total, _ATTACK * clean, fast, entries, links, notes
        )
        for span in range(2):
            score = slow_score if span else fast_score
            if score >= 1:
                count_peak(peaks, track, span, 0 if clean else levels, entry.time)
                if 2 * (score + 1) >= log(_RUNS_PER_APPLICATION / rate):
                    trips |= score >= limit(
                        peaks, track, span, total, rate, _USUAL_DECAY, _LOOKS_AHEAD[span]
                    )
        note |= 0 if clean else levels | _ATTACK * trips
        note |= _IS_HIT * trips if clean or not attack else 0
    return note, observed, expected


@kernel
def scan_bursts(
    start: int, stop: int, first: int, block: int, baseline: int,
    state: Any, members: Array, hits: Array,
) -> int:  # fmt: skip
    """`members[0]` lists all entries, and `members[1]` is room to list those that are unseen."""
    fast, rate, entries, codes, all_links, all_notes, records, peaks = state
    features, found, unseen, unseen_count = len(codes), 0, members[1], 0
    for turn in range(2 * features):
        feature, is_group = turn >> 1, turn & 1
        track, listed = feature + features * is_group, members[is_group]
        own, links, notes = codes[feature], all_links[track], all_notes[track]
        first_slot, code_bits = (feature, 0) if is_group else (features, -1)
        listed_count, unseen_count = (unseen_count if is_group else stop - start), 0
        # Unsigned indexes spare the test for one that counts from the end.
        for at in listed[:listed_count]:
            prefetch(records, features + own[at + np.uint32(LOOKAHEAD)])
            slot = np.uint32(first_slot + (own[at] & code_bits))
            record, entry, number = records[slot], entries[at], first + at
            newest, instant = record.newest, number - entry.instant
            same, adjoins = newest >= block, newest >= baseline
            current = record.count * same
            before = record.count_before if same else record.count * adjoins
            record.count, record.count_before = current, before
            note = _UNSEEN * (current + before == 0)
            dense = _is_dense(record, instant, current + before, instant - baseline)
            in_reach = record.start4 >= number - entry.reach
            was_attacked = record.attack | record.attack_before != 0
            if (dense & in_reach) | (newest >= instant) | was_attacked:
                if not same:
                    record.attack, record.attack_before = 0, record.attack * adjoins
                note, observed, expected = _judge(
                    int(np.int64(at)), records, int(np.int64(slot)), track, first, baseline,
                    fast, rate, entries, links, notes, peaks,
                )  # fmt: skip
                record.attack = min(record.attack + (note & _ATTACK != 0), 0xFFFF)
                if note & _IS_HIT:
                    hit = hits[found]
                    hit.track, hit.code, hit.query = track, own[at] & code_bits, at
                    hit.observed, hit.expected = observed, expected
                    found += 1
            record.newest, record.count = number, current + 1
            record.start4, record.start3 = record.start3, record.start2
            record.start2, record.start1 = record.start1, number - entry.start
            links[at], notes[at] = number - newest, note
            unseen[np.uint32(unseen_count)] = at
            unseen_count += note & _UNSEEN != 0
    return found
