"""One `te.toml`, checked and resolved, for every command."""

import copy
import os
import tomllib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from stream_te.config.checks import check
from stream_te.config.features import (
    Column,
    Field,
    own_evidence,
    parse_windows,
    resolve_feature,
    with_sources,
)
from stream_te.config.parse import parse_sections
from stream_te.config.spans import DAY, Window
from stream_te.errors import ConfigError

_DEPLOYMENT_TABLES = ("kafka", "state", "metrics")


class Config:
    """Settings, from a mapping shaped like `te.toml`.

    >>> Config({"encoding": {"features": ["job"], "outputs": ["te", "n"]}}).output_names
    ('global_te_180d', 'job_n_180d', 'job_te_180d')
    """

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.sections = sections = parse_sections(settings)
        self.settings = copy.deepcopy(dict(settings))
        self.events, self.labels = sections.events, sections.labels
        self.encoding, self.kafka = sections.encoding, sections.kafka
        self.state, self.metrics = sections.state, sections.metrics
        self.features = tuple(resolve_feature(sections, name) for name in self.encoding.features)
        (self.prior_window,) = parse_windows((self.encoding.prior_window,), "encoding.prior_window")
        self.outputs = self.encoding.outputs or (
            ("te", "n") if self.labels.numeric else ("te", "n", "risk")
        )
        check(self)

    @classmethod
    def load(cls, source: "ConfigSource") -> "Config":
        """From the path of a TOML file, a mapping of the same shape, or a `Config`."""
        if isinstance(source, Config):
            return source
        if isinstance(source, Mapping):
            return cls(source)
        try:
            return cls(tomllib.loads(Path(source).read_text(encoding="utf-8-sig")))
        except OSError as error:
            raise ConfigError(f"cannot read the config {source}: {error.strerror}") from None
        except (ConfigError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise ConfigError(f"{source}: {error}") from None

    def replace(self, **tables: Mapping[str, Any]) -> "Config":
        """A copy with some keys changed, as in `config.replace(kafka={"group": "trial"})`."""
        changed = {name: {**self.settings.get(name, {}), **keys} for name, keys in tables.items()}
        return Config({**self.settings, **changed})

    def __reduce__(self) -> tuple[type["Config"], tuple[dict[str, Any]]]:
        return Config, (self.settings,)

    @property
    def value_settings(self) -> dict[str, Any]:
        """The tables that decide values. They hold no credentials."""
        return {key: keys for key, keys in self.settings.items() if key not in _DEPLOYMENT_TABLES}

    @cached_property
    def windows(self) -> tuple[Window, ...]:
        named = {window.name: window for feature in self.features for window in feature.windows}
        return tuple(named.values())

    def population_window(self, window: Window) -> Window:
        return self.prior_window if window.kind == "each" else window

    @cached_property
    def population_windows(self) -> tuple[Window, ...]:
        return tuple(map(self.population_window, self.windows))

    @cached_property
    def risk_ages(self) -> tuple[int, int, int, int]:
        """The ages that bound the bands of `risk`. The last is its horizon."""
        windows = (*self.windows, self.prior_window)
        span = next((window.size for window in windows if window.kind == "span"), 180 * DAY)
        recent = max(span // 2, int(self.labels.maturity or 0))
        return 0, recent // 3, recent, max(4 * span, 2 * recent)

    @cached_property
    def lifetime(self) -> int:
        """With `forget_after`, how long after its time an application can bear on a time window."""
        spans = [window.size for window in self.population_windows if window.kind == "span"]
        if "risk" in self.outputs:
            spans.append(self.risk_ages[-1])
        return (self.events.forget_after or 0) + max(spans, default=0) + self.labels.lag

    @cached_property
    def excluded_entities(self) -> tuple[Field, ...]:
        return tuple(map(Field, self.events.entity_fields)) if self.encoding.exclude_entity else ()

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """Every column of categories: the input fields, then each derived one after its sources."""
        counted = [relative.column for feature in self.features for relative in feature.lineage()]
        entities = self.excluded_entities
        own = [term for column in (None, *counted) for term, _ in own_evidence(column, entities)]
        wanted = [*counted, *map(Field, self.events.entity_fields), *own]
        columns = dict.fromkeys(part for column in wanted for part in with_sources(column))
        return tuple(sorted(columns, key=lambda column: not isinstance(column, Field)))

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """The fields of an application that are read, beside its id and time."""
        return tuple(column.name for column in self.columns if isinstance(column, Field))

    @cached_property
    def exact_fields(self) -> frozenset[str]:
        features = (resolve_feature(self.sections, name) for name in self.encoding.exact)
        return frozenset(name for feature in features for name in feature.fields)

    @cached_property
    def output_names(self) -> tuple[str, ...]:
        """The columns of an answer that follow its id and time."""
        kinds = [kind for kind in ("n", "te", "woe") if kind in self.outputs]
        names = []
        for window in self.windows:
            if "te" in kinds:
                names.append(f"global_te_{window.name}")
            for feature in self.features:
                if window.name in (own.name for own in feature.windows):
                    names += [f"{feature.name}_{kind}_{window.name}" for kind in kinds]
        if "risk" in self.outputs:
            names += [f"{feature.name}_risk" for feature in self.features]
        return tuple(names)


ConfigSource = Config | Mapping[str, Any] | str | os.PathLike[str]
