"""Compile or load the kernels before the first real event has to wait for them."""

from stream_te.config import Config
from stream_te.config.spans import DAY
from stream_te.engine.local import LocalJob
from stream_te.engine.shortcut import Shortcut
from stream_te.formats.decoder import application_names, label_names
from stream_te.formats.tables import ValueTable
from stream_te.formats.times import iso


def warm_up(config: Config, *, singly: bool = False) -> None:
    """`singly` adds the kernels for one event at a time."""
    job, events, count = LocalJob(config), config.events, 100
    days = [iso((count - number) * DAY + 1) for number in range(count)]
    columns = {name: ["1"] * count for name in (*application_names(config), *label_names(config))}
    columns |= dict.fromkeys(
        (events.id_field, events.label_id_field, events.time, events.label_time_field), days
    )
    job.add_applications(ValueTable(columns, count))
    job.add_labels(ValueTable(columns, count))
    job.records(job.release())
    if singly:
        later = dict.fromkeys((events.time, events.label_time_field), iso(2 * count * DAY + 1))
        record = dict.fromkeys(columns, "1") | later
        shortcut = Shortcut(job)
        shortcut.answer(record)
        shortcut.answer(record | {events.id_field: "2"})  # the first began a block of the detectors
        shortcut.learn(record)
