"""Tables of weight of evidence and information value."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from stream_te.columns.compiled import Array, kernel
from stream_te.core.formulas import weight_of_evidence
from stream_te.modelling.frames import as_series
from stream_te.modelling.targets import Evidence, bads_and_goods
from stream_te.modelling.vocabulary import code_columns


@kernel
def _weigh(n: Array, bads: Array, all_n: float, all_bads: float, woe: Array) -> None:
    for index in range(len(n)):
        woe[index] = weight_of_evidence(n[index], bads[index], all_n, all_bads) if n[index] else 0.0


def weights(n: Array, bads: Array) -> Array:
    """The core's WOE of each group: positive for safer, and 0 for an empty one."""
    woe = np.empty(len(n))
    _weigh(n.astype(float), bads.astype(float), float(n.sum()), float(bads.sum()), woe)
    return woe


def information(n: Array, bads: Array) -> Array:
    """Each group's part of the IV: its share of goods less its share of bads, times its WOE."""
    woe = weights(n, bads)
    # By the definition of WOE, the share of goods is exp(WOE) times the share of bads.
    parts: Array = (bads + 0.5) / (bads.sum() + 0.5) * np.expm1(woe) * woe
    return parts


def counts(groups: Array, evidence: Evidence, size: int = 0) -> tuple[Array, Array]:
    """The labels and the bads of each group."""
    n, bads = (np.bincount(groups, own, size).astype(np.int64) for own in (evidence.n, evidence.s))
    return n, bads


def information_value(groups: Array, evidence: Evidence) -> float:
    return float(information(*counts(groups, evidence)).sum())


def table_of(names: Sequence[str | None], n: Array, bads: Array) -> pl.DataFrame:
    table = pl.DataFrame(
        {"bin": pl.Series(names, dtype=pl.String), "n": n, "goods": n - bads, "bads": bads}
    )
    return table.with_columns(
        bad_rate=(pl.col("bads") / pl.col("n")).fill_nan(None),
        woe=pl.Series(weights(n, bads)),
        iv=pl.Series(information(n, bads)),
    )


def woe_table(
    x: Any, y: Any, *, exact: bool = False, bad: Any = None, good: Any = None
) -> pl.DataFrame:
    """Counts, WOE and IV for each category of one column. The missing one is null, and last.

    >>> woe_table(["a", "A", "b", None], [0, 0, 1, 1]).select("bin", "n", "bads").rows()
    [('a', 2, 0), ('b', 1, 1), (None, 1, 1)]
    """
    series = as_series(x, "x")
    ((codes, names),) = code_columns(series.to_frame(), ["x"] * exact)
    n, bads = counts(codes, bads_and_goods(y, len(series), bad, good), len(names))
    table = table_of([name or None for name in names.to_list()], n, bads)
    return table.filter(pl.col("n") > 0).sort("bin", nulls_last=True)
