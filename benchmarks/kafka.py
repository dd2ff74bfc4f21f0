"""Kafka to Kafka on a real broker: python -m benchmarks.kafka throughput|latency"""

import argparse
import io
import os
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from confluent_kafka import Producer

from benchmarks import workload
from benchmarks.kafka_peers import consumer_of
from benchmarks.measure import process, report, require_equal, timed
from stream_te.formats.writers import json_lines
from tests.files import COMMAND, merged
from tests.kafka import Broker
from tests.live.rig import Rig

PARTITIONS = 4
SLOW_PEERS = ("bytewax", "quix")
"""These take minutes, so they run once."""
QUIET = {"alerts": {"enabled": False}}


def new_rig(broker, settings, partitions=PARTITIONS):
    return closing(
        Rig(broker.address, Path(tempfile.mkdtemp(dir=broker.folder)), settings, partitions)
    )


def in_time_order(table):
    """(topic's role, id, message) of every event."""
    parts = [
        pl.DataFrame(
            {"role": role, "id": part[:, 0], "value": json_lines(part), "time": part[column]}
        )
        for role, part, column in zip(
            ("applications", "labels"),
            workload.split(table),
            ("applied_at", "matured_at"),
            strict=True,
        )
    ]
    return pl.concat(parts).sort("time", maintain_order=True).drop("time")


def send(rig, events):
    for part in events.iter_slices(500_000):
        for role, key, value in part.iter_rows():
            rig.producer.produce(rig.topics[role], value, key)
        rig.producer.flush()


def answers(rig):
    lines = b"\n".join(message.value() for message in rig.messages("encodings"))
    schema = {"application_id": pl.String} | dict.fromkeys(workload.VALUES, pl.Float64)
    return pl.read_ndjson(io.BytesIO(lines), schema=schema).sort("application_id")


def run_ours(broker, events, settings, processes):
    with new_rig(broker, settings) as rig:
        send(rig, events)
        command = [*COMMAND, "run", "--config", rig.config, "--until-end", "--processes", processes]
        return timed(partial(process, *command))[0], answers(rig)


def run_peer(broker, events, python, peer):
    with new_rig(broker, workload.settings(), 1) as rig:
        send(rig, events.with_columns(role=pl.lit("applications"), id=pl.lit("all")))
        rig.partitions = PARTITIONS
        rig.create("encodings")
        topics = rig.topics["applications"], rig.topics["encodings"]
        command = [python, "-m", "benchmarks.kafka_peers", peer, broker.address, *topics]
        return timed(partial(process, *command, len(events)))[0], answers(rig)


def throughput(broker, options):
    events, plain = (
        in_time_order(workload.loans(options.rows)),
        merged(workload.settings(), **QUIET),
    )
    variants = {
        "stream-te, te and n": (plain, 1),
        "stream-te, with risk": (merged(workload.settings(["te", "n", "risk"]), **QUIET), 1),
        "stream-te, defaults (detectors on)": (workload.settings(None), 1),
        "stream-te, te and n, 2 processes": (plain, 2),
    }
    runs = {
        name: partial(run_ours, broker, events, *variant)
        for name, variant in list(variants.items())[: options.variants]
    }
    for peer in options.peers:
        python = options.quix_python if peer == "quix" else sys.executable
        runs[peer] = partial(run_peer, broker, events, python, peer)
    _, expected = run_ours(broker, events, plain, 1)  # which also warms the broker up
    found = {name: [] for name in runs}
    for turn in range(options.rounds):
        for name, run in runs.items():
            if name not in SLOW_PEERS or turn == options.rounds // 2:
                seconds, result = run()
                require_equal(name, result, expected)
                found[name].append(seconds)
    print(f"{len(events):,} events, whole process, medians (the last column is time over ours)")
    ours = np.median(found["stream-te, te and n"])
    for name, seconds in found.items():
        report(name, np.median(seconds), ours, len(events), "events")


def delays(rig, events, rate):
    """Milliseconds from producing each application to reading its committed answer."""
    consumer = consumer_of(rig.brokers, rig.topics["encodings"], **{"socket.nagle.disable": True})
    # With the default linger. A request for each event would swamp the broker, and time its queue.
    producer = Producer(rig.client | {"socket.nagle.disable": True})
    for role in ("applications", "labels"):
        producer.list_topics(rig.topics[role], 10)
    sent, found, done, start = {}, [], 0, time.perf_counter()
    while done < len(events) or sent:
        now = time.perf_counter()
        due = int((now - start) * rate)
        for role, key, value in events[done:due]:
            producer.produce(rig.topics[role], value, key)
            if role == "applications":
                sent[key.encode()] = now
        done = max(done, due)
        messages = consumer.consume(10_000, 0.001)
        now = time.perf_counter()
        found += [now - sent.pop(message.key()) for message in messages]
    consumer.close()
    return 1000 * np.array(found[len(found) // 5 :])


def latency(broker, options):
    rate = 10_000
    events = in_time_order(workload.loans(rate * options.seconds // 2)).rows()
    print(f"{rate:,} events/s for {options.seconds} s, less the first fifth; milliseconds")
    for name in [
        "relay",
        *["relay", "stream-te, te and n", "stream-te, defaults"] * options.rounds,
    ]:
        settings = (
            workload.settings(None) if "defaults" in name else merged(workload.settings(), **QUIET)
        )
        # Two years pass in seconds here, so a millisecond of disorder is days of event time.
        with new_rig(broker, merged(settings, events={"max_lateness": "730d"})) as rig:
            rig.create("encodings")
            topics = (rig.topics["applications"], rig.topics["encodings"])
            relay = [
                sys.executable,
                "-m",
                "benchmarks.kafka_peers",
                "relay",
                broker.address,
                *topics,
                "0",
            ]
            rig.start(
                command=relay if name == "relay" else None,
                env=os.environ | {"PYTHONPATH": str(Path.cwd())},
            ).ready()
            p50, p99 = np.percentile(delays(rig, events, rate), [50, 99])
            print(f"{name:22} p50 {p50:6.1f}   p99 {p99:6.1f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["throughput", "latency"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--variants", type=int, default=4, help="how many of our own to run")
    parser.add_argument(
        "--peers", nargs="*", choices=["loop", "bytewax", "quix"], default=["loop", "bytewax"]
    )
    parser.add_argument(
        "--quix-python", default=sys.executable, help="one that has quixstreams and msgspec"
    )
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Broker(scratch) as kafka:
        (throughput if arguments.what == "throughput" else latency)(kafka, arguments)
