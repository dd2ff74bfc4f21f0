"""A step's values as Kafka messages. This runs on any worker."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np
import polars as pl

from stream_te.alerts.records import Warned
from stream_te.columns.compiled import Array
from stream_te.config.sections import Kafka
from stream_te.core.shard import Values
from stream_te.engine.assembly import Assembler, Questions
from stream_te.formats.faults import Fault
from stream_te.formats.writers import json_lines
from stream_te.live.publisher import Outgoing

_FEW_ANSWERS = 200


@dataclass(slots=True)
class Rendered:
    """`warned` needs the ledger's ids, so `warnings` is filled in by the coordinator."""

    encodings: Outgoing
    alerts: Outgoing
    warnings: Outgoing
    warned: list[Warned] = field(default_factory=list)
    refusals: list[tuple[str, Fault]] = field(default_factory=list)
    fell_back: Counter[tuple[str, str]] = field(default_factory=Counter)

    @property
    def batches(self) -> tuple[Outgoing, ...]:
        return self.encodings, self.alerts, self.warnings


def _messages(
    assembler: Assembler, asked: Questions, parts: Sequence[Values], queries: Array
) -> tuple[list[bytes], list[bytes]]:
    """The keys and the values. Polars is quicker by the row, but takes a millisecond to start."""
    if len(queries) < _FEW_ANSWERS:
        records, key = assembler.records(asked, parts, queries), assembler.names[0]
        return [r[key].encode() for r in records], list(map(msgspec.json.encode, records))
    frame = assembler.answers(asked, parts, queries)
    return frame.to_series().cast(pl.Binary).to_list(), json_lines(frame)


def render(
    assembler: Assembler,
    topics: Kafka,
    questions: Sequence[Questions],
    values: Sequence[Sequence[Values]],
    complete_through: int,
) -> Rendered:
    """`values` has, for each of `questions`, the part of every shard."""
    rendered = Rendered(
        Outgoing(topics.encodings), Outgoing(topics.alerts), Outgoing(topics.warnings)
    )
    for asked, parts in zip(questions, values, strict=True):
        if any(part.alerts for part in parts):
            alerts = assembler.alerts(parts)
            rendered.alerts.keys += alerts["alert_id"].cast(pl.Binary).to_list()
            rendered.alerts.values += json_lines(alerts)
        rendered.warned += [warned for part in parts for warned in part.warned]
        refusals = assembler.refusals(parts)
        rendered.refusals += [(asked.ids[query], fault) for query, fault in refusals.items()]
        rendered.fell_back.update(assembler.fallbacks(parts))
        if len(queries := asked.served(refusals)):
            keys, lines = _messages(assembler, asked, parts, queries)
            for index in np.flatnonzero(asked.times[queries] > complete_through).tolist():
                lines[index] = lines[index][:-1] + b',"stale":true}'
            rendered.encodings.keys += keys
            rendered.encodings.values += lines
    return rendered
