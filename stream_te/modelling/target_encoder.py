"""`SafeTargetEncoder`."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from math import isfinite
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import polars as pl
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from stream_te.config import Config, ConfigSource
from stream_te.config.sections import Events
from stream_te.errors import ConfigError, InputError
from stream_te.formats.writers import whole_file
from stream_te.modelling import folds
from stream_te.modelling.fitted import FrozenMapping, PointInTime, output_suffixes
from stream_te.modelling.frames import Frame
from stream_te.modelling.history import History
from stream_te.modelling.settings import TABLE_OF, sort_into_tables
from stream_te.modelling.splitters import TIME_OPTIONS, ForwardSplit, checked, group_numbers
from stream_te.modelling.tally import Outputs
from stream_te.modelling.targets import amounts, finest_decimals, read_evidence, target_series
from stream_te.modelling.transformer import Transformer
from stream_te.modelling.vocabulary import Codes, Vocabulary

_NEED_TIME = ("label_time", "maturity", "unlabelled", "lag", "forget_after")
_NEED_POINT_IN_TIME = ("windows", "prior_window", "clock")


@dataclass(eq=False, repr=False)
class SafeTargetEncoder(Transformer):
    """Target encoding in which no training row sees its own label.

    So `fit_transform(X, y)` is not `fit(X, y).transform(X)`: train on the first. It is out of
    fold or, given `time`, point-in-time and equal to `stream_te.backfill`. `transform` uses the
    training data alone.

    `cols` are the features, by name or position: by default the columns that hold neither numbers
    nor times, or all if there are none. The columns that are read give way to the encodings, and
    the rest pass through. `cv` is a number of folds or a splitter; a number becomes folds by
    entity given `entity` or `groups`, and gives way to point-in-time values given `time`.
    `noise` is the standard deviation of noise on the training output. `drop_invariant` drops
    encodings that are the same for all training rows. The rest are the keys of `te.toml`, with
    `feature` for its `[feature.NAME]` tables. None means the default.

    >>> X, y = [["a"], ["a"], ["b"], ["b"]], [1, 0, 0, 0]
    >>> encoder = SafeTargetEncoder(smoothing=2, min_samples=0).fit(X, y)
    >>> encoder.transform([["a"], ["B "], ["new"]]).ravel().tolist()
    [0.375, 0.125, 0.25]
    """

    cols: Any = None
    cv: Any = 5
    smoothing: float | str = 10.0
    min_samples: int = 50
    _: KW_ONLY
    noise: float = 0.0
    noise_kind: str = "additive"
    random_state: Any = 0
    drop_invariant: bool = False
    outputs: Sequence[str] | None = None
    prior: float | None = None
    unknown: str = "global"
    missing: str | int = "category"
    exact: Sequence[str] | None = None
    feature: Mapping[str, Mapping[str, Any]] | None = None
    entity: str | Sequence[str] | None = None
    exclude_entity: bool = False
    kind: str | None = None
    bad: Sequence[Any] | None = None
    good: Sequence[Any] | None = None
    pending: Sequence[Any] | None = None
    void: Sequence[Any] | None = None
    decimals: int | None = None
    range: Sequence[float] | None = None
    id: str | None = None
    label: str | None = None
    time: str | None = None
    label_time: str | None = None
    maturity: str | None = None
    unlabelled: str | None = None
    lag: str | None = None
    windows: Sequence[str] | None = None
    prior_window: str | None = None
    clock: str | None = None
    timezone: str | None = None
    repeated_hour: str | None = None
    ambiguous_comma: str | None = None
    time_format: str | None = None
    label_time_format: str | None = None
    max_clock_skew: str | None = None
    forget_after: str | None = None

    @classmethod
    def from_config(cls, config: ConfigSource = "te.toml", **changes: Any) -> Self:
        """The point-in-time encoder of a `te.toml`, whose columns are named as a backfill's."""
        config, known = Config.load(config), cls().get_params()
        tables = (config.settings.get(table, {}) for table in dict.fromkeys(TABLE_OF.values()))
        options = {key: value for table in tables for key, value in table.items() if key in known}
        options |= {
            "cols": list(config.encoding.features),
            "feature": config.settings.get("feature"),
            "outputs": [kind for kind in config.outputs if str(kind) != "flags"],
            "time": config.events.time,
            "kind": config.labels.kind,
        }
        return cls(**options | changes)

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        self._fit(X, y, groups, encode=False)
        return self

    def fit_transform(self, X: Any, y: Any, groups: Any = None) -> Any:
        frame, values = self._fit(X, y, groups, encode=True)
        made = {name: values[source] for name, source in self._sources.items()}
        return frame.answer(self._names_out, self._noisy(made) if self.noise else made)

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        config = self.config_
        needed = [*config.fields, *[config.events.time] * isinstance(self._fitted, PointInTime)]
        if not config.encoding.exclude_entity:
            used = {name for f in config.features for own in f.lineage() for name in own.fields}
            needed = [n for n in needed if n in used or n not in config.events.entity_fields]
        frame = self._later_frame(X, optional=set(_roles(config)) - set(needed))
        table = frame.select(needed)
        absent = (pl.lit(None, pl.String).alias(n) for n in config.fields if n not in table)
        values = self._fitted.transform(table.with_columns(absent))
        return frame.answer(self._names_out, {n: values[own] for n, own in self._sources.items()})

    def to_json(self, path: str | os.PathLike[str] | None = None) -> str:
        """The mapping that `transform` uses, with its settings; written to `path` if given."""
        check_is_fitted(self)
        mapping = {"settings": self.config_.value_settings, **self._fitted.export()}
        text = json.dumps(mapping, ensure_ascii=False, allow_nan=False)
        if path is not None:
            with whole_file(Path(path)) as file:
                file.write(text.encode())
        return text

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags

    def _fit(self, X: Any, y: Any, groups: Any, *, encode: bool) -> tuple[Frame, Outputs]:
        frame = self._first_frame(X, y)
        target = target_series(y, frame.height)
        self._check_noise()
        options = self._options(frame, target)
        timed = options["time"] is not None
        point_in_time = timed and isinstance(self.cv, Integral)
        self.config_ = config = _config(options, point_in_time=point_in_time)
        frame.require(filter(None, (options["id"], options["time"], options["label_time"])))
        roles = [name for name in _roles(config) if timed and name in frame.names]
        table = frame.select([*config.fields, *(n for n in roles if n != config.events.label)])
        table = table.with_columns(target.alias(config.events.label))
        self._fitted: FrozenMapping | PointInTime
        if point_in_time:
            self._fitted, codes = PointInTime(config, table), Codes()
        else:
            self._fitted, codes = self._fit_folds(X, table, groups, timed=timed, encode=encode)
        self._lay_out(frame, self._fitted.invariant(codes) if self.drop_invariant else set())
        values, self._fitted.training = self._fitted.training, {}
        return frame, values

    def _fit_folds(
        self, X: Any, table: pl.DataFrame, groups: Any, *, timed: bool, encode: bool
    ) -> tuple[FrozenMapping, Codes]:
        config, history = self.config_, History(self.config_, table) if timed else None
        if history is None:
            vocabulary = Vocabulary(config)
            codes = vocabulary.read(table, add=True)
            evidence = read_evidence(config, table[config.events.label])
        elif len(history.times) < table.height:
            raise InputError("X repeats an application, which could land in two folds; keep one")
        else:
            vocabulary, codes, evidence = history.vocabulary, history.codes, history.evidence()
        if not encode:
            return FrozenMapping(config, vocabulary, codes, evidence), codes
        entities = folds.entity_groups(config, codes)
        given = entities if groups is None else group_numbers(groups, table.height)
        times = None if history is None else history.times
        if isinstance(self.cv, ForwardSplit) and times is not None:
            splits: Any = self.cv.split_times(times, config, given)
        else:
            splits = folds.splits_of(self.cv, X, evidence, given, self.random_state)
        # With `exclude_entity` the core takes an entity's own evidence out of every value.
        kept_apart = [] if entities is None or self.exclude_entity else [entities]
        kept_apart += [] if groups is None or given is None else [given]
        splits = checked(splits, table.height, times, kept_apart)
        counted = (
            folds.timed_folds(splits, history) if history else folds.plain_folds(splits, evidence)
        )
        return FrozenMapping(config, vocabulary, codes, evidence, counted), codes

    def _options(self, frame: Frame, target: pl.Series) -> dict[str, Any]:
        """The parameters, with what the splitter and the data settle filled in."""
        options: dict[str, Any] = self.get_params(deep=False)
        if isinstance(self.cv, ForwardSplit):
            for name in (*TIME_OPTIONS, "entity"):
                options[name] = options[name] or getattr(self.cv, name, None)
            if options["time"] is None:
                raise ConfigError(
                    f"cv={type(self.cv).__name__}() needs `time`, the column of times"
                )
        for name in ("id", "time", "label_time"):
            options[name] = None if options[name] is None else frame.name_of(options[name])
        for name in ("entity", "exact"):
            options[name] = None if options[name] is None else frame.names_of(options[name])
        for name in ("windows", "outputs"):
            options[name] = [options[name]] if isinstance(options[name], str) else options[name]
        options["features"] = frame.names_of(
            _default_cols(frame, options) if self.cols is None else self.cols
        )
        sizes = None if self.bad or self.good or self.kind == "binary" else amounts(target)
        if sizes is not None:
            options["kind"] = self.kind or "numeric"
            if self.decimals is None and options["time"] is None:
                options["decimals"] = finest_decimals(sizes, frame.height)
        return options

    def _lay_out(self, frame: Frame, dropped: set[str]) -> None:
        """Encodings take their feature's place, and those of derived features come last."""
        config, timed = self.config_, isinstance(self._fitted, PointInTime)
        by_feature: dict[str, dict[str, str]] = {}
        for feature in config.features:
            own = output_suffixes(config, feature)
            if self.outputs is None and len(own) == 1:
                by_feature[feature.name] = {feature.name: next(iter(own.values()))}
            else:
                names = (name if timed else name.removesuffix("_all") for name in own.values())
                by_feature[feature.name] = dict(zip(names, own.values(), strict=True))
        self._sources = {n: source for own in by_feature.values() for n, source in own.items()}
        read, names_out = {*config.fields, *_roles(config)}, list[str]()
        for name in frame.names:
            names_out += by_feature.pop(name) if name in by_feature else [name] * (name not in read)
        names_out += [name for own in by_feature.values() for name in own]
        if timed and self.outputs is not None:
            means = [name for name in config.output_names if name not in self._sources]
            self._sources |= {name: name for name in means}
            names_out += means
        if len(set(names_out)) < len(names_out):
            twice = next(name for name in names_out if names_out.count(name) > 1)
            raise InputError(f"X has a column {twice!r}, and an output has that name; rename it")
        self.dropped_ = [name for name, source in self._sources.items() if source in dropped]
        self._names_out = [name for name in names_out if name not in self.dropped_]

    def _check_noise(self) -> None:
        if not (isinstance(self.noise, Real) and isfinite(self.noise) and self.noise >= 0):
            raise ConfigError(f"noise is a standard deviation, 0 or more, not {self.noise!r}")
        if self.noise_kind not in ("additive", "multiplicative"):
            raise ConfigError(
                f'noise_kind must be "additive" or "multiplicative", not {self.noise_kind!r}'
            )

    def _noisy(self, made: Outputs) -> Outputs:
        """Counts stay as they are, and so does the -1 that marks a missing value."""
        random, config = check_random_state(self.random_state), self.config_
        marking = [f for f in config.features if f.missing == "-1"]
        marked = {name for f in marking for name in output_suffixes(config, f).values()}
        for name, values in made.items():
            if values.dtype.kind == "f":
                draws = random.normal(0, self.noise, len(values))
                if self._sources[name] in marked:
                    draws[values == -1] = 0
                made[name] = values + (draws if self.noise_kind == "additive" else values * draws)
        return made


