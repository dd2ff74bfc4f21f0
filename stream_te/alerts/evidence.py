"""How unusual a count is, and how unusual honest traffic gets.

Real traffic is more uneven than any one model allows. So each detector keeps a histogram of the
levels at which its runs have peaked, and puts its limit where that tail reaches the wanted rate
of false alerts. Attacks peak far beyond the end of the tail, so they do not move the limit.
"""

import numpy as np

from stream_te.columns.compiled import Array, inlined
from stream_te.core.formulas import log

# A detector's finding at one query. `track` says what it watches, and `code` whom it suspects.
HIT = np.dtype(
    [("track", "i4"), ("code", "i4"), ("query", "i8"), ("observed", "i8"), ("expected", "f8")]
)

FAST, SLOW = range(2)
TOP_LEVEL = 31
FIRST_SPARE_BIT = 1 << 20
"""Below this, a note on an application has each span's level and the earlier peak of its run."""

_INSTANT, _BLOCK, _BLOCK_BEFORE = range(3)
_THIN = 3
_PRIOR_RUNS = 30.0
_SLOWEST_DECAY = 0.6
_PRIOR_APPLICATIONS = 1_000


def no_peaks(tracks: int) -> Array:
    """`peaks[track, span, age, level]`. Level 0 is no peak; one such cell names the instant."""
    return np.zeros((tracks, 2, 3, TOP_LEVEL + 1), np.int64)


def pass_blocks(peaks: Array, blocks: int) -> None:
    peaks[:, :, _BLOCK_BEFORE] = (peaks[:, :, _BLOCK] + peaks[:, :, _INSTANT]) * (blocks == 1)
    peaks[:, :, _BLOCK] = peaks[:, :, _INSTANT] = 0


@inlined
def note_of(span: int, level: int, earlier_peak: int) -> int:
    return (level | earlier_peak << 5) << (10 * span)


@inlined
def level_of(note: int, span: int) -> int:
    return (note >> (10 * span)) & TOP_LEVEL


@inlined
def count_peak(peaks: Array, track: int, span: int, note: int, instant: int) -> None:
    """A run that climbs moves from its old peak to its new one, for later instants to see."""
    if peaks[track, span, _INSTANT, 0] != instant:
        for level in range(1, TOP_LEVEL + 1):
            peaks[track, span, _BLOCK, level] += peaks[track, span, _INSTANT, level]
            peaks[track, span, _INSTANT, level] = 0
    level, earlier_peak = level_of(note, span), level_of(note >> 5, span)
    if level > earlier_peak:
        peaks[track, span, _INSTANT, level] += 1
        peaks[track, span, _INSTANT, earlier_peak] -= 1
    peaks[track, span, _INSTANT, 0] = instant


@inlined
def limit(
    peaks: Array,
    track: int,
    span: int,
    applications: int,
    rate: float,
    usual_decay: float,
    looks_ahead: int,
) -> float:
    """The level that honest runs reach `rate` times per application.

    Until there are many runs, each level is taken to have `usual_decay` times those of the last.
    The tail ends where a level and `looks_ahead` more hold hardly any.
    """
    level = here = below = further_below = ahead = 0
    while level == 0 or (ahead >= _THIN and level < TOP_LEVEL):
        level, below, further_below, ahead = level + 1, here, below, 0
        for near in range(min(level + looks_ahead, TOP_LEVEL), level - 1, -1):
            here = max(
                peaks[track, span, _BLOCK, near] + peaks[track, span, _BLOCK_BEFORE, near], 0
            )
            ahead += here
    upper = (here if below else 0) + (below if further_below else 0)
    decay = (upper + _PRIOR_RUNS * usual_decay) / (below + further_below + _PRIOR_RUNS)
    reached = (here + 1) / (applications + _PRIOR_APPLICATIONS)
    return level + log(rate / reached) / log(min(decay, _SLOWEST_DECAY))


@inlined
def contrast(hits: float, tries: float, usual_hits: float, usual_tries: float) -> float:
    """The log-likelihood ratio of two rates against one. Its tail falls about e-fold per unit."""
    rate, total = (hits + usual_hits) / (tries + usual_tries), 0.0
    for cell in range(4):
        count, size = (hits, tries) if cell < 2 else (usual_hits, usual_tries)
        seen, due = (size - count, size * (1 - rate)) if cell & 1 else (count, size * rate)
        if seen > 0:
            total += seen * log(seen / due)
    return total
