"""`stream_te.backfill`."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from stream_te.batch.backfill import Backfill
from stream_te.batch.inputs import Inputs
from stream_te.config import Config, ConfigSource
from stream_te.errors import Reject
from stream_te.formats.readers import is_pandas, like


def backfill(
    applications: Any,
    labels: Any = None,
    config: ConfigSource = "te.toml",
    *,
    keep: Sequence[str] = (),
    on_reject: Callable[[Reject], None] | None = None,
    encoding: str | None = None,
    alerts: bool = False,
) -> Any:
    """Give each application the values that the live job would have served it.

    No row sees a label that was not yet known at its time, its own least of all. So there is
    nothing to fit and no fold to hold out: train on the result as it is.

    `applications` and `labels` are pandas, Polars or Arrow tables, or paths. Without `labels`,
    they are columns of `applications`. The result has one row per input row, in input order, and
    is of the same kind (Polars for a path); pandas keeps its index. `keep` names input columns to
    carry along. A bad record raises `BadRecordError`, unless `on_reject` takes it.

    With `alerts=True` the result is a pair: that table, and one with a row for each episode that
    the detectors found.

    >>> loans = pl.DataFrame({
    ...     "applied_at": ["2024-01-01", "2024-01-02", "2024-03-01"],
    ...     "job": ["driver", "driver", "Driver "],
    ...     "is_bad": [1, 0, None],
    ...     "matured_at": ["2024-02-01", "2024-03-01", None],
    ... })
    >>> settings = {"encoding": {"features": ["job"], "min_samples": 1}}
    >>> backfill(loans, config=settings)["job_n_180d"].to_list()
    [0, 0, 1]
    """
    config = Config.load(config).reporting_alerts() if alerts else Config.load(config)
    keep = [keep] if isinstance(keep, str) else list(keep)
    # pandas has types that Polars lacks, so its columns are carried along as they are.
    carried = [
        name
        for name in keep
        if is_pandas(applications) and name in applications and name not in config.output_names
    ]
    keep = [name for name in keep if name not in carried]
    inputs = Inputs(config, applications, labels, keep=keep, encoding=encoding)
    job = Backfill(config, inputs, keep=keep, on_reject=on_reject)
    result = like(applications, pl.concat(job.frames()))
    if job.summary.orphan_labels and on_reject is None:
        message = f"{job.summary.orphan_labels:,} labels have no application, and were left out"
        warnings.warn(message, stacklevel=2)
    if is_pandas(applications):
        positions = np.flatnonzero(job.written())
        whole = len(positions) == len(applications)
        result.index = applications.index if whole else applications.index[positions]
        for name in carried:
            if name not in result:
                result[name] = applications[name].array.take(positions)
    return (result, like(applications, job.episodes())) if alerts else result