def _roles(config: Config) -> list[str]:
    """The columns that say which row this is, whose, when, and how it ended."""
    events = config.events
    return [
        events.id_field,
        events.time,
        events.label,
        events.label_time_field,
        *events.entity_fields,
    ]


def _default_cols(frame: Frame, options: Mapping[str, Any]) -> list[str]:
    usual = Events()
    taken = {
        options["id"] or usual.id_field,
        options["time"] or usual.time,
        options["label"] or usual.label,
        options["label_time"] or usual.label_time_field,
        *(options["entity"] or ()),
    }
    free = [name for name in frame.names if name not in taken and not frame.holds_times(name)]
    return [name for name in free if not frame.holds_numbers(name)] or free


def _config(options: dict[str, Any], *, point_in_time: bool) -> Config:
    outputs = list(options["outputs"] or ["te"])
    for name in _NEED_TIME if options["time"] is None else ():
        if options[name] is not None:
            raise ConfigError(f"`{name}` needs `time`, the column of the applications' times")
    if "flags" in outputs:
        raise ConfigError("the output 'flags' is no number; take it from stream_te.backfill")
    if not point_in_time:
        timed = [f"`{name}`" for name in _NEED_POINT_IN_TIME if options[name] is not None]
        timed += ["the output 'risk'"] * ("risk" in outputs)
        timed += [
            "`windows`" for table in (options["feature"] or {}).values() if "windows" in table
        ]
        if timed:
            raise ConfigError(
                f"{timed[0]} is for point-in-time values: give `time` and no splitter"
            )
        options = options | {"windows": ["all"]}
    return Config(sort_into_tables(options | {"outputs": outputs}))
