"""What a `SafeTargetEncoder` learns: frozen totals, or the training rows with their times."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from stream_te.batch.backfill import Backfill
from stream_te.batch.inputs import Inputs
from stream_te.columns.batches import NO_TIME
from stream_te.columns.compiled import Array
from stream_te.config import Config
from stream_te.config.features import Feature
from stream_te.errors import BadRecordError, Reject
from stream_te.formats.cells import series_strings
from stream_te.formats.faults import Faults
from stream_te.formats.times import iso, time_series
from stream_te.modelling.frames import raise_faults
from stream_te.modelling.history import History, answering_all
from stream_te.modelling.periods import read_times
from stream_te.modelling.tally import Fold, Outputs, Tally
from stream_te.modelling.targets import Evidence
from stream_te.modelling.vocabulary import UNSEEN, Codes, Vocabulary

# A private-use character: an id prefix and a label that no data has.
_QUERY = "\U0010fffd"


class FrozenMapping:
    """The totals of all training rows. `training` has the folds' values."""

    def __init__(
        self,
        config: Config,
        vocabulary: Vocabulary,
        codes: Codes,
        evidence: Evidence,
        folds: Iterable[Fold] = (),
    ) -> None:
        self.config, self._vocabulary = config, vocabulary
        self._tally = Tally(config, vocabulary)
        self.training = self._tally.count(codes, evidence, folds)
        # Under a parent, a category has a value for each parent that it was seen with.
        self._lineages = {
            feature.name: _lineage_codes(feature, codes, _first_rows(feature, codes))
            for feature in config.features
            if feature.parent
        }

    def transform(self, frame: pl.DataFrame) -> Outputs:
        return self._tally.values(self._vocabulary.read(frame, add=False), refuse_unknown=True)

    def invariant(self, codes: Codes) -> set[str]:
        return {name for name, values in self._tally.values(codes).items() if _constant(values)}

    def export(self) -> dict[str, Any]:
        vocabulary, features = self._vocabulary, {}
        for feature in self.config.features:
            lineage = self._lineages.get(feature.name) or {
                feature.column: np.arange(vocabulary.size(feature.column))
            }
            asked = {column: np.append(codes, UNSEEN) for column, codes in lineage.items()}
            values = self._tally.values(vocabulary.blank(len(asked[feature.column])) | asked)
            *known, unknown = _outputs_of(self.config, feature, values)
            features[feature.name] = {
                "unknown": None if feature.unknown == "error" else unknown,
                "categories": _entries(feature, vocabulary, lineage, known),
            }
        return {"global": _global_means(values), "features": features}


