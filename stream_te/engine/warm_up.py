"""Load kernels and modules before any event has to wait for them, the first alert included."""

import numpy as np
import polars as pl

from stream_te.alerts.episodes import Episodes
from stream_te.alerts.evidence import HIT
from stream_te.columns.text import Text
from stream_te.config import Config
from stream_te.config.spans import DAY
from stream_te.engine.local import LocalJob
from stream_te.engine.shortcut import Shortcut
from stream_te.formats.decoder import application_names, label_names
from stream_te.formats.tables import ValueTable
from stream_te.formats.times import iso
from stream_te.formats.transposing import transposed

_DAYS = 100


def warm_up_live(config: Config) -> None:
    _rehearsed(config)
    transposed([("1",)], 1)


def warm_up_encoder(config: Config) -> None:
    shortcut = Shortcut(_rehearsed(config))
    record = {field: cells[0] for field, cells in _columns(config, [2 * _DAYS]).items()}
    # The first begins a block of the detectors, and so takes another way than the second.
    for name in ("1", "2"):
        record |= dict.fromkeys((config.events.id_field, config.events.label_id_field), name)
        shortcut.answer(record)
        shortcut.learn(record)


def _rehearsed(config: Config) -> LocalJob:
    job = LocalJob(config)
    # The second batch falls among the first, which takes a merge.
    for start in (_DAYS, _DAYS - 1):
        table = _columns(config, list(range(start, 0, -2)))
        job.add_applications(ValueTable(table, _DAYS // 2))
        job.add_labels(ValueTable(table, _DAYS // 2))
        job.ledger.held.settle()
    answered = job.release()
    job.records(answered)
    job.frame(answered)
    Text.from_series(pl.Series(["1"]))
    if job.shard.rings:
        Episodes(1, 1).follow(np.zeros(1, HIT), np.zeros(1, np.int64), np.zeros(1, np.int64))
    return job


def _columns(config: Config, days: list[int]) -> dict[str, list[str]]:
    """An application and its label on each of these days."""
    events, times = config.events, [iso(day * DAY + 1) for day in days]
    names = (*application_names(config), *label_names(config))
    timed = (events.id_field, events.label_id_field, events.time, events.label_time_field)
    return dict.fromkeys(names, ["1"] * len(days)) | dict.fromkeys(timed, times)
