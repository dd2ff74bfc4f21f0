"""Past applications and labels from files, for a warm start."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from stream_te.batch.backfill import Backfill
from stream_te.batch.inputs import Chunk, Inputs
from stream_te.config import Config
from stream_te.errors import InputError
from stream_te.formats.times import time_series
from stream_te.journal import coverage
from stream_te.journal.tables import FIELD_PREFIX
from stream_te.journal.writer import Journal


@dataclass(frozen=True)
class History:
    applications: Path
    labels: Path | None = None
    encoding: str | None = None

    @cached_property
    def checksum(self) -> str:
        digests = []
        for path in filter(None, (self.applications, self.labels)):
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest()[:32])
        return "+".join(digests)

    def check(self, config: Config) -> None:
        """Go through the files as a backfill does, so that nothing is loaded from a bad one."""
        plain = config.replace(encoding={"outputs": ["n"], "unknown": "global"})
        for _ in Backfill(plain, self._inputs(plain), on_reject=None).frames():
            return

    def chunks(self, config: Config) -> Iterator[Chunk]:
        return self._inputs(config).chunks()

    def fill(self, config: Config, journal: Journal, gaps: list[coverage.Gap]) -> None:
        """Give the journal's applications the fields that a new feature needs."""
        names = [FIELD_PREFIX + name for name in config.fields]
        known = pl.concat(
            pl.DataFrame(
                [
                    *(batch.ids.to_series("id"), time_series("time", batch.times)),
                    *(text.to_series(name) for text, name in zip(batch.fields, names, strict=True)),
                ]
            )
            for chunk in self.chunks(config)
            if (batch := chunk.applications)
        ).unique(["id", "time"])
        filled = []
        for gap in gaps:
            added = [FIELD_PREFIX + name for name in gap.fields]
            table = gap.applications.join(
                known.select("id", "time", *added), ["id", "time"], "left", maintain_order="left"
            )
            filled.append((gap, table, table.filter(table[added[0]].is_null() & gap.needed())))
        if unmatched := [rest.select("time") for _, _, rest in filled if rest.height]:
            where = f"the journal and {self.applications} have"
            raise coverage.lacking(gaps[0].fields, pl.concat(unmatched), where)
        for gap, table, _ in filled:
            journal.rewrite(gap.segment, "applications", table.fill_null(""))

    def _inputs(self, config: Config) -> Inputs:
        inputs = Inputs(config, self.applications, self.labels, encoding=self.encoding)
        if inputs.numbered:
            raise InputError(
                f"{self.applications} has no column {config.events.id_field!r} (events.id); "
                "without ids, what is also on the topics would count twice"
            )
        return inputs
