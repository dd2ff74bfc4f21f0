"""Seconds for each shape of input through every interface: python -m benchmarks.doors"""

import argparse
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import stream_te
from benchmarks import kafka
from benchmarks.measure import peak_memory, process, timed
from benchmarks.shapes import OPTIONS, SHAPES, case
from benchmarks.workload import split
from stream_te.modelling import SafeTargetEncoder
from tests.files import COMMAND, toml
from tests.kafka import Broker

BATCH, SINGLES = 10_000, 20_000


def in_memory(convert, table, config):
    return [timed(partial(stream_te.backfill, convert(table), config=config))[0]]


def in_turn(table, size):
    """Batches of applications in time order, each after the labels known before its last."""
    applications, labels = split(table.sort("applied_at"))
    parts = list(applications.iter_slices(size))
    ends = [labels["matured_at"].search_sorted(part["applied_at"][-1]) for part in parts]
    return [(labels[a:b], part) for a, b, part in zip([0, *ends], ends, parts, strict=False)]


def in_batches(table, config):
    encoder, turns = stream_te.Encoder(config), in_turn(table, BATCH)

    def work():
        for labels, applications in turns:
            encoder.learn(labels)
            encoder.encode(applications)

    return [timed(work)[0]]


def singly(table, config):
    """An even sample of the rows, with the time scaled up to all."""
    sample, encoder = table.gather_every(max(table.height // SINGLES, 1)), stream_te.Encoder(config)
    events = sorted(
        (row[time], call, index, row)
        for call, time, part in zip(
            ("encode", "learn"), ("applied_at", "matured_at"), split(sample), strict=True
        )
        for index, row in enumerate(part.to_dicts())
    )
    seconds, _ = timed(lambda: [getattr(encoder, call)(row) and None for _, call, _, row in events])
    return [seconds * table.height / sample.height]


def command(verb, source, out, table, config):
    with tempfile.TemporaryDirectory() as scratch:
        source, out, file = (Path(scratch, name) for name in (source, out, "te.toml"))
        (table.write_csv if source.suffix == ".csv" else table.write_parquet)(source)
        file.write_text(toml(config))
        seconds, peak = timed(
            partial(peak_memory, *COMMAND, verb, source, "--config", file, "--out", out)
        )
        return [seconds, peak / 1e9]


def transformer(table, config):
    frame, features = table.to_pandas(), config["encoding"]["features"]
    return [timed(partial(SafeTargetEncoder().fit_transform, frame[features], frame["is_bad"]))[0]]


def live(table, config):
    with kafka.new_rig(broker, config) as rig:
        kafka.send(rig, kafka.in_time_order(table))
        run = partial(process, *COMMAND)
        newest = table.sort("applied_at")["application_id"][-1]
        verbs = (["run", "--until-end"], ["run", "--until-end"], ["explain", newest])
        return [timed(partial(run, *verb, "--config", rig.config))[0] for verb in verbs]


DOORS = {
    "Polars": partial(in_memory, lambda table: table),
    "pandas": partial(in_memory, lambda table: table.to_pandas()),
    "batches": in_batches,
    "singly": singly,
    "transformer": transformer,
    "Parquet GB": partial(command, "backfill", "in.parquet", "out.parquet"),
    "CSV GB": partial(command, "backfill", "in.csv", "out.csv"),
    "audit GB": partial(command, "audit", "in.parquet", "out.html"),
    "Kafka restart explain": live,
}

if __name__ == "__main__":
    names = {heading.split()[0]: heading for heading in DOORS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[1000, 1_000_000])
    parser.add_argument("--doors", nargs="*", choices=names, default=list(names))
    parser.add_argument("--only", nargs="*", choices=[*SHAPES, *OPTIONS])
    parser.add_argument("--outputs", nargs="*", help="default: the default outputs")
    options = parser.parse_args()
    headings = [names[door] for door in options.doors]
    with ExitStack() as stack:
        if "Kafka" in options.doors:
            broker = stack.enter_context(Broker(stack.enter_context(tempfile.TemporaryDirectory())))
        for heading in headings:
            DOORS[heading](*case("plain", 30_000))
        print(f"{'':30}", *(f"{word[:8]:>8}" for heading in headings for word in heading.split()))
        for name in options.only or [*SHAPES, *OPTIONS]:
            DOORS["Polars"](*case(name, 1000, options.outputs))
            for rows in options.rows:
                table, config = case(name, rows, options.outputs)
                figures = (own for heading in headings for own in DOORS[heading](table, config))
                print(f"{name:19} {rows:>10,}", *(f"{own:8.3g}" for own in figures), flush=True)
