"""A few loans, written out."""

import pandas as pd
import polars as pl

from stream_te import backfill
from tests.files import merged

PLAIN = {
    "encoding": {"features": ["job"], "min_samples": 1, "smoothing": 0, "outputs": ["te", "n"]}
}
COLUMNS = ["application_id", "applied_at", "job", "is_bad", "matured_at"]


def loans(*rows):
    return pd.DataFrame(
        [[*row, *[None] * (5 - len(row))] for row in rows], columns=COLUMNS, dtype=object
    )


def seen(table, window="180d", **tables):
    """(n, te) of each row."""
    settings = merged(merged(PLAIN, encoding={"windows": [window]}), **tables)
    result = pl.from_pandas(backfill(table, config=settings))
    return result.select(f"job_n_{window}", f"job_te_{window}").rows()


def one(name, time, job="x", **more):
    return {"application_id": name, "applied_at": time, "job": job, **more}


def outcome(name, time, value=1):
    return {"application_id": name, "is_bad": value, "matured_at": time}
