"""The benchmarks' input: two years of applications, each labelled 1 to 90 days later."""

import numpy as np
import polars as pl

DAY = 86_400_000_000
START = 1_640_995_200_000_000
WINDOW = 180 * DAY
SMOOTHING, MIN_SAMPLES = 10, 50
CARDINALITIES = (12, 40, 300, 2_000, 10_000, 50_000, 250_000, 1_250_000)
FEATURES = [f"f{index}" for index in range(len(CARDINALITIES))]
VALUES = ["global_te_180d", *(f"{name}_{kind}_180d" for name in FEATURES for kind in ("n", "te"))]


def settings(outputs=("te", "n"), features=FEATURES):
    encoding = {"features": list(features), "smoothing": SMOOTHING, "min_samples": MIN_SAMPLES}
    return {"encoding": encoding | ({"outputs": list(outputs)} if outputs else {})}


def instants(micros):
    return pl.Series(micros).cast(pl.Datetime("us", "UTC"))


def loans(rows, seed=0, days=730):
    """Applications in time order with their labels beside them. Frequencies are log-uniform."""
    rng = np.random.default_rng(seed)
    times = np.sort(START + rng.integers(0, days * DAY, rows))
    codes = {
        name: (size ** rng.random(rows)).astype(np.int64)
        for name, size in zip(FEATURES, CARDINALITIES, strict=True)
    }
    return pl.DataFrame(codes).select(
        application_id=pl.format("a{}", pl.int_range(rows)),
        applied_at=instants(times),
        **{name: pl.format("v{}", name) for name in FEATURES},
        is_bad=pl.Series(rng.random(rows) < 0.04 + 0.005 * codes["f0"]).cast(pl.Int8),
        matured_at=instants(times + rng.integers(DAY, 90 * DAY, rows)),
    )


def split(table):
    """Applications and labels as two tables, each in the order of its own time."""
    labels = table.select("application_id", "is_bad", "matured_at").sort("matured_at")
    return table.drop("is_bad", "matured_at"), labels
