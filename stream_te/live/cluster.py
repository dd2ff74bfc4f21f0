"""Client settings, and questions about topics."""

import logging
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient, NewTopic  # type: ignore[attr-defined]

from stream_te.config import Config
from stream_te.config.parse import suggestion
from stream_te.errors import BrokerError, ConfigError

PATIENCE = 6.0
"""Seconds to wait for an answer that a healthy broker gives at once."""

LOSSLESS_WRITING = {
    "enable.idempotence": True,
    # A partition that is new or changing leader may refuse a producer's first batch and take the
    # second. The client would then count both as delivered (KAFKA-15591).
    "max.in.flight": 1,
    "queue.buffering.max.messages": 0,  # callers bound what they send
    "retry.backoff.ms": 10,
}

# The guarantees rest on these, and the rest would be ignored or break the reading of offsets.
_RESERVED = (
    *("bootstrap.servers", "metadata.broker.list", "group.id", "transactional.id"),
    *("enable.idempotence", "enable.auto.commit", "enable.partition.eof", "auto.offset.reset"),
    *("isolation.level", "allow.auto.create.topics"),
    *("max.in.flight", "max.in.flight.requests.per.connection"),
)
_NO_TOPIC_ID = "AAAAAAAAAAAAAAAAAAAAAA"
_PROGRESS_DAYS = 30

client_log = logging.getLogger("stream_te.kafka")
# One [kafka.client] serves every client, and each remarks on the keys that are for the others.
client_log.addFilter(lambda record: "CONFWARN" not in record.getMessage())


@dataclass(frozen=True)
class Topic:
    partitions: int
    id: str
    """Empty where the broker has no topic ids."""


def progress_topic(config: Config) -> str:
    name = f"{config.kafka.group}.{config.kafka.encodings}.progress"
    return re.sub(r"[^A-Za-z0-9._-]", "-", name)


def client_settings(config: Config, own: dict[str, Any] | None = None) -> dict[str, Any]:
    """Ours, then the user's over them."""
    users = dict(_flattened(config.kafka.client))
    for key in users.keys() & set(_RESERVED):
        raise ConfigError(f"kafka.client cannot set {key!r}: stream-te sets it, and depends on it")
    basics = {"bootstrap.servers": _expanded(config.kafka.brokers), "client.id": "stream-te"}
    quick = {
        "socket.nagle.disable": True,
        "reconnect.backoff.ms": 20,  # a new client waits half of this to reach its first broker
        "allow.auto.create.topics": False,
        "log_level": 4,
    }
    return basics | quick | (own or {}) | users | {"logger": client_log}


def make_client(kind: Any, settings: dict[str, Any]) -> Any:
    try:
        return kind(settings)
    except KafkaException as error:
        raise ConfigError(f"kafka.client: {error.args[0].str()}") from None


class Cluster:
    """Raises at once if the brokers cannot be reached."""

    def __init__(self, config: Config) -> None:
        self._config, self._last_error = config, ""
        settings = client_settings(config, {"error_cb": self._remember, "log_level": 2})
        self._admin: AdminClient = make_client(AdminClient, settings)
        # librdkafka's embedded broker has no controller, so it takes no administration.
        self._embedded = (self._metadata().cluster_id or "").startswith("mockCluster")

    def topic_names(self) -> set[str]:
        return set(self._metadata().topics)

    def inputs(self) -> dict[str, Topic]:
        kafka = self._config.kafka
        settings = {kafka.applications: "kafka.applications", kafka.labels: "kafka.labels"}
        topics = {}
        for name, setting in settings.items():
            topic = self._metadata(name).topics[name]
            if topic.error and topic.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                others = sorted(n for n in self.topic_names() - set(settings) if n[:2] != "__")
                hint = f": {suggestion(name, others)}" if others else ""
                raise MissingTopicError(
                    f"the topic {name!r} ({setting}) does not exist at {kafka.brokers}{hint}"
                )
            if topic.error:
                raise BrokerError(f"cannot read the topic {name!r}: {topic.error.str()}")
            topics[name] = Topic(len(topic.partitions), self._topic_id(name))
        return topics

    def create(self, names: Iterable[str], partitions: int) -> None:
        """Create those that are missing, with the broker's replication."""
        progress = progress_topic(self._config)
        # Compacted under one key: the last step stays for good, and every step for a while.
        keeping = {
            "cleanup.policy": "compact",
            "min.compaction.lag.ms": str(_PROGRESS_DAYS * 86_400_000),
        }
        missing = [
            NewTopic(name, 1, config=keeping) if name == progress else NewTopic(name, partitions)
            for name in set(names) - self.topic_names()
        ]
        if not missing:
            return
        if self._embedded:
            asker = make_client(
                AdminClient, client_settings(self._config, {"allow.auto.create.topics": True})
            )
            for topic in missing:
                asker.list_topics(topic.topic, timeout=PATIENCE)
            return
        for name, future in self._admin.create_topics(
            missing, request_timeout=5 * PATIENCE
        ).items():
            try:
                future.result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise BrokerError(
                        f"cannot create the topic {name!r}: {error.args[0].str()}"
                    ) from None

    def delete(self, names: list[str]) -> None:
        """As far as the cluster allows."""
        for future in self._admin.delete_topics(names, request_timeout=PATIENCE).values():
            future.exception()

    def _metadata(self, topic: str | None = None) -> Any:
        try:
            return self._admin.list_topics(topic, timeout=PATIENCE)
        except KafkaException as error:
            self._admin.poll(0)
            cause = self._last_error or error.args[0].str()
            raise BrokerError(
                f"cannot reach Kafka at {self._config.kafka.brokers}: {cause}"
            ) from None

    def _topic_id(self, name: str) -> str:
        if self._embedded:
            return ""
        futures = self._admin.describe_topics(TopicCollection([name]), request_timeout=PATIENCE)
        try:
            return str(futures[name].result().topic_id).removesuffix(_NO_TOPIC_ID)
        except KafkaException as error:
            raise BrokerError(f"cannot read the topic {name!r}: {error.args[0].str()}") from None

    def _remember(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str()


class MissingTopicError(BrokerError):
    """An input topic is not there."""


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    """TOML reads `security.protocol = ...` without quotes as a table in a table."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, _expanded(value) if isinstance(value, str) else value


def _expanded(text: str) -> str:
    def read(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ConfigError(
                f"[kafka] reads the environment variable {match[1]}, which is not set"
            )
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", read, text)
