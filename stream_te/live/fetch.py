"""Messages as they were read, and the same decoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from pkgutil import resolve_name
from typing import Any

import numpy as np
from confluent_kafka import Message

from stream_te.columns.batches import NO_ROWS, Applications, Labels
from stream_te.columns.compiled import Array
from stream_te.config import Config
from stream_te.errors import ConfigError
from stream_te.formats.decoder import Decoder, application_names, label_names
from stream_te.formats.faults import Faults
from stream_te.formats.messages import CustomDecoder, MessageReader

Partition = tuple[str, int]
_OFFSET_BITS = 46


@dataclass(slots=True)
class Messages:
    """One topic's messages by partition and offset, so that a step is the same when read again."""

    values: list[bytes] = field(default_factory=list)
    tickets: Array = field(default_factory=NO_ROWS.copy)
    """Each one's partition and offset, as one number."""
    tombstones: int = 0

    def partitions(self) -> Array:
        return self.tickets >> _OFFSET_BITS


def origin(ticket: int) -> tuple[int, int]:
    """The partition and the offset in a ticket."""
    return divmod(int(ticket), 1 << _OFFSET_BITS)


def sort_out(
    messages: Sequence[Message], topics: Sequence[str], positions: dict[Partition, int]
) -> list[Messages]:
    """The messages of each of two topics. Moves `positions` past them."""
    count = len(messages)
    if not count:
        return [Messages(), Messages()]
    tickets = np.fromiter(map(Message.partition, messages), np.int64, count) << _OFFSET_BITS
    tickets += np.fromiter(map(Message.offset, messages), np.int64, count)
    in_first = np.fromiter(map(topics[0].__eq__, map(Message.topic, messages)), bool, count)
    values: list[Any] = list(map(Message.value, messages))
    sorted_out = []
    for topic, chosen in zip(topics, (in_first, ~in_first), strict=True):
        order = np.flatnonzero(chosen)
        order = order[np.argsort(tickets[order], stable=True)]
        own = Messages(list(map(values.__getitem__, order.tolist())), tickets[order])
        for ticket in own.tickets[np.flatnonzero(np.diff(own.partitions(), append=-1))]:
            partition, offset = origin(ticket)
            positions[topic, partition] = offset + 1
        if not all(own.values):
            present = [value is not None for value in own.values]
            own = Messages(
                list(compress(own.values, present)), own.tickets[present], present.count(False)
            )
        sorted_out.append(own)
    return sorted_out


@dataclass(slots=True)
class Fetch:
    """What one look at the topics gave, and where that left each partition."""

    applications: Messages
    labels: Messages
    positions: dict[Partition, int]
    at_end: frozenset[Partition] = frozenset()
    stalled: frozenset[Partition] = frozenset()


@dataclass(slots=True)
class Decoded:
    applications: Applications | None = None
    application_faults: Faults = field(default_factory=Faults)
    labels: Labels | None = None
    label_faults: Faults = field(default_factory=Faults)


class FetchDecoder:
    """Stateless, so it runs on any worker."""

    def __init__(self, config: Config, custom: CustomDecoder | None = None) -> None:
        custom = custom or _named_decoder(config.kafka.decoder)
        self._decoder = Decoder(config)
        self._applications = MessageReader(application_names(config), custom)
        self._labels = MessageReader(label_names(config), custom)

    def decode(self, applications: list[bytes], labels: list[bytes], now: int) -> Decoded:
        decoded = Decoded()
        if applications:
            table = self._applications.read(applications)
            decoded.applications, decoded.application_faults = (
                self._decoder.applications(table, now),
                table.faults,
            )
        if labels:
            table = self._labels.read(labels)
            decoded.labels, decoded.label_faults = self._decoder.labels(table, now), table.faults
        return decoded


def _named_decoder(name: str | None) -> CustomDecoder | None:
    try:
        decoder = resolve_name(name) if name else None
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(
            f'kafka.decoder must be "module:function", on Python\'s path: {error}'
        ) from None
    if name and not callable(decoder):
        raise ConfigError(f"kafka.decoder {name!r} is not a function")
    return decoder
