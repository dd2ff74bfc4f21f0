"""A backfill that keeps what it read: each application's categories, time, labels and values."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from stream_te.batch.backfill import Backfill
from stream_te.batch.inputs import Chunk, Inputs
from stream_te.columns.batches import IMPLIED_GOOD, NEVER, NO_TIME
from stream_te.columns.compiled import Array
from stream_te.config import Config
from stream_te.core.ledger import blank_labels
from stream_te.errors import InputError, Reject
from stream_te.modelling.settings import with_features
from stream_te.modelling.targets import Evidence
from stream_te.modelling.vocabulary import Vocabulary

_BLOCKS = 50
_SETTLED_SHARE = 0.9


class _CodedInputs(Inputs):
    """Notes the categories and the last stated time of each chunk on its way to the backfill."""

    def __init__(self, config: Config, applications: Any, labels: Any, encoding: str | None):
        super().__init__(config, applications, labels, encoding=encoding)
        self.vocabulary = Vocabulary(config)
        self.codes = self.vocabulary.blank(self.applications.height)
        self.last_label = NO_TIME

    def chunks(self) -> Iterator[Chunk]:
        for chunk in super().chunks():
            if chunk.applications is not None:
                cells = chunk.applications.categories
                self.vocabulary.fill(self.codes, chunk.start, cells, add=True)
            if chunk.labels is not None:
                known = chunk.labels.known[chunk.labels.usable]
                self.last_label = int(known.max(initial=self.last_label))
            yield chunk


class History:
    """One row per application, in input order. A repeat of an application is not a row.

    `positions` are the rows' places in the input, and `served` has their values.
    """

    def __init__(
        self,
        config: Config,
        applications: Any,
        labels: Any = None,
        *,
        on_reject: Callable[[Reject], None] | None = None,
        encoding: str | None = None,
    ) -> None:
        self.config = config = answering_all(config)
        inputs = _CodedInputs(config, applications, labels, encoding)
        job = Backfill(config, inputs, on_reject=on_reject)
        self.served = pl.concat(job.frames())
        self.positions = np.flatnonzero(job.written())
        self.summary, self._ledger = job.summary, job.ledger
        store, key = job.ledger.store, pl.struct(config.events.id_field, config.events.time)
        if not store.size:
            raise InputError(f"{inputs.applications.name} holds no usable application")
        if store.size < self.served.height:
            first = self.served.select(key.is_first_distinct()).to_series()
            self.served, self.positions = (
                self.served.filter(first),
                self.positions[first.to_numpy()],
            )
        self.vocabulary = inputs.vocabulary
        self.codes = {column: codes[self.positions] for column, codes in inputs.codes.items()}
        self.times: Array = store.records["time"][: store.size].copy()
        self.end = max(int(self.times.max()), inputs.last_label)
        """The last time that the data states."""
        if config.labels.unlabelled == "good":
            # The ledger has implied goods only up to the last application.
            matured = np.flatnonzero(self.times + job.ledger.maturity <= self.end)
            goods = blank_labels(len(matured))
            goods["row"], goods["value"] = matured, IMPLIED_GOOD
            job.ledger.store_labels(goods, 0, NO_TIME)

    def evidence(self, cutoff: int = NEVER) -> Evidence:
        """Each row's label as it stood just before the cutoff."""
        standings = self._ledger.store.standings(cutoff, 0)
        return Evidence(standings["n"].copy(), standings["s"].copy())

    def label_delays(self) -> Array:
        """Microseconds from each application to its first label; meaningless without one."""
        delays: Array = self._ledger.store.standings(NEVER, 0)["first"] - self.times
        return delays

    def settled(self, evidence: Evidence, before: int = NEVER) -> Array:
        """The labelled rows before a time, in time order, less the newest if many still wait.

        Bad loans tend to show first, so the labelled part of a young cohort is no fair sample.
        """
        rows = np.flatnonzero(self.times < before)
        rows = rows[np.argsort(self.times[rows], kind="stable")]
        blocks = np.array_split(rows, np.clip(len(rows) // 50, 1, _BLOCKS))
        shares = np.array([evidence.n[block].sum() / max(len(block), 1) for block in blocks])
        last = np.flatnonzero(shares >= _SETTLED_SHARE * np.quantile(shares, 0.9))[-1]
        rows = np.concatenate(blocks[: last + 1])
        labelled: Array = rows[evidence.n[rows] > 0]
        return labelled


def answering_all(config: Config) -> Config:
    """The same settings, except that no unknown category is an error."""
    refusing = [feature.name for feature in config.features if feature.unknown == "error"]
    return with_features(config, {name: {"unknown": "global"} for name in refusing})
