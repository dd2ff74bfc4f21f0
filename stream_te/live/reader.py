"""Read both input topics with one consumer, and know where each partition stands."""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import compress
from operator import not_
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from stream_te.config import Config
from stream_te.config.spans import SECOND
from stream_te.errors import BrokerError
from stream_te.journal.manifest import Commit
from stream_te.live.cluster import (
    PATIENCE,
    Cluster,
    MissingTopicError,
    Topic,
    client_settings,
    make_client,
)
from stream_te.live.fetch import Fetch, Partition, Sorter

log = logging.getLogger("stream_te")

_MOST_MESSAGES = 50_000
_MESSAGES_AT_ONCE = 1_000
_WATCH_SECONDS = 2.0
_GIVE_UP_SECONDS = 60.0
_WAY_FORWARD = (
    "To go on from the earliest message that is left, run once with --accept-loss, and with "
    "--history if you have the missing events in a file; repeats are dropped"
)
_FATAL = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError._BAD_COMPRESSION, KafkaError._BAD_MSG)


def make_consumer(config: Config) -> Consumer:
    own = {
        "group.id": config.kafka.group,
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "enable.partition.eof": True,
        "isolation.level": "read_committed",
        # The default would skip to the end, in silence, when an offset has expired.
        "auto.offset.reset": "error",
        # The end of a partition shows in an empty fetch, so this is also how soon it is noticed.
        "fetch.wait.max.ms": 10,
        # By default a full queue stops the fetching for a whole second.
        "fetch.queue.backoff.ms": 10,
        "queued.max.messages.kbytes": 32_768,
    }
    consumer: Consumer = make_client(Consumer, client_settings(config, own))
    return consumer


def offset_range(consumer: Consumer, topic: str, partition: int) -> tuple[int, int]:
    """The first offset that is left, and the end. A new partition needs a moment for a leader."""
    deadline = time.monotonic() + 2 * PATIENCE
    while True:
        try:
            return consumer.get_watermark_offsets(TopicPartition(topic, partition), PATIENCE)
        except KafkaException as error:
            if time.monotonic() > deadline:
                cause = error.args[0].str()
                raise BrokerError(
                    f"cannot read partition {partition} of {topic!r}: {cause}"
                ) from None
            time.sleep(0.05)


