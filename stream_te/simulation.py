"""Simulated loan traffic with delayed labels, one channel that turns bad, and one fraud ring."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from stream_te.config.spans import DAY, SECOND
from stream_te.formats.times import time_series

TURNING_CHANNEL = "broker"
RING_PHONE = "555-0100"
_CHANNELS = {"web": 0.45, "app": 0.3, "branch": 0.1, TURNING_CHANNEL: 0.15}
_JOB_RATES = {
    "nurse": 0.02,
    "teacher": 0.03,
    "engineer": 0.03,
    "clerk": 0.05,
    "cook": 0.06,
    "driver": 0.07,
    "builder": 0.07,
    "freelancer": 0.09,
}
_TURNED_RATE = 0.25
_RING_SIZE = 40


@dataclass(frozen=True)
class Traffic:
    """Applications in time order, and the labels that are known by `end`."""

    applications: pl.DataFrame
    labels: pl.DataFrame
    start: int
    end: int

    def periods(self, length: int) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """The applications and the labels of each period."""
        for start in range(self.start, self.end, length):
            inside = (start, start + length, "left")
            yield (
                self.applications.filter(pl.col("applied_at").to_physical().is_between(*inside)),  # type: ignore[arg-type]
                self.labels.filter(pl.col("matured_at").to_physical().is_between(*inside)),  # type: ignore[arg-type]
            )


def simulate(days: int, per_day: int, end: int, seed: int = 0) -> Traffic:
    """The channel turns after two fifths of the days, and the ring comes after four fifths."""
    rng, start, count = np.random.default_rng(seed), end - days * DAY, days * per_day
    ring_times = start + days * DAY * 4 // 5 + rng.integers(0, 3600 * SECOND, _RING_SIZE)
    times = np.append(rng.integers(start, end, count), ring_times) // SECOND * SECOND
    in_ring = np.arange(len(times)) >= count
    jobs = rng.integers(0, len(_JOB_RATES), len(times))
    channels = rng.choice(list(_CHANNELS), len(times), p=list(_CHANNELS.values()))
    turned = (channels == TURNING_CHANNEL) & (times > start + days * DAY * 2 // 5)
    rates = np.where(
        in_ring, 0.9, np.where(turned, _TURNED_RATE, np.array(list(_JOB_RATES.values()))[jobs])
    )
    phones = np.where(in_ring, RING_PHONE, rng.integers(10**9, 10**10, len(times)).astype(str))
    loans = pl.DataFrame(
        {
            "applied_at": time_series("", np.maximum(times, start)),
            "job": np.array(list(_JOB_RATES))[jobs],
            "channel": channels,
            "phone": phones,
            "is_bad": (rng.random(len(times)) < rates).astype(np.int8),
            "matured_at": time_series(
                "", times + rng.integers(7 * 86_400, 45 * 86_400, len(times)) * SECOND
            ),
        }
    ).sort("applied_at")
    loans = loans.select(
        pl.format(f"{end // SECOND:x}-{{}}", pl.int_range(pl.len())).alias("application_id"),
        pl.all(),
    )
    labels = loans.select("application_id", "is_bad", "matured_at").sort("matured_at")
    known = labels.filter(pl.col("matured_at").to_physical() < end)
    return Traffic(loans.drop("is_bad", "matured_at"), known, start, end)
