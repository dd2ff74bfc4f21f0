"""Splitters that follow time, and the check that a split does not leak."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from stream_te.columns.batches import NEVER, NO_TIME
from stream_te.columns.compiled import Array
from stream_te.config import Config
from stream_te.errors import ConfigError, InputError
from stream_te.formats.faults import Faults
from stream_te.modelling.frames import Frame, as_series, raise_faults
from stream_te.modelling.periods import local_days, read_times
from stream_te.modelling.settings import sort_into_tables
from stream_te.modelling.vocabulary import code_columns, linked_groups

Split = tuple[Array, Array]

TIME_OPTIONS = (
    *("time", "label_time", "maturity", "lag"),
    *("timezone", "time_format", "label_time_format"),
)


class LeakError(ConfigError):
    """A split would show a row what could not have been known about it."""


@dataclass(eq=False, repr=False)
class ForwardSplit(BaseCrossValidator):  # type: ignore[misc]
    """Test on `n_splits` successive runs of whole days, and train on what was known before each.

    Rows may be in any order. The earliest run of days is never tested. A row trains only if its
    label was known by then: at `label_time` or, where that is blank, `maturity` after `time`.
    As the `cv` of a `SafeTargetEncoder`, it needs no settings that the encoder has.

    >>> import polars as pl
    >>> loans = pl.DataFrame({"day": ["2024-01-02", "2024-01-01", "2024-01-02", "2024-01-03"]})
    >>> [test.tolist() for _, test in ForwardSplit(2, time="day", maturity="0s").split(loans)]
    [[0, 2], [3]]
    """

    n_splits: int = 5
    _: KW_ONLY
    time: str | None = None
    label_time: str | None = None
    maturity: str | None = None
    lag: str | None = None
    timezone: str | None = None
    time_format: str | None = None
    label_time_format: str | None = None

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        if self.time is None or (self.label_time is None and self.maturity is None):
            raise ConfigError(
                f"{type(self).__name__} needs `time`, and `label_time` or `maturity` to tell which "
                'labels were known by then. If outcomes are known at once, say maturity="0s"'
            )
        options = {name: getattr(self, name) for name in TIME_OPTIONS}
        config, frame = Config(sort_into_tables(options | {"features": ["x"]})), Frame(X)
        columns, faults = frame.select(filter(None, (self.time, self.label_time))), Faults()
        times = read_times(config, columns, faults, of_labels=False)
        known = read_times(config, columns, faults, of_labels=True)
        raise_faults("X", faults)
        maturity = config.labels.maturity
        known = np.where(known == NO_TIME, NEVER if maturity is None else times + maturity, known)
        for train, test in self.split_times(times, config, self._groups(frame, groups)):
            usable = train[known[train] < times[test].min() - config.labels.lag]
            if not len(usable):
                raise InputError(
                    f"a fold of {type(self).__name__} has no row to train on whose label was "
                    "known before its first day; lower n_splits"
                )
            yield usable, test

    def split_times(self, times: Array, config: Config, groups: Array | None) -> Iterator[Split]:
        """The folds by time alone. The caller leaves out labels that were not yet known."""
        if not isinstance(self.n_splits, Integral) or self.n_splits < 1:
            raise ConfigError(f"n_splits must be a whole number from 1, not {self.n_splits!r}")
        days = local_days(times, config.events.timezone).view(np.int64)
        days = days - days.min()
        runs = _runs_of_days(np.bincount(days), self.n_splits + 1)[days]
        for run in range(1, self.n_splits + 1):
            yield np.flatnonzero(runs < run), np.flatnonzero(runs == run)

    def _groups(self, frame: Frame, groups: Any) -> Array | None:
        return None


@dataclass(eq=False, repr=False, kw_only=True)
class EntityTimeSplit(ForwardSplit):
    """`ForwardSplit`, less the training rows of any entity that the fold tests.

    `entity` names one column or several. Without it, `groups` says who each row is.
    """

    entity: str | Sequence[str] | None = None

    __metadata_request__split = {"groups": True}

    def split_times(self, times: Array, config: Config, groups: Array | None) -> Iterator[Split]:
        if groups is None:
            raise ConfigError("EntityTimeSplit needs `entity` or `groups`")
        for train, test in super().split_times(times, config, groups):
            yield train[~_among(groups, train, test)], test

    def _groups(self, frame: Frame, groups: Any) -> Array | None:
        if self.entity is None:
            return None if groups is None else group_numbers(groups, frame.height)
        columns = code_columns(frame.select(frame.names_of(self.entity)))
        return linked_groups([codes for codes, _ in columns])


def group_numbers(groups: Any, height: int) -> Array:
    series = as_series(groups, "groups", "groups")
    if len(series) != height:
        raise InputError(f"X has {height:,} rows and groups has {len(series):,}")
    return linked_groups([code_columns(series.to_frame())[0][0]])


def _runs_of_days(rows_by_day: Array, count: int) -> Array:
    """The run of each day. Runs hold about as many rows as each other, and none is empty."""
    busy = np.flatnonzero(rows_by_day)
    if len(busy) < count:
        raise InputError(
            f"{count - 1} forward folds need {count} different days, and there are {len(busy)}"
        )
    ends = np.cumsum(rows_by_day[busy])
    starts = [0]
    for run in range(1, count):
        even = int(np.abs(ends - ends[-1] * run / count).argmin()) + 1
        starts.append(min(max(even, starts[-1] + 1), len(busy) - (count - run)))
    return busy[starts].searchsorted(np.arange(len(rows_by_day)), side="right") - 1


def _among(groups: Array, rows: Array, others: Array) -> Array:
    present = np.zeros(groups.max() + 1, bool)
    present[groups[others]] = True
    shared: Array = present[groups[rows]]
    return shared


def checked(
    splits: Iterable[Any], height: int, times: Array | None, groups: Sequence[Array]
) -> Iterator[Split]:
    """The same splits, unless one would leak through a time or a grouping, or test a row twice."""
    rows, tested, folds = np.arange(height), np.zeros(height, bool), 0
    for given in splits:
        train, test = (rows[np.asarray(part)] if len(part) else rows[:0] for part in given)
        if not len(test):
            continue
        _refuse_leak(train, test, rows, times, groups)
        if tested[test].any():
            raise ConfigError(
                "cv tests some rows more than once, so they would have two encodings. "
                "Use folds that do not overlap, such as KFold"
            )
        tested[test], folds = True, folds + 1
        yield train, test
    if not folds:
        raise ConfigError("cv gave no folds; a generator of splits can be used only once")
    if folds == height and times is None:
        warnings.warn(
            "with one row in each fold, a row's encoding differs from its neighbours' by its own "
            "label alone, which a tree can read back. Use a few large folds",
            stacklevel=2,
        )


def _refuse_leak(
    train: Array, test: Array, rows: Array, times: Array | None, groups: Sequence[Array]
) -> None:
    forward = "EntityTimeSplit()" if groups else "ForwardSplit()"
    if times is not None and len(train) and times[train].max() >= times[test].min():
        raise LeakError(
            "cv would leak through `time`: a fold trains on rows that are not earlier than those "
            f"it encodes. Leave cv out for point-in-time values, or use cv={forward}"
        )
    if any(_among(grouping, train, test).any() for grouping in groups):
        raise LeakError(
            "cv would leak through `entity` or `groups`: a fold trains on rows of an entity that "
            f"it encodes. Leave cv out, or use cv={'GroupKFold()' if times is None else forward}"
        )
    if _among(rows, train, test).any():
        raise LeakError("cv would leak: a fold trains on rows that it encodes. Use cv=KFold()")
