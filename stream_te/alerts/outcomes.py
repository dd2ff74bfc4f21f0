"""A category's labels turn worse than its own window led one to expect.

This is a Bernoulli CUSUM for doubled odds. A run lasts while its log-likelihood ratio is above
zero, and is held against the window as it stood when the run began. That window is a sample too,
so the run trips only if the two differ by more than both their errors allow.

Bads and goods seldom take equally long to be known, so the mix of arriving labels swings with
volume and with reporting dates. What all other categories show in the same time is therefore expected.
"""

import numpy as np

from stream_te.alerts.evidence import HIT, contrast
from stream_te.columns.arrays import with_room
from stream_te.columns.batches import NO_TIME
from stream_te.columns.compiled import Array, inlined, kernel, prefetch
from stream_te.core.formulas import log
from stream_te.core.layout import NO_LANE
from stream_te.core.tape import Tape

# Tallies are packed as on a tape. `slot` is the category's place among the runs, and `listed` its
# place in the list of those with news. Both count from 1.
_CATEGORY = np.dtype([("window", "i8"), ("slot", "i4"), ("listed", "i4")])
_NEWS = np.dtype([("code", "i8"), ("tally", "i8")])
# A CUSUM has no far edge. So two run side by side and start afresh in turn, and the older speaks.
# `cost` is what each label takes off the log-likelihood ratio. The last two are everyone's labels
# so far and everyone's window when the run began.
_RUN = np.dtype(
    [("cost", "f8"), *((name, "i8") for name in ("block", "usual", "tally", "all", "all_usual"))]
)

_LEAST_BASELINE = 30
_LN_ODDS_RATIO = 0.6931471805599453
# Under a steady bad rate, about this many runs per label get a score of h, times exp(-h).
_RUNS_PER_LABEL = 0.02
# While the others are steady, the test against the category's own past keeps chance out, and the
# one that allows for the others needs only a share of the limit.
_STEADY_RISE, _SHARE_OF_LIMIT = 1.25, 0.6


class Outcomes:
    """Track `j` is the column `columns[j]`, whose window is lane 0 less the lane `edges[j]`."""

    def __init__(self, columns: Array, edges: Array, block_length: int, rate: float) -> None:
        self._columns, self._edges = columns, edges
        self._block_length, self._limit = block_length, log(_RUNS_PER_LABEL / rate)
        self._categories = np.zeros(0, _CATEGORY)
        self._runs, self._slots = np.zeros((1, 2), _RUN), 1
        self._listed = np.zeros((0, len(columns)), _NEWS)
        self._listed_counts = np.zeros(len(columns), np.int64)
        self._everyone = np.zeros((len(columns), 2), np.int64)
        self.clock = NO_TIME

    def scan(self, tape: Tape, codes: Array, categories: int) -> tuple[Array, Array]:
        """Hits, and the clock at each query.

        Changes are summed until the cutoff is further than it has ever been. Whatever it undid by
        going back it has then done again, so no label counts twice.
        """
        clocks = np.maximum.accumulate(np.maximum(tape.times, self.clock))
        words, waiting = tape.ops["word"], int(self._listed_counts.max())
        is_label = words == 0
        most = min(waiting + int(np.count_nonzero(is_label)), categories)
        self._categories = with_room(self._categories, len(self._categories), categories)
        self._listed = with_room(self._listed, waiting, most)
        self._runs = with_room(self._runs, self._slots, self._slots + most * len(self._columns))
        for edge in set(self._edges.tolist()):
            is_label |= words == edge
        chosen = is_label.nonzero()[0]
        hits = np.empty((waiting + len(chosen)) * len(self._columns), HIT)
        count, self._slots = _scan(
            tape.ops.take(chosen), chosen.searchsorted(tape.ends), clocks, self.clock, codes,
            self._columns, self._edges, self._block_length, self._limit, self._categories,
            self._listed, self._listed_counts, self._runs, self._slots,
            tape.population, self._everyone, hits,
        )  # fmt: skip
        if len(clocks):
            self.clock = int(clocks[-1])
        return hits[:count], clocks

    def remembered(self, categories: int) -> Array:
        self._categories = with_room(self._categories, len(self._categories), categories)
        own = self._categories[:categories]
        running = (
            self._runs["block"][own["slot"]].max(axis=1) >= self.clock // self._block_length - 1
        )
        kept: Array = (own["window"] != 0) | (own["listed"] != 0) | (running & (own["slot"] > 0))
        return kept

    def retain(self, keep: Array, codes: Array) -> None:
        self._categories = self._categories[: len(keep)][keep]
        slots = self._categories["slot"]
        watched = slots.nonzero()[0]
        self._runs, self._slots = self._runs[np.append(0, slots[watched])], 1 + len(watched)
        slots[watched] = np.arange(1, self._slots)
        for track, count in enumerate(self._listed_counts.tolist()):
            listed = self._listed["code"][:count, track]
            listed[:] = codes[listed]


@inlined
def _unpack(tally: int) -> tuple[int, int]:
    """A count and a sum, either of which may be below zero."""
    total = (tally + (1 << 31)) >> 32
    return tally - (total << 32), total


