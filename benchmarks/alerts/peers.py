"""What a team would try first. Each gives every application a score, from one column."""

from functools import partial

import numba
import numpy as np

from benchmarks.alerts.traffic import HOUR


@numba.njit
def trailing_count(times, codes, span):
    """Applications with the same value within `span`, this one included."""
    counts, scores, oldest = np.zeros(codes.max() + 1), np.empty(len(times)), 0
    for at in range(len(times)):
        counts[codes[at]] += 1
        while times[oldest] <= times[at] - span:
            counts[codes[oldest]] -= 1
            oldest += 1
        scores[at] = counts[codes[at]]
    return scores


@numba.njit
def midas(times, codes, span, decay):
    """`(a - s/t)^2 t^2 / (s (t - 1))` for `a` in this tick and `s` in all `t` ticks.

    With a `decay`, `a` keeps that share of itself at each tick, as in MIDAS-R. Counts are exact
    and not sketched, and only a rise scores. Both favour it.
    """
    size = codes.max() + 1
    current, total, ticks = np.zeros(size), np.zeros(size), np.zeros(size, np.int64)
    scores = np.zeros(len(times))
    for at in range(len(times)):
        code, tick = codes[at], (times[at] - times[0]) // span + 1
        current[code] = current[code] * decay ** (tick - ticks[code]) + 1
        total[code], ticks[code] = total[code] + 1, tick
        rise = current[code] - total[code] / tick
        if tick > 1 and rise > 0:
            scores[at] = (rise * tick) ** 2 / (total[code] * (tick - 1))
    return scores


SPANS = (HOUR // 6, HOUR, 6 * HOUR)
PEERS = {
    "count": [partial(trailing_count, span=span) for span in SPANS],
    "MIDAS": [partial(midas, span=span, decay=decay) for span in SPANS for decay in (0.0, 0.5)],
}


def episodes(times, codes, alarms, quiet=6 * HOUR):
    order = np.lexsort((times[alarms], codes[alarms]))
    times, codes = times[alarms][order], codes[alarms][order]
    return min(len(times), 1) + np.count_nonzero((np.diff(codes) != 0) | (np.diff(times) > quiet))


def lowest_threshold(samples, allowed):
    """The score to exceed, for at most `allowed` alerts in honest `(times, codes, scores)`."""
    candidates = np.unique(np.concatenate([scores for *_, scores in samples]))[::-1][:20_000]
    top = [[column[sample[2] >= candidates[-1]] for column in sample] for sample in samples]
    for threshold in candidates:
        if (
            sum(episodes(times, codes, scores >= threshold) for times, codes, scores in top)
            > allowed
        ):
            break
    return threshold
