"""Encode whole files or tables: load everything, then answer each application in time order."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from stream_te.alerts.frames import one_per_episode
from stream_te.batch.inputs import Chunk, Inputs, MaturityCheck
from stream_te.batch.ordering import in_input_order
from stream_te.batch.summary import Summary
from stream_te.columns.batches import Applications, Labels
from stream_te.columns.compiled import Array
from stream_te.columns.text import Text
from stream_te.config import Config
from stream_te.core import admission as verdict
from stream_te.core.ledger import Admitted, Ledger, blank_labels
from stream_te.core.store import ASKED
from stream_te.core.tape import NewRows, Tape
from stream_te.engine.assembly import Assembler
from stream_te.engine.threads import Shards
from stream_te.engine.verdicts import blame_applications, label_fault
from stream_te.errors import BadRecordError, InputError, Reject
from stream_te.formats.categories import Categories
from stream_te.formats.cells import series_strings
from stream_te.formats.faults import Faults
from stream_te.formats.spelling import respell
from stream_te.formats.times import time_series

ORPHAN = "orphan_label"
_SET_ASIDE = -1
_ASKED_AT_ONCE = 480_000
_SORTED_AT_ONCE = 400_000


class Backfill:
    """Bad records go to `on_reject`; without one the first raises `BadRecordError`.

    A label without an application stops nothing, since a labels file often covers more loans.
    `on_progress` hears of each row as it is read, and again as it is answered. With
    `counts_spellings` the summary has the merged spellings, which takes another look at the input.
    """

    def __init__(
        self,
        config: Config,
        inputs: Inputs,
        *,
        keep: Sequence[str] = (),
        on_reject: Callable[[Reject], None] | None = None,
        on_progress: Callable[[int], None] = lambda _: None,
        counts_spellings: bool = False,
    ) -> None:
        self._config, self._inputs = config, inputs
        self._on_reject, self._on_progress = on_reject, on_progress
        self._keep = [
            name for name in keep if name not in (config.events.id_field, config.events.time)
        ]
        for name in set(self._keep) & set(config.output_names):
            raise InputError(f"cannot keep the column {name!r}: an output has that name")
        self.summary = Summary()
        self.ledger = Ledger(config)
        self.ledger.reserve(inputs.applications.height)
        self._shards = Shards(config, inputs.threads, inputs.applications.height)
        self._assembler = Assembler(config, self._shards.recipes)
        self._maturity_check = MaturityCheck(config, inputs.labels or inputs.applications)
        self._labelled = np.zeros(inputs.applications.height, bool)
        self._row_of = np.full(inputs.applications.height, _SET_ASIDE, np.int32)
        self._id_bytes = 0
        self._never_respelled = set(range(len(config.fields)) if counts_spellings else ())
        self._counts_spellings = counts_spellings
        self._refusals = Faults()
        self._alerts: list[pl.DataFrame] = []

    def written(self) -> Array:
        """Whether each input row is in the output, once `frames` is used up."""
        written: Array = self._row_of != _SET_ASIDE
        return written

    def frames(self) -> Iterator[pl.DataFrame]:
        """The output in input order, as one frame or more."""
        for _ in self._shards.obey(self._load()):
            pass
        summary = self.summary
        summary.applications = self.ledger.store.size
        summary.pending = summary.applications - int(np.count_nonzero(self._labelled))
        if summary.orphan_labels and summary.applications and not summary.labels:
            raise InputError(
                f"none of the {summary.orphan_labels:,} labels has the id of an application; "
                f"check events.id ({self._config.events.id_field!r}) in both files"
            )
        positions = None if self.written().all() else np.flatnonzero(self.written())
        rows = self._row_of if positions is None else self._row_of[positions]
        kept, order = self._kept_columns(), self.ledger.finish_loading()
        answers = self._answers(order)
        for start, values in in_input_order(answers, order, rows, self._assembler.schema):
            part = np.arange(start, start + values.height)
            yield self._output(
                part if positions is None else positions[part], rows[part], values, kept
            )
        if self._counts_spellings:
            self._count_spellings()

    def episodes(self) -> pl.DataFrame:
        """One row for each episode, once `frames` is used up, if the config `reports_alerts`."""
        return one_per_episode(self._alerts)

    def _count_spellings(self) -> None:
        modes = Categories(self._config).modes
        for index, name in enumerate(self._config.fields):
            merged = 0
            if index not in self._never_respelled:
                column = self._inputs.applications.select([name]).unique().collect().to_series()
                raw = Text.from_series(series_strings(column))
                spelled = respell([raw], len(raw), modes[index : index + 1])[0].to_series()
                spelled = spelled.filter(spelled != "")
                merged = len(spelled) - spelled.n_unique()
            self.summary.merged_spellings[name] = merged

    def _load(self) -> Iterator[NewRows]:
        for chunk in self._inputs.chunks():
            admitted = None
            if chunk.applications is not None:
                admitted = self._add_applications(chunk, chunk.applications)
            if chunk.labels is not None:
                self._add_labels(chunk, chunk.labels, admitted)
            for reject in chunk.rejects():
                self._reject(reject)
            self._on_progress(chunk.table.height)
            if admitted:
                yield admitted.new
            self._sort_labels_so_far()

    def _sort_labels_so_far(self) -> None:
        """While the shards have work; at the end they would wait. By shares, to merge little."""
        sweep = self.ledger.sweep
        if sweep.known.end - sweep.known.size > max(_SORTED_AT_ONCE, sweep.known.size // 4):
            sweep.settle()

    def _add_applications(self, chunk: Chunk, batch: Applications) -> Admitted:
        admitted = self.ledger.load_applications(batch)
        blame_applications(self._config, batch, admitted, chunk.table.faults)
        self._id_bytes += batch.ids.byte_count
        answered = admitted.verdicts != verdict.CONFLICT
        self._row_of[chunk.start + batch.usable[answered]] = admitted.rows[answered]
        self._never_respelled = {
            index
            for index in self._never_respelled
            if batch.fields[index].equals(batch.categories.column(index))
        }
        return admitted

    def _add_labels(self, chunk: Chunk, batch: Labels, beside: Admitted | None) -> None:
        faults, ledger = chunk.table.faults, self.ledger
        if beside is None or chunk.applications is None:
            labels = ledger.new_labels(batch, np.arange(chunk.table.height))
        else:
            rows = np.empty(chunk.table.height, np.int64)
            rows[chunk.applications.usable] = beside.rows
            usable = faults.others(batch.usable)
            labels = blank_labels(len(usable))
            labels["row"], labels["ticket"] = rows[usable], usable
            labels["known"], labels["value"] = batch.known[usable], batch.values[usable]
        joined = ledger.add_labels(labels)
        self.summary.labels += joined.counts[verdict.ACCEPTED]
        self.summary.orphan_labels += joined.counts[verdict.NO_APPLICATION]
        if joined.counts[verdict.ACCEPTED] < len(labels):
            bad = labels["verdict"] > verdict.REPEAT
            if self._on_reject is None:
                bad &= labels["verdict"] != verdict.NO_APPLICATION
            for code, at in zip(
                labels["verdict"][bad], labels["ticket"][bad].tolist(), strict=True
            ):
                faults[at] = label_fault(self._config, code, batch.ids[at], batch.known[at])
            labels = labels[labels["verdict"] <= verdict.REPEAT]
        self._labelled[labels["row"]] = True
        self._maturity_check.see(labels, ledger.store.records["time"])

    def _reject(self, reject: Reject) -> None:
        if self._on_reject is None:
            raise BadRecordError([reject])
        self.summary.rejected += reject.kind != ORPHAN
        self._on_reject(reject)

    def _tapes(self, order: Array) -> Iterator[Tape]:
        for start in range(0, len(order), _ASKED_AT_ONCE):
            rows = order[start : start + _ASKED_AT_ONCE].astype(np.int64)
            yield from self.ledger.tapes(rows, np.full(len(rows), ASKED, np.int8))

    def _answers(self, order: Array) -> Iterator[pl.DataFrame]:
        for tape, values in self._shards.obey(self._tapes(order)):
            self.summary.fell_back.update(self._assembler.fallbacks(values))
            for query, fault in self._assembler.refusals(values).items():
                self._refusals[int(tape.rows[query])] = fault
            if any(part.alerts for part in values):
                self._alerts.append(self._assembler.alerts(values))
            self._on_progress(len(tape.rows))
            yield self._assembler.frame(values)

    def _kept_columns(self) -> pl.DataFrame:
        """The columns to keep, and the ids if they are numbers or were read as they stand."""
        source, id_field = self._inputs.applications, self._config.events.id_field
        ids = source.select([id_field])
        id_type = ids.collect_schema().get(id_field, pl.Null())
        as_they_stand = id_type.is_numeric()
        if id_type == pl.String and source.typed and isinstance(source.frame, pl.DataFrame):
            # Reading an id can only shorten it.
            length = ids.select(pl.first().str.len_bytes().cast(pl.Int64).sum()).collect().item()
            as_they_stand = length == self._id_bytes
        return source.carried([id_field] * as_they_stand + self._keep)

    def _output(
        self, positions: Array, rows: Array, values: pl.DataFrame, kept: pl.DataFrame
    ) -> pl.DataFrame:
        events, store = self._config.events, self.ledger.store
        if self._refusals:
            refused = np.array([row in self._refusals for row in rows.tolist()], bool)
            for position, row in zip(positions[refused], rows[refused].tolist(), strict=True):
                self._reject(self._inputs.applications.reject(int(position), self._refusals[row]))
            self._row_of[positions[refused]] = _SET_ASIDE
            positions, rows, values = positions[~refused], rows[~refused], values.filter(~refused)
        others = kept
        if kept.width:
            unbroken = len(positions) and positions[-1] - positions[0] < len(positions)
            others = kept.slice(positions[0], len(positions)) if unbroken else kept[positions]
        if events.id_field in others:
            ids = others[events.id_field]
        elif self._inputs.numbered:
            ids = pl.Series(events.id_field, positions + 1)
        else:
            ids = store.ids_of(rows).to_series(events.id_field)
        times = time_series(events.time, store.records["time"][rows])
        self.summary.rows += len(rows)
        return pl.DataFrame([ids, times, *values, *(others[name] for name in self._keep)])
