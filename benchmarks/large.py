"""The peak memory of a very large backfill: python -m benchmarks.large [--millions N]"""

import argparse
import multiprocessing
import tempfile
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from benchmarks import workload
from benchmarks.measure import process, timed
from tests.files import COMMAND, toml


def write_input(path, millions):
    days, writer = 730 // millions, None
    for part in range(millions):
        table = workload.loans(1_000_000, seed=part, days=days).with_columns(
            pl.format("{}-{}", pl.lit(part), "application_id").alias("application_id"),
            pl.col("applied_at", "matured_at") + pl.duration(days=days * part),
        )
        arrow = table.to_arrow(compat_level=pl.CompatLevel.oldest())
        writer = writer or pq.ParquetWriter(path, arrow.schema)
        writer.write_table(arrow, row_group_size=250_000)
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=50)
    millions = parser.parse_args().millions
    with tempfile.TemporaryDirectory() as scratch:
        source, out, config = (
            Path(scratch, name) for name in ("in.parquet", "out.parquet", "te.toml")
        )
        # In another process, since a child's peak starts from its parent's.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_input, (source, millions))
        for name, outputs in (("te and n", ["te", "n"]), ("default outputs", None)):
            config.write_text(toml(workload.settings(outputs)))
            seconds, peak = timed(
                partial(process, *COMMAND, "backfill", source, "--config", config, "--out", out)
            )
            print(f"{millions}M rows, {name}: {seconds:.0f} s, {peak / 1e9:.1f} GB", flush=True)
