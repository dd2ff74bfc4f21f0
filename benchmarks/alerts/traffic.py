"""Simulated and real applications, and rings to put among them. Times are in microseconds."""

import numpy as np
import polars as pl

from benchmarks.risk import sets
from benchmarks.workload import DAY, START, instants

HOUR = DAY // 24
SIZES = {"job": 40, "channel": 30, "city": 400, "employer": 5_000}
WEEK = np.array([0.6, 0.5, 1.2, 1.15, 1.1, 1.1, 1.0])
NO_ALERTS_BEFORE = 3 * DAY


def simulated(seed, days=60, per_day=2_000, unevenness=0.2):
    """Daily and weekly rhythm, campaigns of three times the volume, and honest repeat applicants.

    Each category's share wanders from day to day with `unevenness` as its coefficient of
    variation, and has a peak hour of its own.
    """
    rng = np.random.default_rng(seed)
    hours = np.arange(24 * days)
    volume = np.resize(WEEK, days) * np.where(rng.random(days) < 0.05, 3, 1)
    rhythm = volume.repeat(24) * (1 + 0.85 * np.sin((hours % 24 - 8) / 24 * 2 * np.pi))
    counts = rng.poisson(rhythm / rhythm.mean() * per_day / 24)
    times = np.sort(START + hours.repeat(counts) * HOUR + rng.integers(0, HOUR, counts.sum()))
    columns = {}
    for name, size in SIZES.items():
        shares, peak, parts = 1 / np.arange(1, size + 1) ** 1.2, rng.random(size) * 24, []
        by_hour = 1 + 0.3 * np.cos((np.arange(24)[:, None] - peak) / 24 * 2 * np.pi)
        for day in counts.reshape(days, 24):
            weights = (by_hour * shares * rng.gamma(unevenness**-2, 1, size)).cumsum(axis=1)
            parts += [
                w.searchsorted(rng.random(n) * w[-1]) for w, n in zip(weights, day, strict=True)
            ]
        columns[name] = np.concatenate(parts)
    # One in twelve comes from the phone of a little earlier, and changes a third of the answers.
    phones = np.arange(len(times))
    for again in np.flatnonzero(rng.random(len(times)) < 1 / 12):
        earlier = times.searchsorted(times[again] - int(rng.lognormal(0, 2) * HOUR)) - 1
        if earlier < 0:
            continue
        phones[again] = phones[earlier]
        for codes in columns.values():
            codes[again] = codes[again if rng.random() < 1 / 3 else earlier]
    frame = pl.DataFrame({**columns, "phone": phones}).select(pl.all().cast(pl.String))
    return frame.with_columns(applied_at=instants(times))


def _real(table, *names, phone):
    """With the labels beside, as `is_bad` and `matured_at`."""
    times = {
        name: instants(table[name].to_numpy() * 10**6) for name in ("applied_at", "matured_at")
    }
    return pl.from_pandas(table).select(*names, "is_bad", phone=phone, **times)


def flights():
    """An aircraft stands for a phone."""
    return _real(sets.flights(), "dest", "carrier", "origin", "flight", phone="tailnum")


def hotel(folder):
    """Bookings by date alone. They name no guest, so only rings have a phone."""
    names = ("country", "agent", "market_segment", "company")
    return _real(sets.hotel(folder), *names, phone=pl.lit(None, pl.String))


def features(table):
    return [name for name in table.columns if name not in (*sets.EVENT_COLUMNS, "phone", "ring")]


def with_rings(table, seed, kind, *, count, length=HOUR, size=40):
    """The table in time order, with `count` rings on its first feature, numbered in `ring`.

    A ring copies its other features from applications of its time. By `kind`, it tries values from
    one phone (`probing`), or has fresh phones and one category that is `quiet` (0.05% to 0.5% of
    traffic), `middling` (0.5% to 2%) or `unseen`, or a new category each (`scattered`).
    """
    rng, feature = np.random.default_rng(seed), features(table)[0]
    table = table.sort("applied_at", maintain_order=True)
    times = table["applied_at"].cast(pl.Int64).to_numpy()
    shares = table[feature].drop_nulls().value_counts(normalize=True).sort(feature)
    low, high = (0.005, 0.02) if kind == "middling" else (0.0005, 0.005)
    targets = shares.filter(pl.col("proportion").is_between(low, high))[feature].to_numpy()
    earliest = max(times[0] + NO_ALERTS_BEFORE, times[len(times) // 50])
    gap = (times[-1] - earliest) // count
    rings = []
    for ring in range(count):
        # Rings start where traffic is, so more by day than by night.
        slot = times.searchsorted([earliest + ring * gap, earliest + (ring + 0.5) * gap])
        first = rng.integers(slot[0], max(slot[1], slot[0] + 1))
        own = np.sort(times[first] + rng.integers(0, HOUR) + rng.integers(0, length, size))
        phones = [f"ring{ring}-{0 if kind == 'probing' else i}" for i in range(size)]
        if kind == "probing":
            values = rng.choice(shares[feature].to_numpy(), size)
        elif kind in ("quiet", "middling"):
            values = [rng.choice(targets)] * size
        else:
            values = [f"new{ring}-{0 if kind == 'unseen' else i}" for i in range(size)]
        models = np.clip(first + rng.integers(-2_000, 2_000, size), 0, len(times) - 1)
        rings.append(
            table[models].with_columns(
                pl.Series(feature, list(values), pl.String),
                phone=pl.Series(phones),
                applied_at=instants(own),
                ring=ring,
            )
        )
    return pl.concat([table, *rings], how="diagonal").sort("applied_at", maintain_order=True)
