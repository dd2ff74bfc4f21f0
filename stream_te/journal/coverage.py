"""Whether the journal holds all the history that some settings need."""

from dataclasses import dataclass

import polars as pl

from stream_te.columns.batches import NO_TIME
from stream_te.config import Config
from stream_te.config.spans import spell
from stream_te.errors import StateError
from stream_te.formats.times import iso
from stream_te.journal.manifest import Segment
from stream_te.journal.snapshot import Snapshot
from stream_te.journal.tables import FIELD_PREFIX, numbers


@dataclass
class Gap:
    """A segment's applications, which lack `fields`. Those from `needed_from` on still matter."""

    segment: Segment
    applications: pl.DataFrame
    fields: list[str]
    needed_from: int

    def needed(self) -> pl.Series:
        return self.applications["time"].to_physical() >= self.needed_from


def check_labels(config: Config, snapshot: Snapshot) -> None:
    for segment in snapshot.segments:
        then, now = Config(segment.settings).labels, config.labels
        if (then.kind, then.scale) != (now.kind, now.scale):
            raise StateError(
                f"the journal's labels are stored as kind = {then.kind!r}, decimals = "
                f"{then.decimals}; keep those, or start a new group and state.dir with --history"
            )


def check_retention(config: Config, snapshot: Snapshot) -> None:
    """Refuse windows that reach into what retention has deleted."""
    deleted = snapshot.manifest.deleted
    if deleted is None:
        return
    then = Config(deleted.settings)
    largest = max((w.size for w in then.population_windows if w.kind == "last"), default=0)
    lacking = [
        f"the window {window.name}"
        for window in dict.fromkeys(config.windows + config.population_windows)
        if window.kind in ("all", "each") or (window.kind == "last" and window.size > largest)
    ]
    unforgotten = max(0, (then.events.forget_after or 0) - (config.events.forget_after or 0))
    reach = config.lifetime + unforgotten
    if config.events.forget_after is None:
        lacking.append("a job without events.forget_after")
    elif reach > then.lifetime and deleted.newest + reach >= _earliest_open(config, snapshot):
        lacking.append(f"windows and labels that reach back {spell(reach)}")
    if lacking:
        raise StateError(
            f"retention has deleted the {deleted.rows.get('applications', 0):,} applications up to "
            f"{iso(deleted.newest)}, which {' and '.join(lacking)} would need. Go back to the "
            "earlier settings, or start a new group and state.dir with --history"
        )


def missing_fields(config: Config, snapshot: Snapshot, *, all_answers: bool = False) -> list[Gap]:
    """Where fields lack that answers to come need or, with `all_answers`, that any answer does."""
    gaps, needed_from = [], None
    for segment in snapshot.segments:
        if set(config.fields) <= set(Config(segment.settings).fields):
            continue
        if needed_from is None:
            windows = config.windows + config.population_windows
            bounded = config.events.forget_after is not None and all(
                w.kind == "span" for w in windows
            )
            needed_from = (
                _earliest_open(config, snapshot) - config.lifetime
                if bounded and not all_answers
                else NO_TIME
            )
        table = snapshot.table(segment, "applications")
        gap = Gap(
            segment, table, [f for f in config.fields if FIELD_PREFIX + f not in table], needed_from
        )
        if gap.fields and gap.needed().any():
            gaps.append(gap)
    return gaps


def lacking(fields: list[str], applications: pl.DataFrame, where: str) -> StateError:
    times = numbers(applications["time"])
    return StateError(
        f"{where} no {', '.join(map(repr, fields))} for {len(times):,} applications from "
        f"{iso(times.min())} to {iso(times.max())}. Run once with --history and a file that has "
        "these applications with that column, or take the feature out again"
    )


def refuse_gaps(gaps: list[Gap]) -> None:
    if gaps:
        fields = list(dict.fromkeys(field for gap in gaps for field in gap.fields))
        needed = pl.concat(gap.applications.filter(gap.needed()).select("time") for gap in gaps)
        raise lacking(fields, needed, "the journal has")


def _earliest_open(config: Config, snapshot: Snapshot) -> int:
    """No application earlier than this can be waiting for an answer, or get one."""
    newest = NO_TIME
    for segment in reversed(snapshot.segments):
        answers = snapshot.table(segment, "answers", ["application"])
        if answers.height:
            last = answers["application"][-1]
            for table in snapshot.whole("applications", ["number", "time"]):
                newest = int(numbers(table.filter(number=last)["time"]).max(initial=newest))
            break
    return newest - config.events.max_lateness
