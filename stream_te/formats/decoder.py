"""Tables to batches of applications and labels. Bad records go to the table's `faults`."""

import time
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from stream_te.columns.batches import ABSENT, NO_TIME, VOID, Applications, Labels
from stream_te.columns.text import Text
from stream_te.config import Config
from stream_te.formats.categories import Categories
from stream_te.formats.label_values import LabelValues
from stream_te.formats.spelling import LONGEST, TRIM, respell
from stream_te.formats.tables import Table
from stream_te.formats.times import TimeReader

_TRIMMED = np.array([TRIM])
_ROUNDED = r"^-?[0-9]([.,][0-9]*)?[eE]\+[0-9]+$"


def clock() -> int:
    return time.time_ns() // 1000


def application_names(config: Config) -> tuple[str, ...]:
    return (config.events.id_field, config.events.time, *config.fields)


def label_names(config: Config) -> tuple[str, ...]:
    return (config.events.label_id_field, config.events.label, config.events.label_time_field)


class Decoder:
    """Stateless but for the order of day and month, which `whole_file(column)` can settle."""

    def __init__(
        self, config: Config, whole_file: Callable[[str], Iterable[Text]] | None = None
    ) -> None:
        self._config, self._events = config, config.events
        self.categories = Categories(config)
        self._values = LabelValues(config)
        self._application_times, self._label_times = (
            TimeReader(
                config, of_labels=labels, whole_file=whole_file and partial(whole_file, name)
            )
            for labels, name in ((False, self._events.time), (True, self._events.label_time_field))
        )

    def applications(self, table: Table, now: int) -> Applications:
        ids = _ids(table, self._events.id_field)
        times, _ = self._application_times.read(table.times(self._events.time), now, table.faults)
        fields = table.texts(self._config.fields)
        categories, digests = self.categories.read(fields, table.height, table.faults)
        usable = table.faults.others(np.arange(table.height))
        return Applications(ids, times, digests, categories, usable, fields)

    def labels(self, table: Table, now: int, ids: Text | None = None) -> Labels:
        """`ids` are those of the applications that the labels lie beside, if they do."""
        events, faults = self._events, table.faults
        ids = _ids(table, events.label_id_field) if ids is None else ids
        values = self._values.read(table.text(events.label), faults)
        given = np.flatnonzero(values != ABSENT)
        stated, known = self._label_times.read(
            table.times(events.label_time_field), now, faults, given
        )
        if self._config.labels.maturity is None:
            untimed = given[(known[given] == NO_TIME) & (values[given] != VOID)]
            faults.add(untimed, events.label_time_field, "untimed_label", _why_untimed)
        return Labels(ids, known, stated, values, faults.others(given))


def _why_untimed(_: int) -> str:
    return (
        "the label has no time, and taking it as known at its application would leak. Name the "
        "time's column in events.label_time, or set labels.maturity to how long outcomes take, "
        'such as "90d"'
    )


def _ids(table: Table, name: str) -> Text:
    ids, too_long = respell([table.text(name)], table.height, _TRIMMED)
    faults, lengths = table.faults, ids.lengths()
    if not lengths.all():
        faults.add(
            too_long, name, "too_long", lambda _: f"the id is over the limit of {LONGEST} bytes"
        )
        faults.add(np.flatnonzero(lengths == 0), name, "no_id", lambda _: "the id is missing")
    if (ids.data == ord("+")).any():
        faults.add(
            ids.to_series().str.contains(_ROUNDED).arg_true(), name, "rounded_id",
            lambda at: f"the id {ids[at]} is a number too long to have kept its digits; store ids as text",
        )  # fmt: skip
    return ids
