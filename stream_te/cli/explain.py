"""`stream-te explain`."""

import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from stream_te.cli import printable
from stream_te.config import Config
from stream_te.journal.explain import Explanation, explain

_LABELS_SHOWN = 5


def main(options: Namespace) -> None:
    explanation = explain(Path(Config.load(options.config).state.dir), options.id)
    if options.json:
        print(json.dumps(explanation, indent=2))
    else:
        print(*map(printable, _lines(explanation)), sep="\n")


def _lines(explanation: Explanation) -> Iterator[str]:
    yield "Application {id!r}, applied {time}, answered in step {step}".format_map(explanation)
    yield "Cutoff {cutoff}: only labels known before it, and read by then, count.".format_map(
        explanation
    )
    if explanation["stale"]:
        yield "The answer was stale: a partition had stalled."
    if explanation["refused"]:
        yield f"It went to the rejects topic: {explanation['refused']}."
    if flags := explanation["served"].get("flags"):
        yield f"Flags: {', '.join(flags)}"
    for name, feature in explanation["features"].items():
        yield f"\n{name} = {_category(feature)}"
        for window, part in feature["windows"].items():
            yield f"  window {window}: te = {part['te']}"
            yield from ("    " + line for line in _window_lines(part))
        if "risk" in feature:
            yield "  risk = {value}, from the applications of the last {horizon}".format_map(
                feature["risk"]
            )


def _window_lines(part: Explanation) -> Iterator[str]:
    yield "n = {n}, sum = {sum}".format_map(part)
    origin = "" if part["global_rule"] == "mean" else ": too few, so the prior"
    yield "global mean = {global_mean} (n = {global_n}, sum = {global_sum}{0})".format(
        origin, **part
    )
    for parent in part["parents"]:
        yield f"parent {parent['feature']} = {_category(parent)}: n = {parent['n']}, sum = {parent['sum']}"
    yield "rule: {rule} (smoothing {smoothing:g}, min_samples {min_samples})".format_map(part)
    for label in reversed(part["labels"][-_LABELS_SHOWN:]):
        yield "label {value} of {id!r}, first known {first_known_at}".format_map(label)
    if part["n"] > _LABELS_SHOWN:
        yield f"and {part['n'] - _LABELS_SHOWN:,} older labels, which --json lists"


def _category(part: Explanation) -> str:
    return "(missing)" if part["category"] is None else repr(part["category"])
