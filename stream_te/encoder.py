"""The live job inside the caller's process."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, overload

import numpy as np

from stream_te.columns.batches import NO_ROWS, Applications
from stream_te.columns.compiled import Array
from stream_te.config import Config, ConfigSource
from stream_te.core.admission import CONFLICT, REPEAT
from stream_te.core.ledger import Admitted
from stream_te.engine.local import Answered, LocalJob
from stream_te.engine.shortcut import Shortcut
from stream_te.engine.warm_up import warm_up_encoder
from stream_te.errors import BadRecordError, ConfigError, Reject
from stream_te.formats.decoder import application_names, label_names
from stream_te.formats.readers import is_pandas, like, open_source
from stream_te.formats.tables import FrameTable, Table, ValueTable
from stream_te.formats.writers import with_iso_times

_COUNTS = (
    *("applications", "repeated_applications", "late_applications", "answers"),
    *("labels", "repeated_labels", "late_labels", "pending_labels", "rejects"),
)


class Encoder:
    """Past-only encodings, one event or one batch at a time, with no broker.

    An application is answered at once, from the labels given so far that were known before its
    time. So give labels first; one that comes after an answer that it belonged in counts as late.
    A repeated application gets no second answer.

    A bad record goes to `on_reject`. Without one, the call does all its good records and then
    raises `BadRecordError`, whose `answers` has their answers.

    Answers have `flags` unless `outputs` leaves them out. With `alerts=True`, alert records and
    warnings for open loans gather too, until `take_alerts` and `take_warnings` are called.

    >>> encoder = Encoder({"encoding": {"features": ["job"], "min_samples": 1}})
    >>> _ = encoder.encode({"application_id": 1, "applied_at": "2024-01-01", "job": "driver"})
    >>> encoder.learn({"application_id": 1, "is_bad": True, "matured_at": "2024-02-01"})
    >>> answer = encoder.encode({"application_id": 2, "applied_at": "2024-03-01", "job": "driver"})
    >>> answer["job_n_180d"], answer["job_te_180d"]
    (1, 1.0)
    """

    def __init__(
        self,
        config: ConfigSource,
        *,
        on_reject: Callable[[Reject], None] | None = None,
        alerts: bool = False,
    ) -> None:
        config = Config.load(config)
        self.config = config = config.reporting_alerts() if alerts else config
        self.on_reject = on_reject
        self._job = LocalJob(config)
        self._shortcut = Shortcut(self._job)
        warm_up_encoder(config)
        self._names = {"applications": application_names(config), "labels": label_names(config)}

    @property
    def counts(self) -> dict[str, int]:
        """What has happened so far: applications, labels, late ones, repeats, rejects, waiting."""
        counts = {name: self._job.intake.counts[name] for name in _COUNTS}
        return counts | {"waiting_labels": len(self._job.ledger.waiting)}

    @overload
    def encode(self, applications: Mapping[str, Any]) -> dict[str, Any] | None: ...
    @overload
    def encode(self, applications: list[Any] | tuple[Any, ...]) -> list[dict[str, Any]]: ...
    @overload
    def encode(self, applications: Any) -> Any: ...
    def encode(self, applications: Any) -> Any:
        """Answer a mapping, a list of them, or a pandas, Polars or Arrow table, in kind.

        A batch's answers are in its order, less repeats and rejects. For one mapping that is a
        repeat or a reject, the answer is None.
        """
        if type(applications) is dict and (answer := self._shortcut.answer(applications)):
            return answer
        applications = _as_mapping(applications)
        job, table = self._job, self._table(applications, "applications")
        batch, admitted = job.add_applications(table)
        job.expire_labels()
        answered = job.release()
        answers: Any
        if isinstance(applications, Mapping):
            answers = job.records(answered)[0] if answered else None
        else:
            positions = _positions(answered, batch, admitted)
            order = np.argsort(positions)
            if isinstance(table, FrameTable):
                frame = job.frame(answered)
                # As in a backfill, ids that are numbers stay numbers.
                if (ids := table.frame[self.config.events.id_field]).dtype.is_numeric():
                    frame.replace_column(0, ids[positions])
                in_order = (positions[1:] > positions[:-1]).all()
                answers = like(applications, frame if in_order else frame[order])
                if is_pandas(applications):
                    answers.index = applications.index[positions[order]]
            else:
                answers = list(map(job.records(answered).__getitem__, order.tolist()))
        self._report("applications", answers)
        return answers

    def learn(self, labels: Any) -> None:
        """Take in one label or a batch. One that is ahead of its application waits for it."""
        if type(labels) is dict and self._shortcut.learn(labels):
            return
        self._job.add_labels(self._table(labels, "labels"))
        self._job.expire_labels()
        self._report("labels", None)

    def remember(self, applications: Any) -> None:
        """Take in past applications without answering them, to start with full windows.

        Their labels go through `learn`, even if they are columns of the same table.
        """
        self._job.add_applications(self._table(applications, "applications"), history=True)
        self._report("applications", None)

    def take_alerts(self) -> list[dict[str, Any]]:
        """The records that have opened or closed an episode since the last call, in order."""
        return self._taken(self._job.alerts, self._job.take_alerts)

    def take_warnings(self) -> list[dict[str, Any]]:
        """One record for each open loan of each early warning since the last call."""
        return self._taken(self._job.warnings, self._job.take_warnings)

    def _taken(self, gathered: list[Any], take: Callable[[], Any]) -> list[dict[str, Any]]:
        if not self.config.reports_alerts:
            raise ConfigError(
                "this encoder gathers no alerts; make it with Encoder(..., alerts=True)"
            )
        return with_iso_times(take()).to_dicts() if gathered else []

    def _table(self, given: Any, role: str) -> Table:
        """Every batch starts here."""
        self._shortcut.interrupt()
        names, given = self._names[role], _as_mapping(given)
        if isinstance(given, Mapping):
            return ValueTable.of_records([given], names)
        if isinstance(given, list | tuple):
            return ValueTable.of_records(given, names)
        source = open_source(given, role, names)
        required = names[:2] if role == "labels" and not self.config.events.label_time else names
        source.require(dict.fromkeys(required, "named in the config"))
        return FrameTable(source.collect(names), source.faults)

    def _report(self, role: str, answers: Any) -> None:
        if not self._job.rejects:
            return
        rejects = self._job.take_rejects()
        if self.on_reject is not None:
            for reject in rejects:
                self.on_reject(reject)
            return
        # A label of an earlier call that waited in vain is no reason to fail an application.
        if expired := [reject for reject in rejects if reject.source != role]:
            message = f"{len(expired)} waiting labels were rejected, such as: {expired[0].cause}"
            warnings.warn(message, stacklevel=3)
        if own := [reject for reject in rejects if reject.source == role]:
            raise BadRecordError(own, answers)


def _as_mapping(given: Any) -> Any:
    """A row of a pandas table is one record."""
    return (
        given.to_dict() if getattr(given, "ndim", 0) == 1 and hasattr(given, "to_dict") else given
    )


def _positions(answered: list[Answered], batch: Applications, admitted: Admitted) -> Array:
    """Where in the batch each answer was asked for."""
    asked = (admitted.verdicts != REPEAT) & (admitted.verdicts != CONFLICT)
    rows, positions = admitted.rows[asked], batch.usable[asked]
    order = np.argsort(rows)
    wanted = np.concatenate([NO_ROWS, *(part.rows for part in answered)])
    found: Array = positions[order[rows[order].searchsorted(wanted)]]
    return found
