"""Awkward shapes of the workload, and options that cost more, for `benchmarks.doors`."""

import polars as pl

from benchmarks.workload import FEATURES, loans, settings
from tests.files import merged

EVERY = pl.col(FEATURES)


def uuids(table):
    halves = [
        pl.col("application_id").hash(seed).cast(pl.String).str.zfill(20).str.tail(16)
        for seed in (1, 2)
    ]
    return table.with_columns(
        pl.concat_str(halves).str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    )


SHAPES = {
    "plain": lambda table: table,
    "50 features": lambda table: table.with_columns(
        pl.col(FEATURES[i % 8]).shuffle(i).alias(f"g{i}") for i in range(42)
    ),
    "long Chinese names": lambda table: table.with_columns(
        ("中华人民共和国广东省深圳市南山区（个体工商户）" + EVERY).name.keep()
    ),
    "UUID ids": uuids,
    "one hot category": lambda table: table.with_columns(
        pl.lit("x").alias(name) for name in FEATURES
    ),
    "all distinct": lambda table: table.with_columns(EVERY + pl.col("application_id")),
    "unsorted": lambda table: table.sample(fraction=1, shuffle=True, seed=0),
    "one date": lambda table: table.with_columns(
        applied_at=pl.date(2024, 1, 1), matured_at=pl.date(2024, 1, 1)
    ),
}
OPTIONS = {
    "last50000": {"encoding": {"windows": ["last50000"]}},
    "last500each": {"encoding": {"windows": ["last500each"]}},
    "woe": {"encoding": {"outputs": ["te", "n", "woe"]}},
    "pessimistic": {"encoding": {"unknown": "pessimistic"}},
    "exclude_entity": {"encoding": {"exclude_entity": True}, "events": {"entity": "f7"}},
    "application clock": {"encoding": {"clock": "application"}, "labels": {"maturity": "90d"}},
}


def case(name, rows, outputs=None):
    """A table of this shape or for this option, and its settings."""
    table = SHAPES.get(name, SHAPES["plain"])(loans(rows))
    features = [column for column in table.columns if column[1:].isdigit()]
    return table, merged(settings(outputs, features), **OPTIONS.get(name, {}))