class PointInTime:
    """The training rows. Each new row is answered as of its own time, and is itself no evidence."""

    def __init__(self, config: Config, table: pl.DataFrame) -> None:
        self.config, events = config, config.events
        history = History(config, table)
        if history.served.height == table.height and history.config.settings == config.settings:
            served = history.served
        else:  # the table has repeats, or an unknown category is an error
            served = pl.concat(Backfill(config, Inputs(config, table)).frames())
        self.training = _arrays(config, served)
        self._vocabulary, self._last = history.vocabulary, int(history.times.max())
        self._examples = {}
        for feature in config.features:
            rows = _first_rows(feature, history.codes)
            lineage = _lineage_codes(feature, history.codes, rows)
            self._examples[feature.name] = (history.positions[rows], lineage)
        # In one spelling, so that rows typed in another way can be appended.
        known = read_times(config, table, Faults(), of_labels=True)
        self._rows = pl.DataFrame(map(series_strings, table.drop(events.time))).with_columns(
            served[events.time],
            time_series(events.label_time_field, known).set(pl.Series(known == NO_TIME), None),
        )

    def transform(self, frame: pl.DataFrame) -> Outputs:
        faults = Faults()
        times = read_times(self.config, frame, faults, of_labels=False)
        raise_faults("X", faults)
        values = self._ask(self.config, frame.select(self.config.fields), times)
        means = [own for name, own in values.items() if name.startswith("global_te_")]
        if any(np.isnan(own[times > self._last]).any() for own in means):
            warnings.warn(
                "some rows are so long after the training data that a window holds too few of "
                'its labels, so their values are null. Fit on newer data, or use windows=["all"]',
                stacklevel=3,
            )
        return values

    def invariant(self, codes: Codes | None = None) -> set[str]:
        """Columns that never change, or that only ever repeat the global mean."""
        values = self.training
        names = {name for name, own in values.items() if _constant(own)}
        for feature in self.config.features:
            for window in feature.windows:
                own, mean = (f"{stem}_te_{window.name}" for stem in (feature.name, "global"))
                if own in values and np.allclose(values[own], values[mean], 1e-12, 0, True):
                    names.add(own)
        return names

    def export(self) -> dict[str, Any]:
        config, features = answering_all(self.config), {}
        for feature in config.features:
            positions, lineage = self._examples[feature.name]
            needed = {name for relative in feature.lineage() for name in relative.fields}
            asked = self._rows[positions].select(needed)
            values = self._ask(config, asked, np.full(len(positions), self._last))
            entries = _entries(
                feature, self._vocabulary, lineage, _outputs_of(config, feature, values)
            )
            features[feature.name] = {"categories": entries}
        return {"as_of": iso(self._last), "global": _global_means(values), "features": features}

    def _ask(self, config: Config, fields: pl.DataFrame, times: Array) -> Outputs:
        """Backfill the training rows and these, which are void from the start."""
        events, first = config.events, self._rows.height
        asked = pl.DataFrame(map(series_strings, fields)).with_columns(
            time_series(events.time, times), pl.lit(_QUERY).alias(events.label)
        )
        if events.id_field in self._rows:
            ids = _QUERY + pl.int_range(pl.len()).cast(pl.String)
            asked = asked.with_columns(ids.alias(events.id_field))
        config = config.replace(labels={"void": [*config.labels.void, _QUERY]})

        def refuse(reject: Reject) -> None:
            raise BadRecordError([reject._replace(source="X", row=(reject.row or first) - first)])

        table = pl.concat([self._rows, asked], how="diagonal")
        frames = Backfill(config, Inputs(config, table), on_reject=refuse).frames()
        return _arrays(config, pl.concat(frames).slice(first))


def _arrays(config: Config, served: pl.DataFrame) -> Outputs:
    return {name: served[name].to_numpy(writable=True) for name in config.output_names}


def _constant(values: Array) -> bool:
    return bool(np.isnan(values).all() or (values == values[0]).all())


def _lineage_codes(feature: Feature, codes: Codes, rows: Array) -> Codes:
    return {relative.column: codes[relative.column][rows] for relative in feature.lineage()}


def _first_rows(feature: Feature, codes: Codes) -> Array:
    """The first row of each category or, under parents, of each combination."""
    lineage = pl.DataFrame({own.name: codes[own.column] for own in feature.lineage()})
    return lineage.select(pl.struct(pl.all()).is_first_distinct().arg_true()).to_series().to_numpy()


def _outputs_of(config: Config, feature: Feature, values: Outputs) -> list[dict[str, Any]]:
    columns = [
        pl.Series(suffix, values[name], nan_to_null=True)
        for suffix, name in output_suffixes(config, feature).items()
    ]
    return pl.DataFrame(columns).to_dicts()


def output_suffixes(config: Config, feature: Feature) -> dict[str, str]:
    """A feature's outputs in the core's order, by what follows its name: `te_180d`, `risk`."""
    kinds = [f"{kind}_{window.name}" for window in feature.windows for kind in config.outputs]
    names = {f"{feature.name}_{suffix}": suffix for suffix in (*kinds, "risk")}
    return {names[name]: name for name in config.output_names if name in names}


def _entries(
    feature: Feature, vocabulary: Vocabulary, lineage: Codes, values: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    *parents, own = (
        [name or None for name in vocabulary.names(r.column).take(lineage[r.column]).to_list()]
        for r in feature.lineage()
    )
    return [
        {"category": name, **({"parents": [p[index] for p in parents]} if parents else {}), **value}
        for index, (name, value) in enumerate(zip(own, values, strict=True))
    ]


def _global_means(values: Outputs) -> dict[str, float | None]:
    return {
        name.removeprefix("global_"): None if np.isnan(own[0]) else float(own[0])
        for name, own in values.items()
        if name.startswith("global_te_")
    }
