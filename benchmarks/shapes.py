"""Every door on awkward shapes of input: python -m benchmarks.shapes [--rows N ...]

Each figure is microseconds a row, so it should not grow with the rows.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import polars as pl

import stream_te
from benchmarks.measure import process, timed
from benchmarks.workload import FEATURES, loans, settings, split
from tests.files import COMMAND, merged, toml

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


def through_encoder(table, config):
    encoder, (applications, labels) = stream_te.Encoder(config), split(table)
    encoder.learn(labels)
    return encoder.encode(applications)


def through_command(table, config, name):
    with tempfile.TemporaryDirectory() as scratch:
        source, out, file = (Path(scratch, own) for own in (name, f"out.{name}", "te.toml"))
        (table.write_csv if name.endswith("csv") else table.write_parquet)(source)
        file.write_text(toml(config))
        return timed(lambda: process(*COMMAND, "backfill", source, "--config", file, "--out", out))[
            0
        ]


DOORS = {
    "Polars": lambda table, config: timed(partial(stream_te.backfill, table, config=config))[0],
    "pandas": lambda table, config: timed(
        partial(stream_te.backfill, table.to_pandas(), config=config)
    )[0],
    "Encoder": lambda table, config: timed(partial(through_encoder, table, config))[0],
    "Parquet": partial(through_command, name="in.parquet"),
    "CSV": partial(through_command, name="in.csv"),
}


def main(sizes, doors, only, outputs):
    DOORS["Polars"](loans(30_000), settings(None))
    print(f"{'':30}", *(f"{door:>9}" for door in doors))
    for name in only or [*SHAPES, *OPTIONS]:
        for rows in sizes:
            table = SHAPES.get(name, SHAPES["plain"])(loans(rows))
            config = merged(
                settings(outputs, [c for c in table.columns if c[1:].isdigit()]),
                **OPTIONS.get(name, {}),
            )
            DOORS["Polars"](table[:1000], config)
            print(
                f"{name:19} {rows:>10,}",
                *(f"{1e6 * DOORS[door](table, config) / rows:9.2f}" for door in doors),
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[1000, 1_000_000])
    parser.add_argument("--doors", nargs="*", choices=DOORS, default=list(DOORS))
    parser.add_argument("--only", nargs="*", choices=[*SHAPES, *OPTIONS])
    parser.add_argument("--outputs", nargs="*", help="default: the default outputs")
    options = parser.parse_args()
    main(options.rows, options.doors, options.only, options.outputs)
