"""The values that a live job served, computed again from its journal."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import polars as pl

from stream_te.columns.batches import NO_TIME
from stream_te.config import Config
from stream_te.config.parse import suggestion
from stream_te.core.ledger import Ledger
from stream_te.core.recipes import share_out
from stream_te.core.store import HISTORY
from stream_te.core.tape import Order
from stream_te.engine.assembly import Assembler, Questions
from stream_te.engine.threads import Shards, cores_for
from stream_te.errors import InputError
from stream_te.formats.times import iso
from stream_te.journal import coverage
from stream_te.journal.manifest import Segment
from stream_te.journal.replay import Replay
from stream_te.journal.snapshot import Snapshot
from stream_te.journal.tables import FIELD_PREFIX


class Reproduction:
    """Each answer under the settings in force when it was given or, with `config`, under those.

    Either way it sees only the labels that had arrived by then.
    """

    def __init__(
        self, folder: Path, config: Config | None = None, keep: Sequence[str] = ()
    ) -> None:
        self._snapshot = snapshot = Snapshot(folder)
        eras = groupby(snapshot.segments, lambda segment: segment.settings)
        self._eras = [(Config(settings), list(segments)) for settings, segments in eras]
        deleted = snapshot.manifest.deleted
        self._start = deleted.reproducible_from if deleted else NO_TIME
        self.notes: list[str] = []
        if config is not None:
            self._recompute(config)
        elif not self._eras:
            raise InputError(f"the job in {folder} has not read anything yet")
        if len(self._eras) > 1:
            self.notes.append(
                "The settings changed along the way. Each row has those in force when it was "
                "served; --recompute applies one config to all."
            )
        if deleted:
            self.notes.append(
                f"Retention has left enough to reproduce answers from {iso(self._start)} on."
            )
        self._kept = self._kept_fields(keep)
        self.answers = sum(
            int((table["status"] != HISTORY).sum())
            for table in snapshot.whole("answers", ["status"])
        )
        self.written = 0

    def frames(self) -> Iterator[pl.DataFrame]:
        """The answers in the order that they were given, as one frame or more of one schema."""
        shapes = [Assembler(config, share_out(config, 1)).no_answers() for config, _ in self._eras]
        blank = pl.concat([*shapes, self._kept.clear()], how="diagonal")
        yield blank
        for config, segments in self._eras:
            for frame in self._era(config, segments):
                self.written += frame.height
                yield pl.concat([blank, frame], how="diagonal")

    def _era(self, config: Config, own: list[Segment]) -> Iterator[pl.DataFrame]:
        ledger, shards = Ledger(config), Shards(config, cores_for(self.answers))
        replay, assembler = (
            Replay(config, self._snapshot, ledger),
            Assembler(config, shards.recipes),
        )
        first_number = self._snapshot.deleted_rows("applications")
        for segment in self._snapshot.segments:
            if not own or segment.number > own[-1].number:
                return
            for tape, values in shards.obey(self._orders(replay, segment)):
                if segment.number >= own[0].number:
                    questions = Questions.of(ledger, tape)
                    queries = questions.served(assembler.refusals(values))
                    queries = queries[tape.times[queries] >= self._start]
                    frame = assembler.answers(questions, values, queries)
                    if self._kept.width:
                        frame = frame.hstack(
                            self._kept[ledger.serials(tape.rows[queries]) - first_number]
                        )
                    yield frame

    def _orders(self, replay: Replay, segment: Segment) -> Iterator[Order]:
        yield from filter(None, [replay.ledger.forget()])
        yield from replay.segment(segment)

    def _recompute(self, config: Config) -> None:
        snapshot = self._snapshot
        coverage.check_labels(config, snapshot)
        coverage.check_retention(config, snapshot)
        coverage.refuse_gaps(coverage.missing_fields(config, snapshot, all_answers=True))
        if deleted := snapshot.manifest.deleted:
            then = Config(deleted.settings)
            longer = (
                config.lifetime
                - then.lifetime
                + abs((then.events.forget_after or 0) - (config.events.forget_after or 0))
            )
            self._start += max(longer, 0)
        self._eras = [(config, snapshot.segments)]

    def _kept_fields(self, keep: Sequence[str]) -> pl.DataFrame:
        if not keep:
            return pl.DataFrame()
        fields = pl.concat(self._snapshot.whole("applications"), how="diagonal")
        known = [
            name.removeprefix(FIELD_PREFIX)
            for name in fields.columns
            if name.startswith(FIELD_PREFIX)
        ]
        for name in keep:
            if name not in known:
                raise InputError(
                    f"the journal holds only configured fields, not {name!r}: {suggestion(name, known)}"
                )
        return fields.select(
            pl.nth(fields.columns.index(FIELD_PREFIX + name)).replace("", None).alias(name)
            for name in keep
        )
