"""Rules that span several settings."""

from __future__ import annotations

import re
import zoneinfo
from collections import Counter
from math import isfinite
from typing import TYPE_CHECKING

from stream_te.config.parse import suggestion
from stream_te.config.spans import spell
from stream_te.errors import ConfigError

if TYPE_CHECKING:
    from stream_te.config import Config

_MOST_EXCLUDED_FIELDS = 3
_FEWEST_PER_FALSE_ALERT = 100


def check(config: Config) -> None:
    for rule in (_names, _times, _labels, _options, _clock, _alerts, _topics, _retention):
        rule(config)


def _refuse(broken: object, message: str) -> None:
    if broken:
        raise ConfigError(message)


def _names(config: Config) -> None:
    events = config.events
    names = [events.id_field, events.time, *config.output_names]
    for name, count in Counter(names).items():
        _refuse(count > 1, f"two output columns would be named {name!r}; rename or drop a feature")
    for name in {events.label, events.label_time_field} & set(config.fields):
        raise ConfigError(f"{name!r} is part of the label, so as a feature it would leak it")
    used = {relative.name for feature in config.features for relative in feature.lineage()}
    used |= {part for table in config.sections.feature.values() for part in table.cross}
    for name in config.sections.feature.keys() - used:
        raise ConfigError(f"[feature.{name}] is not in use: {suggestion(name, sorted(used))}")
    known = used | set(config.fields)
    for name in set(config.encoding.exact) - known:
        raise ConfigError(f"encoding.exact lists {name!r}: {suggestion(name, sorted(known))}")


def _times(config: Config) -> None:
    events = config.events
    if events.timezone != "UTC" and events.timezone not in (
        zones := zoneinfo.available_timezones()
    ):
        raise ConfigError(
            f"events.timezone {events.timezone!r} is not an IANA zone such as 'Europe/Berlin': "
            + suggestion(events.timezone, sorted(zones))
        )
    for pattern in filter(None, (events.time_format, events.label_time_format)):
        _refuse(
            pattern not in ("epoch_s", "epoch_ms", "epoch_us", "excel") and "%" not in pattern,
            f'the time format {pattern!r} must be a pattern such as "%m/%d/%Y", '
            'or "epoch_s", "epoch_ms", "epoch_us" or "excel"',
        )
        _refuse(
            "%Z" in pattern,
            f"the time format {pattern!r} has %Z, but a name such as CST means several zones; "
            "write offsets (%z), or put the name in the pattern and set events.timezone",
        )
        _refuse(
            "%" in pattern and not re.search(r"%-?[mbBhjFDs+]", pattern),
            f"the time format {pattern!r} has no month, so it cannot say when a label was known",
        )


def _labels(config: Config) -> None:
    labels, forget_after = config.labels, config.events.forget_after
    _refuse(
        labels.unlabelled == "good" and labels.maturity is None,
        'labels.unlabelled = "good" needs labels.maturity: the age at which no news is good news',
    )
    _refuse(
        forget_after is not None and (labels.maturity or 0) > forget_after,
        "events.forget_after is shorter than labels.maturity, so no application could mature",
    )
    low, high = labels.bounds
    prior = config.encoding.prior
    _refuse(not low < high, "labels.range must be [lowest, highest]")
    _refuse(
        prior is not None and not (isfinite(prior) and low <= prior <= high),
        f"encoding.prior must lie in the label's range, {low:g} to {high:g}",
    )
    if labels.numeric:
        _refuse(labels.bad or labels.good, "numeric labels take no labels.bad or labels.good")
        for output in {"risk", "woe"} & set(config.outputs):
            raise ConfigError(f"the output {output!r} is a log-odds, which numeric labels lack")
    else:
        _refuse(labels.range, 'labels.range is for labels.kind = "numeric"')


def _options(config: Config) -> None:
    _refuse(
        config.encoding.exclude_entity
        and not 1 <= len(config.events.entity_fields) <= _MOST_EXCLUDED_FIELDS,
        f"encoding.exclude_entity needs events.entity, with 1 to {_MOST_EXCLUDED_FIELDS} fields",
    )
    _refuse(
        config.prior_window.kind == "each",
        "encoding.prior_window is the window of the global mean, so it cannot be per category",
    )
    for feature in config.features:
        if feature.unknown == "pessimistic":
            _refuse(
                feature.parent,
                f"{feature.name!r} has a parent, which already speaks for its unknown categories; "
                'drop the parent or unknown = "pessimistic"',
            )
            _refuse(
                config.labels.numeric and not config.labels.range,
                'unknown = "pessimistic" stays within the label\'s range; set labels.range',
            )
        _refuse(
            config.events.id_field in feature.fields,
            f"the id {config.events.id_field!r} cannot be a feature: it never comes again",
        )


def _clock(config: Config) -> None:
    if config.encoding.clock != "application":
        return
    maturity = config.labels.maturity
    if maturity is None:
        raise ConfigError(
            'encoding.clock = "application" needs labels.maturity, the age by which outcomes are '
            "in: younger cohorts show their bad loans first, so they are left out"
        )
    for window in config.population_windows:
        _refuse(
            window.kind == "span" and window.size <= maturity,
            f'with clock = "application" no label could ever be in the window {window.name}: '
            f"applications leave it before labels.maturity ({spell(maturity)}). Lengthen it",
        )


def _alerts(config: Config) -> None:
    alerts = config.alerts
    _refuse(
        "flags" in config.outputs and not alerts.enabled,
        'the output "flags" comes from the detectors, which alerts.enabled = false turns off',
    )
    _refuse(
        not 0 < alerts.fast <= alerts.slow,
        "alerts.fast must be longer than 0s, and no longer than alerts.slow",
    )
    _refuse(
        alerts.baseline < 2 * (alerts.slow + alerts.quiet),
        "alerts.baseline must be at least twice alerts.slow and alerts.quiet together: "
        + spell(2 * (alerts.slow + alerts.quiet)),
    )
    _refuse(
        alerts.false_alerts * _FEWEST_PER_FALSE_ALERT > alerts.per_applications,
        f"alerts.false_alerts can be at most 1 per {_FEWEST_PER_FALSE_ALERT} applications",
    )


def _topics(config: Config) -> None:
    kafka = config.kafka
    inputs = [kafka.applications, kafka.labels]
    outputs = [kafka.encodings, kafka.rejects, kafka.alerts, kafka.warnings]
    for topic, count in Counter(inputs + outputs).items():
        _refuse(count > 1, f"the topic {topic!r} is named twice in [kafka]; each needs its own")


def _retention(config: Config) -> None:
    retention = config.state.retention
    if retention is None:
        return
    for window in config.windows + config.population_windows:
        _refuse(
            window.kind in ("all", "each"),
            f"state.retention would cut into the window {window.name}, which has no far edge",
        )
    if config.events.forget_after is None:
        raise ConfigError(
            "state.retention needs events.forget_after: without it any application, however old, "
            "can still get a label"
        )
    needed = config.lifetime + config.events.max_lateness
    _refuse(
        retention < needed,
        f"state.retention must be at least {spell(needed)}: forget_after, plus the longest window "
        "or horizon, plus lag and max_lateness"
        + (", and all that the detectors of [alerts] remember" if config.alerts.enabled else ""),
    )