@inlined
def _rate(tally: int) -> float:
    count, bads = _unpack(tally)
    return (bads + 0.5) / (count + 1)


@inlined
def _extend(
    runs: Array, slot: int, block: int, usual: int, news: int, everyone: tuple[int, int]
) -> float:
    """Add labels to both runs. Returns the older one's log-likelihood ratio."""
    starts, ratio = _unpack(news)[1] > 0 and _unpack(usual)[0] >= _LEAST_BASELINE, 0.0
    for age in range(2):
        run = runs[slot, (block - age) & 1]
        tally = run.tally * (run.block == block - age)
        if starts and not tally:
            run.block, run.usual, run.cost = block - age, usual, log(1 + _rate(usual))
            run.all, run.all_usual = everyone
        count, bads = _unpack(tally + news)
        # A run that has outgrown its baseline can gain little more, so it makes way for a new one.
        goes_on = (
            (starts | (tally != 0)) & (bads > 0) & (_unpack(tally)[0] <= _unpack(run.usual)[0])
        )
        ratio = (bads * _LN_ODDS_RATIO - count * run.cost) * goes_on
        run.tally = (tally + news) * (ratio > 0)
    return float(ratio)


@inlined
def _expected_rate(usual: int, others: int, others_usual: int) -> float:
    """The usual rate, with its odds raised by as much as those of the others have risen."""
    rate, others_rate, (count, bads) = _rate(usual), _rate(others_usual), _unpack(others)
    usual_odds = others_rate / (1 - others_rate)
    rise = max((bads + usual_odds) / (max(count - bads, 0) + 1) / usual_odds, 1.0)
    return rise * rate / (1 - rate + rise * rate)


@inlined
def _expected_if_worse(runs: Array, slot: int, which: int, all_labels: int, limit: float) -> float:
    """The bads expected of a run if it is worse than both its past and the others explain, else 0."""
    run = runs[slot, which]
    (count, bads), size, usual = _unpack(run.tally), _unpack(run.usual)[0] + 1.0, _rate(run.usual)
    # A correction is a bad that brings no new loan.
    count = max(count, bads)
    rate = _expected_rate(run.usual, all_labels - run.all - run.tally, run.all_usual - run.usual)
    share = _SHARE_OF_LIMIT if rate < _STEADY_RISE * usual else 1.0
    for against, needed in ((usual, limit), (rate, share * limit)):
        if contrast(float(bads), float(count), against * size, size) < needed:
            return 0.0
    return count * rate if bads * _LN_ODDS_RATIO > count * log(1 + rate) else 0.0


@kernel
def _scan(
    ops: Array, ends: Array, clocks: Array, first_clock: int, codes: Array, columns: Array,
    edges: Array, block_length: int, limit: float, categories: Array, listed: Array,
    listed_counts: Array, runs: Array, slots: int,
    population: Array, everyone: Array, hits: Array,
) -> tuple[int, int]:  # fmt: skip
    found = 0
    for track in range(len(columns)):
        column, edge, waiting = columns[track], edges[track], listed_counts[track]
        done, clock, block, block_end = 0, first_clock, 0, NO_TIME
        for query in range(len(ends) + 1):
            stop = ends[query] if query < len(ends) else len(ops)
            while done < stop:
                if done + 32 < len(ops):
                    prefetch(codes, ops[done + 32].row)
                    prefetch(categories, codes[ops[done + 16].row, column])
                op = ops[done]
                done += 1
                code = codes[op.row, column]
                category = categories[code]
                category.window -= op.delta * (op.word == edge)
                if op.word == 0:
                    if not category.listed:
                        listed[waiting, track].code, listed[waiting, track].tally = code, 0
                        waiting += 1
                        category.listed = waiting
                    listed[category.listed - 1, track].tally += op.delta
            if query == len(ends) or clocks[query] == clock:
                continue
            clock = clocks[query]
            if clock >= block_end:
                block = clock // block_length
                block_end = (block + 1) * block_length
            before, all_labels = (everyone[track, 0], everyone[track, 1]), population[query, 0]
            everyone[track, 0] = all_labels
            everyone[track, 1] = all_labels - (population[query, edge] if edge != NO_LANE else 0)
            while waiting:
                waiting -= 1
                code, news = listed[waiting, track].code, listed[waiting, track].tally
                category = categories[code]
                window = category.window
                category.window, category.listed = window + news, 0
                if not category.slot and _unpack(window)[0] >= _LEAST_BASELINE:
                    category.slot = slots
                    slots += 1
                if not (category.slot and news):
                    continue
                if _extend(runs, category.slot, block, window, news, before) < limit:
                    continue
                older = (block - 1) & 1
                expected = _expected_if_worse(runs, category.slot, older, all_labels, limit)
                if expected:
                    hit = hits[found]
                    hit.track, hit.code, hit.query = track, code, query
                    hit.observed, hit.expected = (
                        _unpack(runs[category.slot, older].tally)[1],
                        expected,
                    )
                    found += 1
        listed_counts[track] = waiting
    return found, slots
