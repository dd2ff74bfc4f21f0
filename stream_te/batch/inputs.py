"""Files of applications and labels, checked against the settings and decoded in chunks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from stream_te.columns.batches import NO_TIME, VOID, Applications, Labels
from stream_te.columns.compiled import Array
from stream_te.columns.text import Text
from stream_te.config import Config
from stream_te.config.spans import spell
from stream_te.core.admission import ACCEPTED, judge_timing, label_spans
from stream_te.engine.threads import ahead, cores_for
from stream_te.engine.verdicts import label_fault
from stream_te.errors import InputError, Reject
from stream_te.formats.decoder import Decoder, application_names, clock, label_names
from stream_te.formats.readers import open_source
from stream_te.formats.sources import Source
from stream_te.formats.tables import FrameTable

_ROW_NUMBER_DIGITS = 10


@dataclass(slots=True)
class Chunk:
    """Rows of `source` from `start` on. A single file gives both applications and labels."""

    source: Source
    start: int
    table: FrameTable
    applications: Applications | None
    labels: Labels | None

    def rejects(self) -> Iterator[Reject]:
        for at, fault in sorted(self.table.faults.items()):
            yield self.source.reject(self.start + at, fault, self.table.record(at))


class Inputs:
    def __init__(
        self,
        config: Config,
        applications: Any,
        labels: Any = None,
        *,
        keep: Sequence[str] = (),
        encoding: str | None = None,
    ) -> None:
        self._config, events = config, config.events
        self._names = [*application_names(config), *keep]
        if labels is None:
            self._names += label_names(config)[1:]
        carried = set(keep) - {*application_names(config), *label_names(config)}
        self.applications = open_source(
            applications, "applications", self._names, encoding, carried
        )
        self.labels = (
            None if labels is None else open_source(labels, "labels", label_names(config), encoding)
        )
        self.numbered = (
            labels is None and events.id is None and self.applications.find(events.id_field) is None
        )
        """Whether row numbers stand in for ids."""
        self.applications.require(
            ({} if self.numbered else {events.id_field: "events.id"})
            | {events.time: "events.time"}
            | dict.fromkeys(config.fields, "encoding.features")
            | dict.fromkeys(events.entity_fields, "events.entity")
            | dict.fromkeys(keep, "to keep")
        )
        wanted = {
            events.label: "events.label" + (", as no labels file is given" * (labels is None))
        }
        if events.label_time:
            wanted[events.label_time] = "events.label_time"
        if self.labels:
            wanted[events.label_id_field] = "events.id"
        (self.labels or self.applications).require(wanted)
        self.rows = self.applications.height + (self.labels.height if self.labels else 0)
        self.threads = cores_for(self.rows)
        self._now = clock()

    def chunks(self) -> Iterator[Chunk]:
        """All applications, then the labels of a second file."""
        sources = [(self.applications, self._names)]
        if self.labels:
            sources.append((self.labels, list(label_names(self._config))))
        for source, names in sources:
            decoder = Decoder(self._config, partial(self._time_columns, source))
            yield from ahead(
                partial(self._decode, source, decoder), source.tables(names), self.threads
            )

    def _time_columns(self, source: Source, first: str) -> Iterable[Text]:
        events = self._config.events
        for column in source.collect([first, events.time, events.label_time_field]):
            if column.dtype in (pl.String, pl.Categorical, pl.Enum):
                yield Text.from_series(column.cast(pl.String))

    def _decode(self, source: Source, decoder: Decoder, piece: tuple[int, FrameTable]) -> Chunk:
        start, table = piece
        if source is self.labels:
            return Chunk(source, start, table, None, decoder.labels(table, self._now))
        if self.numbered:
            # Padded, so that their bytes sort as the numbers do.
            numbers = pl.int_range(start + 1, start + 1 + table.height).cast(pl.String)
            named = numbers.str.zfill(_ROW_NUMBER_DIGITS).alias(self._config.events.id_field)
            table.frame = table.frame.with_columns(named)
        applications = decoder.applications(table, self._now)
        if self.labels:
            return Chunk(source, start, table, applications, None)
        labels = decoder.labels(table, self._now, applications.ids)
        self._judge_beside(applications, labels, table)
        applications.usable = table.faults.others(applications.usable)
        return Chunk(source, start, table, applications, labels)

    def _judge_beside(self, applications: Applications, labels: Labels, table: FrameTable) -> None:
        """A row with a bad label is a bad record as a whole, so find out before admitting it."""
        config, verdicts = self._config, np.empty(table.height, np.int8)
        maturity, forget_after = label_spans(config)
        judge_timing(
            applications.times, labels.known, labels.values, maturity, forget_after, verdicts
        )
        for at in labels.usable[verdicts[labels.usable] != ACCEPTED].tolist():
            label_id = labels.ids[at].lstrip("0") if self.numbered else labels.ids[at]
            table.faults[at] = label_fault(config, verdicts[at], label_id, labels.known[at])


class MaturityCheck:
    """Refuses untimed goods beside timed labels that come later than they are taken to."""

    def __init__(self, config: Config, source: Source) -> None:
        self._maturity, self._name = config.labels.maturity, source.name
        self._applies = self._maturity is not None and config.labels.unlabelled != "good"
        self._untimed_good = self._timed_later = False

    def see(self, labels: Array, times: Array) -> None:
        """`labels` are stored ones, and `times` has the time of each row."""
        if not self._applies or self._maturity is None:
            return
        known, values = labels["known"], labels["value"]
        self._untimed_good |= bool(((known == NO_TIME) & (values == 0)).any())
        later = (known > times[labels["row"]] + self._maturity) & (values != VOID)
        self._timed_later |= bool(later.any())
        if self._untimed_good and self._timed_later:
            raise InputError(
                f"{self._name} would leak: its good labels have no time, so they count at "
                f"labels.maturity ({spell(self._maturity)}), while other labels come later than "
                "that. At maturity only the loans that never fail would count. Set "
                'labels.unlabelled = "good", so that every loan counts as good until it fails'
            )
