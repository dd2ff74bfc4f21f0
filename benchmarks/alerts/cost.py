"""What the detectors cost in CPU time and memory: `python -m benchmarks.alerts.cost`."""

import argparse
import time

import numpy as np
import polars as pl

from benchmarks import workload
from stream_te import Config, Encoder, backfill
from stream_te.formats.writers import with_iso_times

CASES = {
    "te, n": (("te", "n"), False),
    "te, n, flags": (("te", "n", "flags"), False),
    "te, n, risk": (("te", "n", "risk"), False),
    "te, n, risk, flags": (None, False),
    "all, with alerts": (None, True),
}


def least_cpu_seconds(jobs, repeats):
    """The jobs take turns, so that a busy moment does not fall on one alone."""
    seconds = {name: [] for name in jobs}
    for _ in range(repeats):
        for name, job in jobs.items():
            start = time.process_time()
            job()
            seconds[name].append(time.process_time() - start)
    return {name: min(runs) for name, runs in seconds.items()}


def stream(config, applications, labels, batch):
    """Feed an encoder in batches, and serialise its answers as a live job would."""
    encoder, learnt = Encoder(config, alerts=config.reports_alerts), 0
    for part in applications.iter_slices(batch):
        known = labels["matured_at"].search_sorted(part["applied_at"][-1])
        encoder.learn(labels[learnt:known])
        with_iso_times(encoder.encode(part)).write_ndjson()
        learnt = known
    return encoder


def array_bytes(root):
    """The size of all arrays that a detector holds, spare room included."""
    seen, waiting, total = set(), [root], 0
    while waiting:
        item = waiting.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, np.ndarray):
            # Room that was never written takes no memory.
            total += np.trim_zeros(np.ascontiguousarray(item).reshape(-1).view(np.uint8), "b").size
        elif isinstance(item, dict):
            waiting += [*item, *item.values()]
        elif type(item).__module__.startswith("stream_te.alerts"):
            waiting += vars(item).values()
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--batch", type=int, default=5_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    applications, labels = workload.split(workload.loans(options.rows))
    configs = {}
    for name, (outputs, alerts) in CASES.items():
        config = Config(workload.settings(outputs))
        configs[name] = config.reporting_alerts() if alerts else config
    jobs = {
        ("backfill", name): lambda c=config: backfill(
            applications, labels, c, alerts=c.reports_alerts
        )
        for name, config in configs.items()
    } | {
        ("encoder", name): lambda c=configs[name]: stream(c, applications, labels, options.batch)
        for name in ("te, n, risk", "all, with alerts")
    }
    seconds = least_cpu_seconds(jobs, options.repeats)
    rows = [(*case, round(1e9 * cpu / options.rows)) for case, cpu in seconds.items()]
    print(pl.DataFrame(rows, ["door", "outputs", "ns per application"], orient="row"))
    shard = stream(configs["all, with alerts"], applications, labels, options.batch)._job.shard
    for name, watch in (("flags", shard.rings), ("early warning", shard._loans)):
        print(f"{name}: {array_bytes(watch) / options.rows:.1f} bytes per application")


if __name__ == "__main__":
    main()
