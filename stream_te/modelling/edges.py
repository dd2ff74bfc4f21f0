"""Where to cut a numeric column. An edge belongs to the bin above it, as in `te.toml`."""

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from stream_te.columns.compiled import Array
from stream_te.formats.categories import bin_numbers
from stream_te.modelling.targets import Evidence
from stream_te.modelling.woe import counts, information, weights

_TREE_CANDIDATES = 1024


def equal_width(values: Array, bins: int) -> list[float]:
    low, high = values.min(), values.max()
    # 0.30000000000000004 would put 0.3 in the wrong bin, and read badly in a config.
    edges = {float(f"{edge:.15g}") for edge in np.linspace(low, high, bins + 1)[1:-1]}
    return sorted(edge for edge in edges if low < edge <= high)


def equal_frequency(values: Array, bins: int) -> list[float]:
    """Ties stay together, so there may be fewer bins. A value that fills a bin gets its own."""
    ordered = np.sort(values)
    cuts = ordered[np.arange(bins) * len(ordered) // bins]
    past_ties = ordered.searchsorted(cuts[1:][cuts[1:] == cuts[:-1]], side="right")
    edges = np.unique([*cuts, *ordered[past_ties[past_ties < len(ordered)]]])
    return [float(edge) for edge in edges[1:]]


def by_tree(values: Array, evidence: Evidence, bins: int, min_share: float) -> list[float]:
    """The cuts of a decision tree, among up to 1,024 quantiles.

    The tree sees their ranks, since it would round the values themselves to 32 bits.
    """
    distinct = np.unique(values)
    few = len(distinct) <= _TREE_CANDIDATES
    candidates = distinct[1:].tolist() if few else equal_frequency(values, _TREE_CANDIDATES)
    n, bads = counts(bin_numbers(values, candidates), evidence, len(candidates) + 1)
    tree = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=bins, min_weight_fraction_leaf=min_share, random_state=0
    )
    ranks = np.tile(np.arange(len(n)), 2)[:, None]
    tree.fit(ranks, np.repeat([0, 1], len(n)), np.concatenate([n - bads, bads]))
    return sorted(candidates[int(cut)] for cut in tree.tree_.threshold[tree.tree_.feature >= 0])


def monotonic(edges: list[float], n: Array, bads: Array, direction: str) -> list[float]:
    """Merge neighbours until WOE moves one way only. The counts end with the missing bin's.

    `direction` is that of the bad rate. "auto" takes whichever keeps more IV.
    """
    signs = {"ascending": [1], "descending": [-1], "auto": [1, -1]}[direction]
    results = [_merged(list(edges), n, bads, sign) for sign in signs]
    return max(results, key=lambda result: result[1])[0]


def _merged(edges: list[float], n: Array, bads: Array, sign: int) -> tuple[list[float], float]:
    while edges:
        rises = sign * np.diff(weights(n, bads)[:-1])
        rises[(n[:-2] == 0) | (n[1:-1] == 0)] = np.inf
        worst = int(rises.argmax())
        if rises[worst] < 0:
            break
        del edges[worst]
        starts = np.delete(np.arange(len(n)), worst + 1)
        n, bads = np.add.reduceat(n, starts), np.add.reduceat(bads, starts)
    return edges, float(information(n, bads).sum())
