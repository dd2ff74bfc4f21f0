"""From counts and sums to the values that are served. NaN stands for null."""

import numpy as np

from stream_te.columns.compiled import Array, inlined, kernel
from stream_te.core.layout import window_tally

# What an unknown or a missing category gets.
AS_USUAL, GLOBAL, NULL, MINUS_ONE, REFUSE = range(5)
NONE = -1

# One column of totals in one window. `population` is the recipe of the global mean, and `toward`
# the one that it shrinks toward. `te`, `n` and `woe` are the rows of the output, or NONE.
RECIPE = np.dtype(
    [
        ("smoothing", "f8"),
        *((name, "i8") for name in ("column", "plus", "minus", "least", "population", "toward")),
        *((name, "i8") for name in ("unknown", "missing", "te", "n", "woe")),
    ]
)

_LN2 = 0.6931471805599453
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD


@inlined
def log(x: float) -> float:
    """The natural logarithm of a positive number, with the same bits on every machine.

    C libraries round theirs differently, and training and serving seldom share a machine.
    """
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    q = z * z
    tail = 1 / 11 + q * (1 / 13 + q * (1 / 15 + q * (1 / 17 + q * (1 / 19))))
    series = 1.0 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q * tail))))
    return float(exponent * _LN2 + 2.0 * z * series)


@inlined
def smoothed(n: int, s: float, toward: float, smoothing: float, least: int) -> float:
    value = (s + smoothing * toward) / (n + smoothing)
    return value if n >= least else toward


@inlined
def weight_of_evidence(n: float, bads: float, all_n: float, all_bads: float) -> float:
    """ln(share of goods / share of bads), with 0.5 added to each of the four counts."""
    goods_share = (n - bads + 0.5) / (all_n - all_bads + 0.5)
    return log(goods_share / ((bads + 0.5) / (all_bads + 0.5)))


@kernel
def encode(
    recipes: Array, totals: Array, missing: Array, served: Array, prior: float, scale: int,
    width: int, floats: Array, counts: Array, fell_back: Array, refused: Array,
) -> None:  # fmt: skip
    """Apply recipes, in order, to `totals[column, word, query]`. Column 0 is the population."""
    for index in range(len(recipes)):
        recipe = recipes[index]
        words, te, least = totals[recipe.column], floats[recipe.te], recipe.least
        plus, minus, smoothing = recipe.plus, recipe.minus, recipe.smoothing
        if recipe.population == NONE:
            for query in range(len(te)):
                n, s = window_tally(words, query, plus, minus, width)
                te[query] = s / scale / n if n >= least else prior
            continue

        # The usual case has a loop of its own, free of branches so that it vectorises.
        towards, fallbacks = floats[recipes[recipe.toward].te], 0
        for query in range(len(te)):
            n, s = window_tally(words, query, plus, minus, width)
            total = float(s) if scale == 1 else s / scale
            te[query] = smoothed(n, total, towards[query], smoothing, least)
            fallbacks += (n < least) & served[query]
        if recipe.n != NONE:
            ns = counts[recipe.n]
            for query in range(len(te)):
                ns[query] = window_tally(words, query, plus, minus, width)[0]
        if recipe.unknown != AS_USUAL or recipe.missing != AS_USUAL or recipe.woe != NONE:
            everyone = recipes[recipe.population]
            for query in range(len(te)):
                n, s = window_tally(words, query, plus, minus, width)
                all_n, all_s = window_tally(totals[0], query, everyone.plus, everyone.minus, width)
                rule = recipe.unknown if n == 0 else AS_USUAL
                if recipe.missing != AS_USUAL and missing[recipe.column, query]:
                    fallbacks += (n >= least) & served[query]
                    rule, n, te[query] = recipe.missing, 0, towards[query]
                    if recipe.n != NONE:
                        counts[recipe.n, query] = 0
                blank = rule == NULL or rule == MINUS_ONE
                if blank:
                    te[query] = np.nan if rule == NULL else -1.0
                # Until the global mean itself is known, every category is new.
                if rule == REFUSE and all_n >= everyone.least and served[query]:
                    refused[query] = index if refused[query] == NONE else refused[query]
                if recipe.woe != NONE:
                    woe = weight_of_evidence(n, s, all_n, all_s) if n else 0.0
                    floats[recipe.woe, query] = np.nan if blank else woe
        fell_back[index] = fallbacks
