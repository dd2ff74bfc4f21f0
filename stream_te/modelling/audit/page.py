"""The findings as one page, with no script and nothing to fetch."""

import json
import unicodedata
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from stream_te.modelling.audit import charts

_TITLES = {
    "flattery": "K-fold against later data",
    "label_delay": "Label delay",
    "distribution": "Distribution",
    "order": "Order",
    "stability": "Stability",
    "psi": "PSI",
    "coverage": "Coverage",
    "leakage": "Leakage",
}
_LONGEST_NAME = 80
_LONGEST_SETTINGS = 6000


def render(findings: dict[str, Any]) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"shown": _shown, "figure": _figure}
    templates.globals |= {"charts": charts, "titles": _TITLES}
    settings = json.dumps(findings["settings"], ensure_ascii=False, indent=1)
    if len(settings) > _LONGEST_SETTINGS:
        settings = settings[:_LONGEST_SETTINGS] + "\n… the JSON file has the rest"
    return templates.get_template("report.html").render(findings, settings=settings)


def _shown(name: str) -> str:
    """A name that fits a cell, with characters that would vanish or turn the text spelled out."""
    short = name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "…"
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf") else c for c in short)


def _figure(value: float | None, pattern: str = ".3f") -> str:
    return "n/a" if value is None else format(value, pattern)
