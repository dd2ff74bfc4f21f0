"""A backfill beside Polars and DuckDB: python -m benchmarks.backfill [--rows N]"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import polars as pl

import stream_te
from benchmarks import backfill_peers, workload
from benchmarks.measure import process, report, require_equal, timed
from tests.files import COMMAND, toml

PEERS = {"polars": backfill_peers.with_polars, "duckdb": backfill_peers.with_duckdb}


def in_memory(table, peers, repeats):
    print("In memory (the last column is time over ours)")
    run = partial(stream_te.backfill, config=workload.settings())
    run(table[:30_000])
    ours, expected = timed(lambda: run(table), repeats)
    report("stream-te, te and n", ours, ours, table.height)
    for outputs in (["te", "n", "risk"], None):
        other = partial(stream_te.backfill, config=workload.settings(outputs))
        other(table[:30_000])
        name = f"stream-te, {'with risk' if outputs else 'default outputs'}"
        report(name, timed(partial(other, table), repeats)[0], ours, table.height)
    for peer in peers:
        seconds, result = timed(partial(PEERS[peer], table), repeats)
        require_equal(peer, result, expected)
        report(peer, seconds, ours, table.height)


def from_files(table, peers, repeats, folder):
    print("Parquet to Parquet, whole process")
    source, config, out = folder / "in.parquet", folder / "te.toml", folder / "out.parquet"
    table.write_parquet(source)
    config.write_text(toml(workload.settings()))
    run = partial(process, *COMMAND, "backfill", source, "--config", config, "--out", out)
    ours, _ = timed(run, repeats)
    report("stream-te, te and n", ours, ours, table.height)
    expected = pl.read_parquet(out)
    config.write_text(toml(workload.settings(None)))
    report("stream-te, default outputs", timed(run, repeats)[0], ours, table.height)
    for peer in peers:
        command = (sys.executable, "-m", "benchmarks.backfill_peers", peer, source, out)
        seconds, _ = timed(partial(process, *command), repeats)
        require_equal(peer, pl.read_parquet(out), expected)
        report(peer, seconds, ours, table.height)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    options = parser.parse_args()
    loans = workload.loans(options.rows)
    in_memory(loans, options.peers, options.repeats)
    with tempfile.TemporaryDirectory() as scratch:
        from_files(loans, options.peers, options.repeats, Path(scratch))
