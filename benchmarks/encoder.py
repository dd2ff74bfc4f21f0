"""`Encoder` beside river's `TimeRolling` per category: python -m benchmarks.encoder"""

import argparse
import gc
import time
from collections import defaultdict
from datetime import timedelta
from functools import partial

import numpy as np
import polars as pl
from river import utils

import stream_te
from benchmarks import workload
from benchmarks.kafka_peers import FEATURES, answer
from benchmarks.measure import require_equal

ROUNDS = 5


class Tally:
    """A count and a sum. river's own `Mean` drifts in the last bits as it undoes."""

    def __init__(self):
        self.n = self.s = 0

    def update(self, value):
        if value is not None:
            self.n, self.s = self.n + 1, self.s + value

    def revert(self, value):
        if value is not None:
            self.n, self.s = self.n - 1, self.s - value


class River:
    def __init__(self):
        period = timedelta(microseconds=workload.WINDOW + 1)
        self.windows = defaultdict(lambda: utils.TimeRolling(Tally, period=period))
        self.loans = {}

    def encode(self, application):
        now, tallies = application["applied_at"], []
        keys = [None, *((name, application[name]) for name in FEATURES)]
        self.loans[application["application_id"]] = keys
        for window in map(self.windows.get, keys):
            tally = window.obj if window else None
            if tally and tally.n:
                window.update(None, t=now)  # it lets old labels go only when it is updated
            tallies.append((tally.n, tally.s) if tally else (0, 0))
        return answer(application["application_id"], now, tallies[0], tallies[1:])

    def learn(self, label):
        for key in self.loans.pop(label["application_id"]):
            self.windows[key].update(label["is_bad"], t=label["matured_at"])


def one_by_one(encoder, events):
    seconds, answers = [0.0, 0.0], []
    for is_label, event in events:
        start = time.perf_counter()
        reply = encoder.learn(event) if is_label else encoder.encode(event)
        seconds[is_label] += time.perf_counter() - start
        answers += [reply] if reply else []
    return [1e6 * total / len(answers) for total in seconds], pl.DataFrame(
        answers, infer_schema_length=None
    )


def in_batches(tables, size, convert):
    applications, labels = tables
    ends = labels["matured_at"].search_sorted(applications["applied_at"][::size]).to_list()
    batches = [
        (convert(labels[before:end]), convert(part))
        for before, end, part in zip([0, *ends], ends, applications.iter_slices(size), strict=False)
    ]
    encoder, start = stream_te.Encoder(workload.settings()), time.perf_counter()
    for known, part in batches:
        encoder.learn(known)
        encoder.encode(part)
    return 1e6 * (time.perf_counter() - start) / applications.height


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000)
    tables = workload.split(workload.loans(parser.parse_args().rows))
    naive = pl.selectors.datetime().dt.replace_time_zone(None)  # river takes no zones
    applications, labels = (table.with_columns(naive).to_dicts() for table in tables)
    events = sorted(
        [(False, a) for a in applications] + [(True, x) for x in labels],
        key=lambda e: e[1]["matured_at" if e[0] else "applied_at"],
    )
    gc.disable()  # it would cost river most
    one_by_one(stream_te.Encoder(workload.settings(None)), events[:2000])
    print("Microseconds for one application, and for one label; medians of runs in turn")
    makers = {
        "te and n": partial(stream_te.Encoder, workload.settings()),
        "default outputs": partial(stream_te.Encoder, workload.settings(None)),
        "river": River,
    }
    times, answers = defaultdict(list), {}
    for name in [*makers] * ROUNDS:
        own, answers[name] = one_by_one(makers[name](), events)
        times[name].append(own)
    require_equal("river", answers["river"], answers["te and n"])
    for name, own in times.items():
        application, label = np.median(own, axis=0)
        print(f"{name:18} {application:7.1f} {label:7.1f}")
    for size in (10, 100, 1000, 10_000):
        mappings, frames = (
            in_batches(tables, size, f) for f in (pl.DataFrame.to_dicts, pl.DataFrame)
        )
        print(
            f"both, in batches of {size:>6,}: {mappings:5.1f} as mappings, {frames:5.1f} as Polars"
        )
