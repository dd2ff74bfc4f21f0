"""How far the known categories' encodings spread, for the pessimistic value of unknown ones.

A category's encoding is `g + a - g * b`, where `a` and `b` depend on its own totals alone. So
sums of their powers give the spread at any `g`, and each change updates them in constant time.
The sums are in fixed point, so that they do not depend on the order of the changes.
"""

import numpy as np

from stream_te.columns.arrays import with_room
from stream_te.columns.compiled import Array, inlined, kernel
from stream_te.core.layout import NO_LANE, window_tally

_FRACTION = 2.0**36
_MOMENTS = 6


class Spread:
    def __init__(self, recipe: np.void, width: int, scale: int) -> None:
        self.recipe = recipe
        self._width, self._scale = width, scale
        self._words = np.zeros((0, width), np.int64)
        self._sums = np.zeros((_MOMENTS, 2), np.int64)

    def moments(
        self, ops: Array, ends: Array, codes: Array, categories: int, skipped: int
    ) -> Array:
        """The sums at each of `ends`. `codes` has each row's category; `skipped` is left out."""
        self._words = with_room(self._words, len(self._words), categories)
        recipe = self.recipe
        moments = np.empty((len(ends), _MOMENTS))
        _follow(
            ops, ends, codes, recipe["column"] - 1, skipped, recipe["plus"], recipe["minus"],
            recipe["smoothing"], recipe["least"], self._scale, self._words, self._sums, moments,
        )  # fmt: skip
        return moments

    def retain(self, keep: Array) -> None:
        self._words = with_room(self._words, len(self._words), len(keep))[: len(keep)][keep]


def pessimistic(moments: Array, mean: Array, bounds: tuple[float, float]) -> Array:
    """The global mean plus two standard deviations of the known categories' encodings."""
    known, a, b, aa, ab, bb = moments.T
    known = np.maximum(known, 1)
    shift = (a - mean * b) / known
    variance = (aa - 2 * mean * ab + mean * mean * bb) / known - shift * shift
    clipped: Array = np.clip(mean + 2 * np.sqrt(np.maximum(variance, 0)), *bounds)
    return clipped


@inlined
def _add(
    sums: Array, sign: int, words: Array, code: int, smoothing: float, least: int, scale: int
) -> None:
    n, s = window_tally(words.T, code, 0, NO_LANE, words.shape[1])
    if n == 0:
        return
    a, b = (s / scale / (n + smoothing), n / (n + smoothing)) if n >= least else (0.0, 0.0)
    terms = (1.0, a, b, a * a, a * b, b * b)
    for index in range(_MOMENTS):
        whole = np.floor(terms[index])
        sums[index, 0] += sign * int(whole)
        sums[index, 1] += sign * int((terms[index] - whole) * _FRACTION + 0.5)


@kernel
def _follow(
    ops: Array, ends: Array, codes: Array, column: int, skipped: int, plus: int, minus: int,
    smoothing: float, least: int, scale: int, words: Array, sums: Array, moments: Array,
) -> None:  # fmt: skip
    width, done = words.shape[1], 0
    for query in range(len(ends) + 1):
        for op in ops[done : ends[query] if query < len(ends) else len(ops)]:
            done += 1
            lane, code = op.word // width, codes[op.row, column]
            if (lane == plus or lane == minus) and code != skipped:
                _add(sums, -1, words, code, smoothing, least, scale)
                words[code, op.word % width] += op.delta if lane == plus else -op.delta
                _add(sums, 1, words, code, smoothing, least, scale)
        if query < len(ends):
            for index in range(_MOMENTS):
                moments[query, index] = sums[index, 0] + sums[index, 1] / _FRACTION
