"""Messages as they were read, and the same decoded."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import compress, pairwise
from operator import ne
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


class Sorter:
    """Takes the client's messages a few at a time, while they are in the processor's cache."""

    def __init__(self) -> None:
        self._runs: dict[Partition, list[tuple[Array, list[Any]]]] = defaultdict(list)

    def add(self, messages: list[Message]) -> None:
        if not (count := len(messages)):
            return
        partitions = np.fromiter(map(Message.partition, messages), np.int64, count)
        topics: list[Any] = list(map(Message.topic, messages))
        values = list(map(Message.value, messages))
        changes = partitions[1:] != partitions[:-1]
        if topics.count(topics[0]) < count:
            changes |= np.fromiter(map(ne, topics, topics[1:]), bool, count - 1)
        for start, stop in pairwise([0, *(changes.nonzero()[0] + 1).tolist(), count]):
            key = topics[start], int(partitions[start])
            self._runs[key].append((_offsets(messages, start, stop), values[start:stop]))

    def positions(self) -> dict[Partition, int]:
        """The offset after the last message of each partition that had any."""
        return {key: int(runs[-1][0][-1]) + 1 for key, runs in self._runs.items()}

    def messages(self, topic: str) -> Messages:
        tickets, values = [NO_ROWS], []
        for key in sorted(key for key in self._runs if key[0] == topic):
            for offsets, own in self._runs[key]:
                tickets.append(offsets + (key[1] << _OFFSET_BITS))
                values += own
        if all(values):
            return Messages(values, np.concatenate(tickets))
        present = [value is not None for value in values]
        kept = list(compress(values, present))
        return Messages(kept, np.concatenate(tickets)[present], len(values) - len(kept))


def _offsets(messages: list[Any], start: int, stop: int) -> Array:
    """Of a run from one partition. They only rise, so its ends show whether any is skipped."""
    first, last = messages[start].offset(), messages[stop - 1].offset()
    if last - first == stop - 1 - start:
        return np.arange(first, last + 1)
    return np.fromiter(map(Message.offset, messages[start:stop]), np.int64, stop - start)


@dataclass(slots=True)
class Fetch:
    """What one look at the topics gave, and where that left each partition."""

    applications: Messages
    labels: Messages
    positions: dict[Partition, int]
    at_end: frozenset[Partition] = frozenset()
    stalled: frozenset[Partition] = frozenset()
    backlog: bool = False
    """Whether more was there than one look takes."""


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
