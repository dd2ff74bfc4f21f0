"""Where one application's values came from."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from stream_te.columns.compiled import Array
from stream_te.config import Config
from stream_te.config.features import Column, Feature
from stream_te.config.spans import Window, spell
from stream_te.core.ledger import Ledger
from stream_te.core.recipes import share_out
from stream_te.core.shard import Shard
from stream_te.core.store import DONE, HISTORY
from stream_te.core.tape import NewRows, Tape
from stream_te.engine.assembly import Assembler, Questions
from stream_te.errors import InputError
from stream_te.formats.spelling import TRIM, respell_values
from stream_te.formats.times import iso, time_series
from stream_te.formats.writers import with_iso_times
from stream_te.journal.manifest import Segment
from stream_te.journal.replay import Replay
from stream_te.journal.snapshot import Snapshot

Explanation = dict[str, Any]


def explain(folder: Path, application_id: str) -> Explanation:
    """The latest answer for this id, under the settings that were in force then."""
    snapshot = Snapshot(folder)
    (wanted,) = respell_values([application_id], TRIM)
    segment, index, answer = _find_answer(snapshot, wanted)
    config = Config(segment.settings)
    ledger, (recipes,) = Ledger(config), share_out(config, 1)
    replay, shard, assembler = (
        Replay(config, snapshot, ledger),
        Shard(recipes),
        Assembler(config, [recipes]),
    )
    categories: list[pl.DataFrame] = []
    for own in snapshot.segments[: snapshot.segments.index(segment) + 1]:
        for order in replay.segment(own, index + 1 if own is segment else None):
            values = shard.obey(order)
            if isinstance(order, NewRows):
                columns = map(order.categories.column, range(len(config.columns)))
                categories.append(
                    pl.DataFrame([c.to_series(f"c{i}") for i, c in enumerate(columns)])
                )
            elif isinstance(order, Tape) and values and len(order.rows):
                last = order, values
    tape, values = last
    time, deleted = int(tape.times[-1]), snapshot.manifest.deleted
    if deleted and time < deleted.reproducible_from:
        raise InputError(
            f"{wanted!r} applied at {iso(time)}, and retention has left enough to reproduce "
            f"answers from {iso(deleted.reproducible_from)} on"
        )
    final = np.array([len(tape.rows) - 1])
    (served,) = assembler.records(Questions.of(ledger, tape), [values], final)
    evidence = _Evidence(config, ledger, pl.concat(categories), int(tape.rows[-1]))
    refusal = assembler.refusals([values]).get(len(tape.rows) - 1)
    return {
        "id": wanted,
        "time": iso(time),
        "cutoff": iso(evidence.cutoff),
        "step": answer["step"],
        "stale": answer["stale"],
        "refused": refusal and refusal.cause,
        "served": served,
        "features": {
            feature.name: evidence.of_feature(feature, served) for feature in config.features
        },
        "settings": segment.settings,
    }


def _find_answer(snapshot: Snapshot, wanted: str) -> tuple[Segment, int, dict[str, Any]]:
    tables = snapshot.whole("applications", ["number", "id", "status"])
    found = [row for table in tables for row in table.filter(id=wanted).to_dicts()]
    if not found:
        deleted = snapshot.manifest.deleted
        since = f"; retention has deleted those up to {iso(deleted.newest)}" if deleted else ""
        raise InputError(f"the journal in {snapshot.folder} has no application {wanted!r}{since}")
    own = pl.col("application").is_in([row["number"] for row in found]) & (
        pl.col("status") != HISTORY
    )
    for segment in reversed(snapshot.segments):
        answers = snapshot.table(segment, "answers").with_row_index().filter(own)
        if answers.height:
            return segment, answers["index"][-1], answers.row(-1, named=True)
    reasons = {
        HISTORY: "it was loaded as history",
        DONE: "it came later than events.max_lateness allows",
    }
    status = found[-1]["status"]
    reason = reasons.get(
        status, "it is waiting for its evidence" if status < HISTORY else reasons[HISTORY]
    )
    raise InputError(f"the application {wanted!r} has no answer: {reason}")


class _Evidence:
    """Every slot that the answer could see, oldest first, to list those in each window."""

    def __init__(self, config: Config, ledger: Ledger, categories: pl.DataFrame, row: int) -> None:
        self._config, self._own = config, categories.row(row, named=True)
        store = ledger.store
        times = store.records["time"][: store.size]
        self.cutoff = int(times[row]) - ledger.lag
        standings = store.standings(self.cutoff, ledger.sweep.ripening)
        rows: Array = np.flatnonzero(standings["slot"])
        places = times if ledger.layout.by_application else standings["first"]
        self._slots = (
            categories[rows]
            .with_columns(
                id=store.ids_of(rows).to_series(),
                applied_at=time_series("", times[rows]),
                first_known_at=time_series("", standings["first"][rows]),
                **{
                    name: pl.Series(column[rows])
                    for name, column in (
                        ("place", places),
                        ("n", standings["n"]),
                        ("s", standings["s"]),
                    )
                },
            )
            .sort("place", "id")
        )

    def of_feature(self, feature: Feature, served: dict[str, Any]) -> Explanation:
        explanation: Explanation = {
            "category": self._category(feature.column) or None,
            "windows": {
                window.name: self._in_window(feature, window, served) for window in feature.windows
            },
        }
        if f"{feature.name}_risk" in served:
            horizon = spell(self._config.risk_ages[-1])
            explanation["risk"] = {"value": served[f"{feature.name}_risk"], "horizon": horizon}
        return explanation

    def _in_window(self, feature: Feature, window: Window, served: dict[str, Any]) -> Explanation:
        config = self._config
        everyone = self._counted(self._window(self._slots, config.population_window(window)))
        own = self._of_category(feature, window)
        least = max(config.encoding.min_samples, 1)
        explanation = {
            "te": served.get(f"{feature.name}_te_{window.name}"),
            **self._tally(own),
            "global_mean": served.get(f"global_te_{window.name}"),
            **{f"global_{name}": value for name, value in self._tally(everyone).items()},
            "global_rule": "mean" if everyone.height >= least else "prior",
            "smoothing": feature.smoothing,
            "min_samples": feature.min_samples,
            "rule": self._rule(feature, own.height),
            "parents": [
                {"feature": parent.name, "category": self._category(parent.column) or None}
                | self._tally(self._of_category(parent, window))
                for parent in feature.lineage()[:-1]
            ],
        }
        value = pl.col("s") / config.labels.scale if config.labels.numeric else pl.col("s")
        labels = own.select("id", "applied_at", "first_known_at", value=value)
        return explanation | {"labels": with_iso_times(labels).to_dicts()}

    def _rule(self, feature: Feature, n: int) -> str:
        toward = "the parent's value" if feature.parent else "the global mean"
        if feature.missing != "category" and not self._category(feature.column):
            return f'missing = "{feature.missing}"'
        if n == 0 and feature.unknown != "global":
            return f'unknown = "{feature.unknown}"'
        if n < max(feature.min_samples, 1):
            return f"fallback to {toward}: n is under min_samples"
        return f"smoothed toward {toward}"

    def _name(self, column: Column) -> str:
        return f"c{self._config.columns.index(column)}"

    def _category(self, column: Column) -> str:
        return str(self._own[self._name(column)])

    def _of_category(self, feature: Feature, window: Window) -> pl.DataFrame:
        category = self._category(feature.column)
        same = (pl.col(self._name(feature.column)) == category) & bool(
            category or feature.missing == "category"
        )
        if window.kind == "each":
            return self._counted(self._slots.filter(same).tail(window.size))
        return self._counted(self._window(self._slots, window).filter(same))

    def _window(self, slots: pl.DataFrame, window: Window) -> pl.DataFrame:
        if window.kind == "span":
            return slots.filter(pl.col("place") >= self.cutoff - window.size)
        return slots.tail(window.size) if window.kind == "last" else slots

    def _counted(self, slots: pl.DataFrame) -> pl.DataFrame:
        for entity in self._config.excluded_entities:
            if own := self._category(entity):
                slots = slots.filter(pl.col(self._name(entity)) != own)
        return slots.filter(n=1)

    def _tally(self, evidence: pl.DataFrame) -> dict[str, float]:
        total, labels = int(evidence["s"].sum()), self._config.labels
        return {"n": evidence.height, "sum": total / labels.scale if labels.numeric else total}
