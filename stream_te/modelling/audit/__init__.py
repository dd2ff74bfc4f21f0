"""Checks of features and their encodings, for a model review."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_te import __version__
from stream_te.config import Config, ConfigSource
from stream_te.errors import ConfigError, Reject
from stream_te.formats.times import iso
from stream_te.modelling.audit import checks, schemes
from stream_te.modelling.audit.page import render
from stream_te.modelling.audit.study import FAIL, PASS, SKIP, WARN, Served, Study, worst
from stream_te.modelling.audit.timing import label_delay, stability
from stream_te.modelling.history import History
from stream_te.modelling.ranking import appraise


@dataclass(frozen=True)
class Audit:
    """`findings` is plain data, and the page shows nothing else."""

    findings: dict[str, Any]

    @property
    def failed(self) -> bool:
        return bool(self.findings["verdict"] == FAIL)

    def to_json(self) -> str:
        return json.dumps(self.findings, ensure_ascii=False, allow_nan=False, indent=1) + "\n"

    def to_html(self) -> str:
        return render(self.findings)


def run_audit(
    applications: Any,
    labels: Any = None,
    config: ConfigSource = "te.toml",
    *,
    on_reject: Callable[[Reject], None] | None = None,
    encoding: str | None = None,
) -> Audit:
    """Backfill the inputs, which are those of `stream_te.backfill`, and judge each `te` column."""
    config = Config.load(config)
    if config.labels.numeric:
        raise ConfigError('the audit judges bad rates, so it cannot take labels.kind = "numeric"')
    counted = config.replace(encoding={"outputs": ["te", "n", "risk"]})
    study = Study(History(counted, applications, labels, on_reject=on_reject, encoding=encoding))
    encodings = [
        _encoding(Served(study, feature, window))
        for feature in config.features
        for window in feature.windows
    ]
    overall = {"flattery": schemes.compare(study), "label_delay": label_delay(study)}
    verdicts = [_verdict(name, None, found) for name, found in overall.items()]
    for own in encodings:
        verdicts += [_verdict(name, own["name"], found) for name, found in own["checks"].items()]
    statuses = Counter(verdict["status"] for verdict in verdicts)
    findings = {
        "verdict": worst(statuses),
        "counts": {status: statuses[status] for status in (FAIL, WARN, PASS, SKIP)},
        "verdicts": verdicts,
        "data": _data(study),
        **overall,
        "encodings": encodings,
        "settings": config.value_settings,
        "version": __version__,
    }
    return Audit(_plain(findings))


def _encoding(served: Served) -> dict[str, Any]:
    return {
        "name": served.name,
        "feature": served.feature.name,
        "window": served.window.name,
        **appraise(served.codes, served.study.outcomes),
        "checks": {
            "distribution": checks.distribution(served),
            "order": checks.order(served),
            **stability(served),
            "coverage": checks.coverage(served),
            "leakage": checks.leakage(served),
        },
    }


def _verdict(check: str, encoding: str | None, found: dict[str, Any]) -> dict[str, Any]:
    return {"check": check, "encoding": encoding, **{k: found[k] for k in ("status", "summary")}}


def _data(study: Study) -> dict[str, Any]:
    history, evidence = study.history, study.evidence
    return {
        "applications": len(history.times),
        "labelled": evidence.n.sum(),
        "bads": evidence.s.sum(),
        "settled": len(study.settled),
        "rejected": history.summary.rejected,
        "orphan_labels": history.summary.orphan_labels,
        "first": iso(history.times.min()),
        "last": iso(history.times.max()),
        "later_from": iso(study.split),
        "months": study.month_names,
    }


def _plain(value: Any) -> Any:
    """Python's own types, with null for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if value != value else value
