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
    Feature,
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

    def __init__(self, settings: Mapping[str, Any], reports_alerts: bool = False) -> None:
        self.reports_alerts = reports_alerts
        self.sections = sections = parse_sections(settings)
        self.settings = copy.deepcopy(dict(settings))
        self.events, self.labels = sections.events, sections.labels
        self.encoding, self.kafka = sections.encoding, sections.kafka
        self.state, self.metrics = sections.state, sections.metrics
        self.alerts = sections.alerts
        self.features = tuple(resolve_feature(sections, name) for name in self.encoding.features)
        (self.prior_window,) = parse_windows((self.encoding.prior_window,), "encoding.prior_window")
        self.outputs: tuple[str, ...] = self.encoding.outputs or (
            ("te", "n") + ("risk",) * (not self.labels.numeric) + ("flags",) * self.alerts.enabled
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
        return Config({**self.settings, **changed}, self.reports_alerts)

    def reporting_alerts(self) -> "Config":
        """A copy whose shards report alerts and warnings. Others work out `flags` at most."""
        if not self.alerts.enabled:
            raise ConfigError("alerts were asked for, but the config has alerts.enabled = false")
        return Config(self.settings, reports_alerts=True)

    def __reduce__(self) -> tuple[type["Config"], tuple[dict[str, Any], bool]]:
        return Config, (self.settings, self.reports_alerts)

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
    def span(self) -> int:
        """The first window that is a duration. It sets the pace of `risk` and of early warnings."""
        windows = (*self.windows, self.prior_window)
        return next((window.size for window in windows if window.kind == "span"), 180 * DAY)

    @cached_property
    def risk_ages(self) -> tuple[int, int, int, int]:
        """The ages that bound the bands of `risk`. The last is its horizon.

        Under the first, an application counts only once it has a label.
        """
        recent = max(self.span // 2, int(self.labels.maturity or 0))
        return recent // 12, recent // 3, recent, max(4 * self.span, 2 * recent)

    @cached_property
    def lifetime(self) -> int:
        """With `forget_after`, how long after its time an application can bear on any result."""
        spans = [window.size for window in self.population_windows if window.kind == "span"]
        alerts, forget_after, ring_memory = self.alerts, self.events.forget_after or 0, 0
        if alerts.enabled:
            # Unseen, then their share, the limit, the attacks left out of it, and an episode.
            ring_memory = 5 * alerts.baseline + 6 * alerts.slow + 2 * alerts.quiet
            if not self.labels.numeric:
                # A window is read when a run of labels begins, and when an open loan applied.
                spans.append(max(spans, default=0) + max(5 * self.span // 2, forget_after))
        if "risk" in self.outputs:
            spans.append(self.risk_ages[-1])
        return max(forget_after + max(spans, default=0) + self.labels.lag, ring_memory)

    @cached_property
    def watched(self) -> tuple[Feature, ...]:
        """The features that detectors watch: of several with the same categories, the first."""
        first = {feature.column: feature for feature in reversed(self.features)}
        return tuple(feature for feature in self.features if first[feature.column] is feature)

    @property
    def false_alert_rate(self) -> float:
        """The false alerts allowed per application and watched feature."""
        return self.alerts.false_alerts / self.alerts.per_applications / len(self.watched)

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
        if "flags" in self.outputs:
            names.append("flags")
        return tuple(names)


ConfigSource = Config | Mapping[str, Any] | str | os.PathLike[str]
