"""Send tables to the input topics, for the demo and the simulator."""

import polars as pl
from confluent_kafka import KafkaError, Message, Producer

from stream_te.config import Config
from stream_te.errors import BrokerError
from stream_te.formats.writers import json_lines
from stream_te.live.cluster import LOSSLESS_WRITING, PATIENCE, Cluster, client_settings, make_client

_PARTITIONS = 4


class Feeder:
    def __init__(self, config: Config) -> None:
        self._kafka = kafka = config.kafka
        Cluster(config).create([kafka.applications, kafka.labels], _PARTITIONS)
        self._calls = 0
        self._failures: list[KafkaError] = []
        self._producer: Producer = make_client(Producer, client_settings(config, LOSSLESS_WRITING))

    def send(self, applications: pl.DataFrame, labels: pl.DataFrame) -> None:
        """Labels first, so that they are there before the applications that should see them.

        One call's events share a partition: days pass in an instant here, and across partitions
        they would arrive out of order.
        """
        self._calls += 1
        for topic, table in (
            (self._kafka.labels, labels),
            (self._kafka.applications, applications),
        ):
            partitions = self._producer.list_topics(topic, PATIENCE).topics[topic].partitions
            partition = self._calls % max(len(partitions), 1)
            for key, value in zip(table.to_series(), json_lines(table), strict=True):
                self._producer.produce(topic, value, key, partition, on_delivery=self._delivered)
            if self._producer.flush(5 * PATIENCE) or self._failures:
                cause = self._failures[0].str() if self._failures else "the broker does not answer"
                raise BrokerError(f"cannot send to the topic {topic!r}: {cause}")

    def _delivered(self, error: KafkaError | None, _: Message) -> None:
        if error:
            self._failures.append(error)
