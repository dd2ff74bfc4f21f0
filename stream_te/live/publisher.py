"""Write a step's messages and its progress record in one Kafka transaction."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat

import msgspec
from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from stream_te.config import Config
from stream_te.errors import BrokerError
from stream_te.journal.manifest import Commit
from stream_te.live.cluster import (
    LOSSLESS_WRITING,
    PATIENCE,
    client_settings,
    make_client,
    progress_topic,
)
from stream_te.live.reader import make_consumer, offset_range

DELIVERY_SETTINGS = LOSSLESS_WRITING | {
    "partitioner": "murmur2_random",  # as Java clients partition
    "linger.ms": 5,
    "compression.type": "lz4",
    "transaction.timeout.ms": 60_000,
}
_FENCED = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH)
_OUTAGE_SECONDS = 90


@dataclass(slots=True)
class Outgoing:
    """Messages for one topic."""

    topic: str
    keys: list[bytes | None] = field(default_factory=list)
    values: list[bytes] = field(default_factory=list)


class Publisher:
    """A commit fails if any one of its messages was not delivered, so none goes unchecked."""

    def __init__(self, config: Config, stopping: Callable[[], bool]) -> None:
        self._progress, self._stopping = progress_topic(config), stopping
        own = DELIVERY_SETTINGS | {"transactional.id": self._progress}
        self._producer: Producer = make_client(Producer, client_settings(config, own))

    def fence(self, topics: Iterable[str]) -> None:
        """End whatever an earlier writer left open, and shut that writer out."""
        try:
            # Left to itself, the client looks a topic up only at its next scan, a second later.
            # This also takes it past its bootstrap connection, whose end would hold up the next
            # call for half a second.
            for topic in topics:
                self._producer.list_topics(topic, PATIENCE)
            self._producer.init_transactions(5 * PATIENCE)
        except KafkaException as error:
            raise BrokerError(
                f"cannot start Kafka transactions as {self._progress!r}: {error.args[0].str()}. A "
                "lone broker needs transaction.state.log.replication.factor=1 and .min.isr=1"
            ) from None

    def send(self, batches: Iterable[Outgoing], commit: Commit) -> None:
        produce = self._producer.produce
        try:
            self._producer.begin_transaction()
            produce(self._progress, msgspec.json.encode(commit), b"step", 0)
            for batch in batches:
                deque(map(produce, repeat(batch.topic), batch.values, batch.keys), maxlen=0)
        except KafkaException as error:
            if error.args[0].code() == KafkaError._STATE:
                self.commit()  # which names what broke the transaction
            raise self._failure(error.args[0]) from None

    def commit(self) -> None:
        started = time.monotonic()
        while True:
            try:
                self._producer.commit_transaction(2.0)
                return
            except KafkaException as error:
                patience = PATIENCE if self._stopping() else _OUTAGE_SECONDS
                if not error.args[0].retriable() or time.monotonic() - started > patience:
                    raise self._failure(error.args[0]) from None

    def abort(self) -> None:
        """So that consumers need not wait for the transaction to time out."""
        with suppress(KafkaException):
            self._producer.abort_transaction(2.0)
        self._producer.purge(blocking=False)

    def _failure(self, error: KafkaError) -> BrokerError:
        if error.code() in _FENCED:
            return BrokerError(
                "this job was fenced: another run with the same kafka.group has taken over, or a "
                "transaction timed out. Nothing is lost"
            )
        return BrokerError(
            f"Kafka did not take a step's messages: {error.str()}. Nothing is lost: mend the "
            "cause and start again"
        )


def committed_steps(config: Config, after: int | None = None) -> list[Commit]:
    """The end of the progress topic: its last step, and those since `after` that it still has."""
    topic, consumer = progress_topic(config), make_consumer(config)
    try:
        low, high = offset_range(consumer, topic, 0)
        reach, commits = 16, list[Commit]()
        while high > low:
            start, commits, at_end = max(low, high - reach), [], False
            consumer.assign([TopicPartition(topic, 0, start)])
            while not at_end:
                message = consumer.poll(2 * PATIENCE)
                error = None if message is None else message.error()
                at_end = error is not None and error.code() == KafkaError._PARTITION_EOF
                if message is None or (error and not at_end):
                    raise BrokerError(f"cannot read the topic {topic!r}: {error or 'no answer'}")
                if not at_end:
                    commits.append(msgspec.json.decode(message.value() or b"", type=Commit))
            if start == low or (commits and (after is None or commits[0].step <= after + 1)):
                break
            reach *= 8
        return commits
    except msgspec.MsgspecError:
        raise BrokerError(
            f"the topic {topic!r} holds messages that stream-te did not write"
        ) from None
    finally:
        consumer.close()
