"""How much each way of encoding flatters a model.

Every scheme gets the same earlier rows: those of the cohorts that had settled by the split. A
quarter of them is held out in the scheme's own manner, and one small model is trained on the rest.
Its score on that quarter is what a modeller would report, and, refitted on all of them, its score
on the later rows is what they would get.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import auc, roc_curve
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from stream_te.columns.compiled import Array
from stream_te.config import Config
from stream_te.errors import InputError
from stream_te.modelling import folds
from stream_te.modelling.audit.study import PASS, SKIP, WARN, Finding, Study, finding
from stream_te.modelling.splitters import ForwardSplit
from stream_te.modelling.tally import Fold, Tally
from stream_te.modelling.targets import Evidence

_FOLDS, _HELD_OUT = 5, 0.25
_MOST_ROWS = 100_000
_FEWEST_OF_A_CLASS = 10
_FLATTERS = 0.02
# Not 0 or 42: data simulated from the same stream would decide which rows are held out.
_SEED = 731_904_277


class _NotComparableError(InputError):
    """Why a scheme has no figures."""


def compare(study: Study) -> Finding:
    trial = _Trial(study)
    ways = {
        "in-sample": trial.in_sample,
        "K-fold": trial.k_fold,
        "group": trial.group,
        "forward": trial.forward,
        "point-in-time te": trial.served_te,
        "point-in-time risk": trial.served_risk,
    }
    rows: dict[str, dict[str, Any]] = {}
    for name, score in ways.items():
        try:
            rows[name] = {"scheme": name, **score()}
        except InputError as error:
            rows[name] = {"scheme": name, "skipped": str(error)}
    figures = {
        "schemes": list(rows.values()),
        "earlier_rows": len(trial.rows),
        "unsettled_rows": np.count_nonzero(~study.is_later) - len(trial.rows),
        "later_rows": len(study.later),
    }
    plain = rows["K-fold"]
    if "skipped" in plain:
        return finding(SKIP, f"No comparison: {plain['skipped']}.", **figures)
    gap = plain["auc_gap"]
    summary = (
        f"Plain K-fold {'flatters' if gap > 0 else 'understates'} AUC by {abs(gap):.3f} on this "
        f"data: {plain['validation_auc']:.3f} in validation, {plain['later_auc']:.3f} later."
    )
    for kind in ("te", "risk"):
        if "skipped" not in (own := rows[f"point-in-time {kind}"]):
            summary += (
                f" Point-in-time {kind}: {own['validation_auc']:.3f} and {own['later_auc']:.3f}."
            )
    return finding(WARN if gap > _FLATTERS else PASS, summary, k_fold_auc_gap=gap, **figures)


class _Trial:
    def __init__(self, study: Study) -> None:
        self._study, self._history = study, study.history
        self._config = _without_time(study.config)
        known = self._history.evidence(study.split - study.config.labels.lag)
        self.rows = self._history.settled(known, study.split)
        """In time order."""
        self._known = known.only(self.rows)
        self._later = _sample(study.later)
        self._at_random = np.random.default_rng(_SEED).random(len(self.rows)) < _HELD_OUT
        self._newest = np.arange(len(self.rows)) >= (1 - _HELD_OUT) * len(self.rows)

    def in_sample(self) -> dict[str, float]:
        return self._frozen([(self._known, self.rows)], self._at_random)

    def k_fold(self) -> dict[str, float]:
        return self._frozen(self._shuffled(None), self._at_random)

    def group(self) -> dict[str, float]:
        entities = folds.entity_groups(self._study.config, self._history.codes)
        if entities is None:
            raise _NotComparableError("it needs events.entity")
        groups = entities[self.rows]
        if np.count_nonzero(np.bincount(groups)) < _FOLDS:
            raise _NotComparableError(f"it needs {_FOLDS} entities that are not linked")
        held_out = np.random.default_rng(_SEED).random(groups.max() + 1)[groups] < _HELD_OUT
        return self._frozen(self._shuffled(groups), held_out)

    def forward(self) -> dict[str, float]:
        times = self._history.times[self.rows]
        splits = ForwardSplit(_FOLDS).split_times(times, self._config, None)
        return self._frozen(folds.timed_folds(splits, self._history, self.rows), self._newest)

    def served_te(self) -> dict[str, float]:
        features = self._study.config.features
        return self._served([f"{f.name}_te_{w.name}" for f in features for w in f.windows])

    def served_risk(self) -> dict[str, float]:
        return self._served([f"{feature.name}_risk" for feature in self._study.config.features])

    def _served(self, names: list[str]) -> dict[str, float]:
        columns = [self._history.served[name].to_numpy() for name in names]
        train, validation = self._parts(self._newest)
        return self._scores(train, validation, columns, [own[self._later] for own in columns])

    def _shuffled(self, groups: Array | None) -> Iterable[Fold]:
        own = Evidence(self._known.n[self.rows], self._known.s[self.rows])
        for train, test in folds.splits_of(_FOLDS, self.rows, own, groups, 0):
            yield self._known.only(self.rows[train]), self.rows[test]

    def _frozen(self, counted: Iterable[Fold], held_out: Array) -> dict[str, float]:
        """Later rows get the mapping of all earlier ones, as from a fitted encoder."""
        train, validation = self._parts(held_out)
        codes, tally = self._history.codes, Tally(self._config, self._history.vocabulary)
        earlier = tally.count(codes, self._known, counted)
        later = tally.values({column: own[self._later] for column, own in codes.items()})
        names = [f"{feature.name}_te_all" for feature in self._config.features]
        return self._scores(
            train, validation, *([own[n] for n in names] for own in (earlier, later))
        )

    def _parts(self, held_out: Array) -> tuple[Array, Array]:
        train, validation = _sample(self.rows[~held_out]), _sample(self.rows[held_out])
        for part, labels in (
            ("training", self._known.s[train]),
            ("validation", self._known.s[validation]),
            ("later", self._study.outcomes.s[self._later]),
        ):
            if min(labels.sum(), len(labels) - labels.sum()) < _FEWEST_OF_A_CLASS:
                raise _NotComparableError(
                    f"the {part} rows have under {_FEWEST_OF_A_CLASS} bad or good labels"
                )
        return train, validation

    def _scores(
        self, train: Array, validation: Array, earlier: list[Array], later: list[Array]
    ) -> dict[str, float]:
        usable = [at for at, own in enumerate(earlier) if not np.isnan(own[train]).all()]
        if not usable:
            raise _NotComparableError(
                "too few labels were known in time to encode the training rows"
            )
        model = HistGradientBoostingClassifier(
            max_iter=60, max_leaf_nodes=8, l2_regularization=10, early_stopping=False,
            min_samples_leaf=int(np.clip(len(train) // 50, 5, 100)), random_state=0,
        )  # fmt: skip
        parts = {
            "validation": (
                train,
                [earlier[at][validation] for at in usable],
                self._known.s[validation],
            ),
            "later": (
                _sample(self.rows),
                [later[at] for at in usable],
                self._study.outcomes.s[self._later],
            ),
        }
        scores: dict[str, float] = {}
        # OpenMP's threads spin while they wait, which on a busy machine costs more than they save.
        with threadpool_limits(1, "openmp"):
            for part, (rows, columns, labels) in parts.items():
                model.fit(
                    np.column_stack([earlier[at][rows] for at in usable]), self._known.s[rows]
                )
                goods, bads, _ = roc_curve(
                    labels, model.decision_function(np.column_stack(columns))
                )
                scores |= {f"{part}_auc": auc(goods, bads), f"{part}_ks": (bads - goods).max()}
        return scores | {"auc_gap": scores["validation_auc"] - scores["later_auc"]}


def _sample(rows: Array) -> Array:
    if len(rows) <= _MOST_ROWS:
        return rows
    return np.sort(np.random.default_rng(_SEED).choice(rows, _MOST_ROWS, replace=False))


def _without_time(config: Config) -> Config:
    """The same features and smoothing, for an ordinary encoder: no windows and no exclusion."""
    tables = {
        name: {key: value for key, value in table.items() if key != "windows"}
        for name, table in config.settings.get("feature", {}).items()
    }
    plain = {"windows": ["all"], "outputs": ["te"], "clock": "label", "exclude_entity": False}
    return Config(config.value_settings).replace(encoding=plain, feature=tables)
