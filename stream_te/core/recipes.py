"""What one shard computes: its columns of categories, and a recipe for each output."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stream_te.columns.compiled import Array
from stream_te.config import Config
from stream_te.config.features import Column, Feature, Field, own_evidence
from stream_te.config.spans import Window
from stream_te.core import formulas
from stream_te.core.formulas import NONE, RECIPE
from stream_te.core.layout import Layout
from stream_te.core.risk import RISK_STEP

Formulas = tuple[Array, float, int, int, Array, int]
"""For kernels: the recipes, the prior, the labels' scale, a lane's width, and risk's steps and lane."""

_RULES = {
    "category": formulas.AS_USUAL,
    "pessimistic": formulas.AS_USUAL,
    "global": formulas.GLOBAL,
    "null": formulas.NULL,
    "-1": formulas.MINUS_ONE,
    "error": formulas.REFUSE,
}


@dataclass(frozen=True)
class Watched:
    """A feature as detectors see it. Its columns are those of the shard's codes, from 0."""

    name: str
    column: int
    other_columns: list[int]
    """What else its encoding depends on."""
    edge: int
    """The lane that its first window takes off lane 0."""
    encoding: int
    """The row of the floats that has its `te` in that window."""


def share_out(config: Config, shards: int) -> list["Recipes"]:
    """Deal the features out to at most `shards` shards."""
    shards = min(shards, len(config.features))
    return [Recipes(config, config.features[i::shards], leads=i == 0) for i in range(shards)]


class Recipes:
    """Column numbers here start at 1, after the population. A shard that `leads` gives its means."""

    def __init__(self, config: Config, features: Sequence[Feature], *, leads: bool) -> None:
        self.config, self.features = config, features
        self.layout = Layout(config)
        self.columns: list[Column] = []
        self.float_rows: dict[str, int] = {}
        self.count_rows: dict[str, int] = {}
        self.float_height = 0
        self.subjects: dict[int, tuple[Feature, Window]] = {}
        """The feature and window of each recipe that is an output."""
        self.own_evidence: dict[int, list[tuple[int, int]]] = {}
        """For a column, the columns and signs of what to take off it."""
        self._rows: list[tuple[float, ...]] = []
        self._populations: dict[Window, int] = {}
        for window in config.windows if leads else ():
            population = self._population(window)
            if "te" in config.outputs:
                self.float_rows[f"global_te_{window.name}"] = int(self._rows[population][-3])
        for feature in features:
            for window in feature.windows:
                self.subjects[self._feature(feature, window, served=True)] = (feature, window)
        risks = [
            step
            for feature in features
            if (name := f"{feature.name}_risk") in config.output_names
            for step in self._risk(feature, self._float_row(name))
        ]
        self.table = np.array(self._rows, RECIPE)
        prior = np.nan if config.encoding.prior is None else float(config.encoding.prior)
        self.formulas: Formulas = (
            self.table, prior, config.labels.scale, self.layout.width,
            np.array(risks, RISK_STEP), self.layout.risk_lane,
        )  # fmt: skip
        detects = config.reports_alerts or "flags" in config.outputs
        self.watched = [self._watch(own) for own in features if detects and own in config.watched]
        entities = map(Field, config.events.entity_fields if self.watched else ())
        self.sources = [config.columns.index(column) for column in (*self.columns, *entities)]
        """Where each column is in a batch's categories, and then each entity that is watched."""

    def column(self, column: Column) -> int:
        if column not in self.columns:
            self.columns.append(column)
        return 1 + self.columns.index(column)

    def take_off_own_evidence(self, read: Array, missing: Array) -> None:
        """Leave each applicant's own entity out of the totals `read[column, word, query]`."""
        for column, terms in self.own_evidence.items():
            for term, sign in terms:
                read[column] -= sign * read[term] * ~missing[term]

    def _watch(self, feature: Feature) -> Watched:
        window, own = feature.windows[0], self.column(feature.column)
        recipe = next(i for i, subject in self.subjects.items() if subject == (feature, window))
        lineage = [self.column(relative.column) for relative in feature.lineage()]
        terms = [term for column in (0, *lineage) for term, _ in self.own_evidence[column]]
        others = [column - 1 for column in (*lineage, *terms) if column != own]
        _, edge = self.layout.window_lanes(self.config.population_window(window))
        return Watched(feature.name, own - 1, others, edge, int(self.table[recipe]["te"]))

    def _risk(self, feature: Feature, row: int) -> list[tuple[int, ...]]:
        lineage = feature.lineage()
        blanks = (feature.unknown == "null", feature.missing in ("null", "-1"))
        return [
            (
                *(row, self._counted(own.column), own.missing == "category", depth == 0),
                *(blanks if depth == len(lineage) - 1 else (False, False)),
            )
            for depth, own in enumerate(lineage)
        ]

    def _counted(self, column: Column | None) -> int:
        number = 0 if column is None else self.column(column)
        terms = own_evidence(column, self.config.excluded_entities)
        self.own_evidence[number] = [(self.column(term), sign) for term, sign in terms]
        return number

    def _float_row(self, name: str | None = None) -> int:
        if name:
            self.float_rows[name] = self.float_height
        self.float_height += 1
        return self.float_height - 1

    def _population(self, window: Window) -> int:
        window = self.config.population_window(window)
        if window not in self._populations:
            self._populations[window] = len(self._rows)
            least = max(self.config.encoding.min_samples, 1)
            lanes, row = self.layout.window_lanes(window), self._float_row()
            self._rows.append(
                (0, self._counted(None), *lanes, least, NONE, NONE, 0, 0, row, NONE, NONE)
            )
        return self._populations[window]

    def _feature(self, feature: Feature, window: Window, *, served: bool) -> int:
        population = self._population(window)
        toward = (
            self._feature(feature.parent, window, served=False) if feature.parent else population
        )
        names = {
            kind: f"{feature.name}_{kind}_{window.name}" for kind in self.config.outputs if served
        }
        n_row = (
            self.count_rows.setdefault(names["n"], len(self.count_rows)) if "n" in names else NONE
        )
        self._rows.append((
            feature.smoothing, self._counted(feature.column), *self.layout.window_lanes(window),
            max(feature.min_samples, 1), population, toward,
            formulas.AS_USUAL if feature.unknown == "global" else _RULES[feature.unknown],
            _RULES[feature.missing], self._float_row(names.get("te")), n_row,
            self._float_row(names["woe"]) if "woe" in names else NONE,
        ))  # fmt: skip
        return len(self._rows) - 1
