"""From a `cv` to what each fold may count."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from stream_te.columns.compiled import Array
from stream_te.config import Config
from stream_te.config.features import Field
from stream_te.errors import ConfigError, InputError
from stream_te.modelling.history import History
from stream_te.modelling.splitters import Split
from stream_te.modelling.tally import Fold
from stream_te.modelling.targets import Evidence
from stream_te.modelling.vocabulary import Codes, linked_groups


def entity_groups(config: Config, codes: Codes) -> Array | None:
    entities = [codes[Field(name)] for name in config.events.entity_fields]
    return linked_groups(entities) if entities else None


def default_splitter(count: int, evidence: Evidence, groups: Array | None, seed: Any) -> Any:
    """Shuffled folds: by entity if there are any, or else with the same share of bads in each."""
    if count < 2:
        raise ConfigError(f"cv must be 2 folds or more, not {count}")
    if count > len(evidence.n):
        raise InputError(f"{count} folds need {count} rows, and there are {len(evidence.n)}")
    if groups is not None:
        if count > (apart := np.count_nonzero(np.bincount(groups))):
            raise InputError(
                f"{count} folds need {count} entities, and there are {apart}. Rows that share "
                "any entity field are one entity; lower cv, or name fewer fields"
            )
        return GroupKFold(count, shuffle=True, random_state=seed)
    bads, labels = evidence.s.sum(), evidence.n.sum()
    binary = evidence.s.min() == 0 and evidence.s.max() == 1
    kind = StratifiedKFold if binary and count <= bads <= labels - count else KFold
    return kind(count, shuffle=True, random_state=seed)


def splits_of(
    cv: Any, X: Any, evidence: Evidence, groups: Array | None, seed: Any
) -> Iterable[Any]:
    if isinstance(cv, Integral):
        cv = default_splitter(int(cv), evidence, groups, seed)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ConfigError(
            f"cv must be a number of folds, a splitter or a list of splits, not {cv!r}"
        )
    if not hasattr(cv, "split"):
        return cv  # type: ignore[no-any-return]
    # These warn that they ignore groups. The check for leaks says more.
    blind = type(cv).__module__.startswith("sklearn") and "Group" not in type(cv).__name__
    return cv.split(X, evidence.s, None if blind else groups)  # type: ignore[no-any-return]


def plain_folds(splits: Iterable[Split], evidence: Evidence) -> Iterator[Fold]:
    return ((evidence.only(train), test) for train, test in splits)


def timed_folds(
    splits: Iterable[Split], history: History, rows: Array | None = None
) -> Iterator[Fold]:
    """A fold counts labels as they stood before its first row. `rows` are those that were split."""
    rows = np.arange(len(history.times)) if rows is None else rows
    for train, test in splits:
        cutoff = int(history.times[rows[test]].min()) - history.config.labels.lag
        yield history.evidence(cutoff).only(rows[train]), rows[test]
