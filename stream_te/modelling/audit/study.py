"""What the checks share: the outcomes, the split into earlier and later, and what was served."""

from collections.abc import Container
from functools import cached_property
from typing import Any

import numpy as np

from stream_te.columns.compiled import Array
from stream_te.config.features import Feature
from stream_te.config.spans import Window
from stream_te.errors import InputError
from stream_te.modelling.history import History
from stream_te.modelling.periods import local_months
from stream_te.modelling.vocabulary import MISSING

PASS, WARN, FAIL, SKIP = "pass", "warn", "fail", "not checked"
LISTED = 20
"""The most categories that a finding names. Its counts cover them all."""

Finding = dict[str, Any]

_EARLIER_SHARE = 0.7


def finding(status: str, summary: str, **figures: Any) -> Finding:
    return {"status": status, "summary": summary, **figures}


def worst(statuses: Container[str]) -> str:
    return next((status for status in (FAIL, WARN, PASS) if status in statuses), SKIP)


class Study:
    """`outcomes` holds the settled rows' labels, and `later` is the last 30% of them by time."""

    def __init__(self, history: History) -> None:
        self.history, self.config = history, history.config
        self.evidence = history.evidence()
        self.settled = history.settled(self.evidence)
        self.outcomes = self.evidence.only(self.settled)
        if not 0 < self.outcomes.s.sum() < self.outcomes.n.sum():
            raise InputError(
                f"an audit needs bad and good outcomes, and the data has {self.outcomes.s.sum():,} "
                f"bad among {len(self.settled):,} settled. If only bad loans get a label, set "
                'labels.maturity and labels.unlabelled = "good"'
            )
        self.split = int(history.times[self.settled[int(_EARLIER_SHARE * len(self.settled))]])
        self.is_later = history.times >= self.split
        self.later = self.settled[self.is_later[self.settled]]
        self.by_time = np.argsort(history.times, kind="stable")
        months = local_months(history.times, self.config.events.timezone)
        # Only months that have applications, so that one stray date makes no empty centuries.
        present = np.flatnonzero(np.bincount(months - months.min())) + months.min()
        self.months: Array = present.searchsorted(months)
        self.month_names = [str(month) for month in present.astype("M8[M]")]

    def monthly_mean(self, values: Array, counted: Array) -> Array:
        rows = np.flatnonzero(counted)
        return means(self.months[rows], values[rows], len(self.month_names))


class Served:
    """One feature's `te` in one window, as each application got it.

    `own` marks the values that come from the category's evidence and are no fallback.
    """

    def __init__(self, study: Study, feature: Feature, window: Window) -> None:
        history = study.history
        self.study, self.feature, self.window = study, feature, window
        self.name = f"{feature.name}_te_{window.name}"
        self.codes = history.codes[feature.column]
        self.names = history.vocabulary.names(feature.column)
        self.size = len(self.names)
        self.te = history.served[self.name].to_numpy(writable=True)
        self.n = history.served[f"{feature.name}_n_{window.name}"].to_numpy()
        self.global_te = history.served[f"global_te_{window.name}"].to_numpy()
        self.missing = self.codes == MISSING
        if feature.missing == "-1":
            self.te[self.missing] = np.nan
        self.own = (self.n >= max(feature.min_samples, 1)) & ~np.isnan(self.te)

    @cached_property
    def volumes(self) -> Array:
        return np.bincount(self.codes, minlength=self.size)

    def category(self, code: int) -> str | None:
        return self.names[code] or None

    def last_rows(self, among: Array) -> Array:
        """Each category's newest row of those marked, or -1."""
        rows = self.study.by_time[among[self.study.by_time]]
        places = np.full(self.size, -1)
        np.maximum.at(places, self.codes[rows], np.arange(len(rows)))
        last: Array = np.append(rows, -1)[places]
        return last


def means(groups: Array, values: Array, size: int) -> Array:
    """NaN for an empty group."""
    with np.errstate(invalid="ignore"):
        result: Array = np.bincount(groups, values, size) / np.bincount(groups, minlength=size)
    return result
