"""The peak memory of a very large backfill: python -m benchmarks.large [--millions N]"""

import argparse
import random
import tempfile
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from benchmarks import workload
from benchmarks.measure import peak_memory, timed
from tests.files import COMMAND, toml


def write_input(path, millions, *, in_order):
    days, writer = 730 // millions, None
    for part in range(millions) if in_order else random.Random(0).sample(range(millions), millions):
        table = workload.loans(1_000_000, seed=part, days=days).with_columns(
            pl.format("{}-{}", pl.lit(part), "application_id").alias("application_id"),
            pl.col("applied_at", "matured_at") + pl.duration(days=days * part),
        )
        table = table if in_order else table.sample(fraction=1, shuffle=True, seed=part)
        arrow = table.to_arrow(compat_level=pl.CompatLevel.oldest())
        writer = writer or pq.ParquetWriter(path, arrow.schema)
        writer.write_table(arrow, row_group_size=250_000)
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=50)
    parser.add_argument("--unsorted", action="store_true")
    options = parser.parse_args()
    millions = options.millions
    with tempfile.TemporaryDirectory() as scratch:
        source, out, config = (
            Path(scratch, name) for name in ("in.parquet", "out.parquet", "te.toml")
        )
        write_input(source, millions, in_order=not options.unsorted)
        for name, outputs in (("te and n", ["te", "n"]), ("default outputs", None)):
            config.write_text(toml(workload.settings(outputs)))
            seconds, peak = timed(
                partial(peak_memory, *COMMAND, "backfill", source, "--config", config, "--out", out)
            )
            print(f"{millions}M rows, {name}: {seconds:.0f} s, {peak / 1e9:.1f} GB", flush=True)