class Reader:
    def __init__(self, config: Config, cluster: Cluster, topics: dict[str, Topic]) -> None:
        self._config, self._cluster = config, cluster
        self._names = (config.kafka.applications, config.kafka.labels)
        self.topics = self._watched = topics
        self._consumer = make_consumer(config)
        self.positions: dict[Partition, int] = {}
        self.ends: dict[Partition, int] = {}
        """The end of each partition, as of its last fetch."""
        self._handles: dict[Partition, TopicPartition] = {}
        self._end_events: dict[Partition, tuple[int, int]] = {}
        self._idle: dict[Partition, float] = defaultdict(float)
        self._paused: set[Partition] = set()
        self._polled = self.heard = time.monotonic()
        self._missing: BrokerError | None = None
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def start(self, last: Commit, *, accept_loss: bool = False) -> bool:
        """Go on from a step, and return whether anything was skipped to do so."""
        lost = False
        for name, topic in self.topics.items():
            offsets = last.offsets.get(name, [])
            recreated = (
                last.topic_ids.get(name, topic.id) not in (topic.id, "")
                or len(offsets) > topic.partitions
            )
            for partition in range(topic.partitions):
                low, high = offset_range(self._consumer, name, partition)
                position = offsets[partition] if partition < len(offsets) else 0 if offsets else low
                if recreated or not low <= position <= high:
                    if not accept_loss:
                        raise (
                            _recreated(name)
                            if recreated or position > high
                            else _expired(name, partition, position, low)
                        )
                    log.warning(
                        "going on from offset %d of %s[%d], as --accept-loss allows",
                        low,
                        name,
                        partition,
                    )
                    position, lost = low, True
                self.positions[name, partition] = position
        self._handles = {key: TopicPartition(*key, at) for key, at in self.positions.items()}
        self._consumer.assign(list(self._handles.values()))
        self._end_events.clear()
        if not self._watcher.is_alive():
            self._watcher.start()
        return lost

    def poll(self, wait: float) -> Fetch:
        """Whatever has arrived, after waiting up to `wait` seconds for the first message."""
        self._follow_topics()
        sorter, events = Sorter(), list[Message]()
        sorter.add(_without_events(self._consumer.consume(1, wait), events))
        # Noted before the queue is emptied, so that a busy partition still gets to its end.
        self._note_ends()
        if drained := self._drain(sorter, events):
            # The end events of partitions that have just delivered follow close behind.
            self._drain(sorter, events)
        else:
            self._note_ends()
        before = dict(self.positions)
        self.positions |= sorter.positions()
        self._handle(events)
        now, limit = time.monotonic(), self._config.kafka.max_wait / SECOND
        # Time spent elsewhere, or on a backlog, is not the partition's silence.
        waited, self._polled = min(now - self._polled, 1.0) * drained, now
        at_end = set()
        for key, position in self.positions.items():
            # An end event also covers a transaction's closing marker, which is no message.
            event_offset, end_then = self._end_events.get(key, (-1, -1))
            if event_offset >= position:
                self.positions[key] = event_offset
            if position >= self.ends[key] >= 0 or (
                event_offset >= position and (drained or end_then == self.ends[key])
            ):
                at_end.add(key)
            moving = key in at_end or key in self._paused or self.positions[key] > before[key]
            self._idle[key] = 0.0 if moving else self._idle[key] + waited
        stalled = frozenset(key for key, idle in self._idle.items() if idle > limit)
        applications, labels = map(sorter.messages, self._names)
        standing = dict(self.positions), frozenset(at_end), stalled
        return Fetch(applications, labels, *standing, backlog=not drained)

    def read_again(self, steps: Iterable[Commit]) -> Iterator[tuple[Commit, Fetch]]:
        """The very messages that earlier steps read. Call `start` again afterwards."""
        queues: dict[Partition, deque[Message]] = defaultdict(deque)
        for commit in steps:
            targets, messages, sorter = positions_of(commit), [], Sorter()
            for key, target in targets.items():
                queue, since = queues[key], time.monotonic()
                while max(self.positions[key], self._end_events.get(key, (0, 0))[0]) < target:
                    events: list[Message] = []
                    arrived = _without_events(self._consumer.consume(_MOST_MESSAGES, 0.02), events)
                    self._handle(events)
                    for message in arrived:
                        own: Any = message.topic(), message.partition()
                        queues[own].append(message)
                        self.positions[own] = (message.offset() or 0) + 1
                    since = time.monotonic() if arrived else since
                    if time.monotonic() - since > _GIVE_UP_SECONDS:
                        raise BrokerError(
                            f"partition {key[1]} of {key[0]!r} does not deliver what was read before"
                        )
                while queue and (queue[0].offset() or 0) < target:
                    messages.append(queue.popleft())
            sorter.add(messages)
            applications, labels = map(sorter.messages, self._names)
            yield commit, Fetch(applications, labels, targets)

    def hold_back(self, partitions: set[Partition]) -> None:
        """Fetch nothing from just these partitions."""
        if partitions != self._paused:
            self._consumer.pause([TopicPartition(*key) for key in partitions - self._paused])
            self._consumer.resume([TopicPartition(*key) for key in self._paused - partitions])
            self._paused = partitions

    def report(self, commit: Commit, *, wait: bool) -> None:
        """Commit the group's offsets. They serve lag tools only, so a failure stops nothing."""
        offsets = [TopicPartition(*key, at) for key, at in positions_of(commit).items()]
        try:
            if offsets:
                self._consumer.commit(offsets=offsets, asynchronous=not wait)  # type: ignore[call-overload]
        except KafkaException as error:
            log.warning("could not commit the group's offsets: %s", error.args[0].str())

    def close(self) -> None:
        self._closed.set()
        self._consumer.close()

    def _note_ends(self) -> None:
        for key, handle in self._handles.items():
            self.ends[key] = self._consumer.get_watermark_offsets(handle, cached=True)[1]

    def _drain(self, sorter: Sorter, events: list[Message]) -> bool:
        """Take up to a step's worth from the client's queue. Returns whether that emptied it."""
        for _ in range(_MOST_MESSAGES // _MESSAGES_AT_ONCE):
            messages = self._consumer.consume(_MESSAGES_AT_ONCE, 0)
            sorter.add(_without_events(messages, events))
            if len(messages) < _MESSAGES_AT_ONCE:
                return True
        return False

    def _handle(self, events: list[Message]) -> None:
        for event in events:
            error: Any = event.error()
            key: Any = event.topic(), event.partition()
            if error.code() == KafkaError._PARTITION_EOF:
                self._end_events[key] = (event.offset() or 0, self.ends.get(key, -1))
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                low, _ = offset_range(self._consumer, *key)
                position = self.positions[key]
                raise (
                    _expired(key[0], key[1], position, low)
                    if position < low
                    else _recreated(key[0])
                )
            elif error.fatal() or error.code() in _FATAL:
                raise BrokerError(f"cannot read {key[0]!r}: {error.str()}")
            else:
                log.warning("Kafka: %s", error.str())

    def _follow_topics(self) -> None:
        if self._missing:
            raise self._missing
        watched = self._watched
        for name, topic in watched.items():
            if topic.id != self.topics[name].id:
                raise _recreated(name)
            for partition in range(self.topics[name].partitions, topic.partitions):
                log.info("reading the new partition %d of %s", partition, name)
                self.positions[name, partition] = 0
                self._handles[name, partition] = handle = TopicPartition(name, partition, 0)
                self._consumer.list_topics(name, PATIENCE)
                self._consumer.incremental_assign([handle])
        self.topics = watched

    def _watch(self) -> None:
        while not self._closed.wait(_WATCH_SECONDS):
            with suppress(BrokerError):
                try:
                    topics = self._cluster.inputs()
                except MissingTopicError as error:
                    self._missing = error
                    return
                if all(
                    topic.partitions >= self._watched[n].partitions
                    or topic.id != self._watched[n].id
                    for n, topic in topics.items()
                ):
                    self._watched = topics
                self.heard = time.monotonic()


def _without_events(messages: list[Message], events: list[Message]) -> list[Message]:
    """The real messages. Errors and ends of partitions go to `events`."""
    errors = list(map(Message.error, messages))
    if not any(errors):
        return messages
    events += compress(messages, errors)
    return list(compress(messages, map(not_, errors)))


def positions_of(commit: Commit) -> dict[Partition, int]:
    return {
        (topic, partition): offset
        for topic, offsets in commit.offsets.items()
        for partition, offset in enumerate(offsets)
    }


def _expired(topic: str, partition: int, position: int, low: int) -> BrokerError:
    return BrokerError(
        f"offsets {position} to {low - 1} of partition {partition} of {topic!r} expired before "
        f"they were read. {_WAY_FORWARD}"
    )


def _recreated(topic: str) -> BrokerError:
    return BrokerError(
        f"the topic {topic!r} has been recreated or cut short, so the saved offsets mean nothing "
        f"in it. {_WAY_FORWARD}"
    )
