"""Memory, the pause of a step, and restarts, on a real broker: python -m benchmarks.state held|flat"""

import argparse
import json
import tempfile
import time
from functools import partial

import numpy as np
import polars as pl

from benchmarks import workload
from benchmarks.kafka import in_time_order, new_rig, send
from benchmarks.kafka_peers import consumer_of
from benchmarks.measure import process, timed
from stream_te.formats.writers import with_iso_times
from tests.files import COMMAND, merged
from tests.kafka import Broker
from tests.live.rig import until


def memory(pid, rest=6):
    """Resident bytes, after time enough to give back what is free."""
    time.sleep(rest)
    with open(f"/proc/{pid}/status") as status:  # noqa: PTH123
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmRSS"))


def children(pid):
    with open(f"/proc/{pid}/task/{pid}/children") as listing:  # noqa: PTH123
        return list(map(int, listing.read().split()))


def round_trips(rig, applications):
    """Milliseconds for each application, sent alone: one journal write and one transaction each."""
    consumer, found = consumer_of(rig.brokers, rig.topics["encodings"]), []
    for application in applications:
        start, key = time.perf_counter(), application["application_id"].encode()
        rig.producer.produce(rig.topics["applications"], json.dumps(application))
        rig.producer.flush()
        while not any(message.key() == key for message in consumer.consume(1, 1)):
            pass
        found.append(1000 * (time.perf_counter() - start))
    consumer.close()
    return np.array(found)


def held(broker, options):
    for rows in options.rows:
        table = workload.loans(rows + 600)
        history, live = table[:rows], with_iso_times(workload.split(table[rows:])[0]).to_dicts()
        for name, settings in (
            ("default outputs", workload.settings(None)),
            ("te and n", merged(workload.settings(), alerts={"enabled": False})),
        ):
            with new_rig(broker, settings) as rig:
                file = rig.folder / "history.parquet"
                history.write_parquet(file)
                job = rig.start().ready()
                empty = memory(job.process.pid)
                job.stop()
                rig.send("applications", live[:1])
                rig.run("--history", file)
                backfill, _ = timed(
                    partial(
                        process,
                        *COMMAND,
                        "backfill",
                        file,
                        "--config",
                        rig.config,
                        "--out",
                        rig.folder / "out.parquet",
                    )
                )
                restart, job = timed(lambda: rig.start().ready())
                pauses = round_trips(rig, live[1:300])[20:]
                each = (memory(job.process.pid) - empty) / rows
                job.stop()
                job = rig.start("--processes", "2").ready()
                round_trips(rig, live[300:320])
                workers = [
                    memory(pid, 3) / 1e6 for pid in (job.process.pid, *children(job.process.pid))
                ]
                job.stop()
                print(
                    f"{rows:>10,} held, {name}: {each:.0f} bytes each over {empty / 1e6:.0f} MB; "
                    f"one application p50 {np.median(pauses):.0f} ms, "
                    f"p99 {np.percentile(pauses, 99):.0f} ms; "
                    f"restart {restart:.1f} s, {restart / backfill:.2f}x a backfill; "
                    f"two workers {workers[0]:.0f} and {workers[1]:.0f} MB",
                    flush=True,
                )


def flat(broker, _):
    """Ever-new devices for sixteen windows of 30 days, on default outputs."""
    windows, per_window = 16, 100_000
    table = workload.loans(windows * per_window, days=30 * windows).with_columns(
        f7=pl.col("application_id"),
        matured_at=pl.col("applied_at") + (pl.col("matured_at") - pl.col("applied_at")) / 9,
    )
    settings = merged(
        workload.settings(None), events={"forget_after": "15d"}, encoding={"windows": ["30d"]}
    )
    with new_rig(broker, settings, 1) as rig:
        job = rig.start().ready()
        for number, part in enumerate(table.iter_slices(per_window), 1):
            send(rig, in_time_order(part))
            until(lambda: job.metrics()["answers_total"] == number * per_window)  # noqa: B023
            rows = job.metrics()["state_applications"]
            print(
                f"window {number:2}: {memory(job.process.pid, 0) / 1e6:4.0f} MB, {rows:9,.0f} applications",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["held", "flat"])
    parser.add_argument("--rows", type=int, nargs="*", default=[1_000_000, 10_000_000])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Broker(scratch) as kafka:
        (held if arguments.what == "held" else flat)(kafka, arguments)
