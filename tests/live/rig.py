"""Topics of one's own on a broker, a config for them, and the job as a user starts it."""

import json
import re
import signal
import subprocess
import time
import uuid
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import polars as pl
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from stream_te.cli import run_command
from stream_te.live.cluster import LOSSLESS_WRITING
from tests.files import COMMAND, merged, toml

TOPICS = ("applications", "labels", "encodings", "rejects", "alerts", "warnings")


def until(condition, seconds=90):
    """Wait for something to be true, and return it. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


class Rig:
    def __init__(self, brokers, folder, settings, partitions=3, name=None):
        self.brokers, self.folder, self.name = brokers, folder, name or f"t{uuid.uuid4().hex[:10]}"
        self.topics = {role: f"{self.name}-{role}" for role in TOPICS}
        self.state, self.config = folder / "state", folder / "te.toml"
        self.partitions, self.jobs = partitions, []
        self.client = {"bootstrap.servers": brokers, "log_level": 0, "retry.backoff.ms": 10}
        self.admin = AdminClient(self.client)
        self.producer = Producer(self.client | LOSSLESS_WRITING | {"message.max.bytes": 10**7})
        kafka = {"brokers": brokers, "group": self.name, **self.topics}
        self.settings = merged(
            settings, kafka=kafka, state={"dir": str(self.state)}, metrics={"port": 0}
        )
        self.configure()
        for role in TOPICS[:2]:
            self.create(role)

    def configure(self, **tables):
        self.settings = merged(self.settings, **tables)
        self.config.write_text(toml(self.settings))

    def create(self, role, **config):
        name = self.topics[role]
        self.admin.create_topics([NewTopic(name, self.partitions, config=config)])[name].result()
        until(
            lambda: (
                len(self.producer.list_topics(name, 10).topics[name].partitions) == self.partitions
            )
        )

    def delete(self, name):
        self.admin.delete_topics([name])[name].result()
        until(lambda: name not in self.admin.list_topics(timeout=10).topics)

    def send(self, role, events, partition=None):
        """Events go round the partitions, unless one is named."""
        failures = []
        for index, event in enumerate(events):
            value = event if event is None or isinstance(event, bytes) else json.dumps(event)
            self.producer.produce(
                self.topics[role], value,
                partition=index % self.partitions if partition is None else partition,
                on_delivery=lambda error, _: error and failures.append(error),
            )  # fmt: skip
        assert self.producer.flush(90) == 0
        assert not failures

    def messages(self, role):
        """All that a `read_committed` consumer sees now."""
        name = self.topics[role]
        settings = {"group.id": "reader", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        consumer = Consumer(
            self.client | settings | {"enable.auto.commit": False, "auto.offset.reset": "earliest"}
        )
        unread = set(consumer.list_topics(name, 30).topics[name].partitions)
        consumer.assign([TopicPartition(name, partition, -2) for partition in unread])
        found, deadline = [], time.monotonic() + 120
        while unread:
            assert time.monotonic() < deadline
            for message in consumer.consume(100_000, 0.02):
                if not message.error():
                    found.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(message.partition())
        consumer.close()
        return found

    def read(self, role="encodings", count=0):
        """The messages as JSON, once there are at least `count`."""

        def enough():
            found = self.messages(role)
            return [found] if len(found) >= count else None

        return [json.loads(message.value()) for message in until(enough)[0]]

    def start(self, *arguments, command=None, **options):
        job = Job(
            command or [*COMMAND, "run", "--config", self.config, *arguments],
            self.folder,
            **options,
        )
        self.jobs.append(job)
        return job

    def run(self, *arguments):
        """To the end of the topics. Returns the log."""
        job = self.start("--until-end", *arguments)
        assert job.wait() == 0, job.log
        return job.log

    def refusal(self, *arguments):
        job = self.start("--until-end", *arguments)
        assert job.wait() == 1, job.log
        assert "Traceback" not in job.log
        return job.log

    def command(self, *arguments):
        return run_command([*map(str, arguments), "--config", str(self.config)])

    def reproduced(self, *arguments):
        out = self.folder / "served.parquet"
        assert self.command("backfill", self.state, "--out", out, *arguments) == 0
        return pl.read_parquet(out)

    def close(self):
        for job in self.jobs:
            job.process.kill()
            job.process.wait()
        names = [
            name for name in self.admin.list_topics(timeout=30).topics if name.startswith(self.name)
        ]
        for future in self.admin.delete_topics(names).values() if names else ():
            with suppress(KafkaException):
                future.result()


class Job:
    def __init__(self, command, folder, **options):
        self._log = folder / f"{uuid.uuid4().hex[:6]}.txt"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, **options)

    @property
    def log(self):
        return self._log.read_text()

    def ready(self):
        until(lambda: "ready after" in self.log or self.process.poll() is not None, 180)
        assert self.process.poll() is None, self.log
        return self

    def wait(self):
        return self.process.wait(240)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.wait() == 0, self.log

    def get(self, path):
        address = re.search(r"http://127\.0\.0\.1:\d+", self.log)[0]
        try:
            with build_opener(ProxyHandler({})).open(address + path, timeout=30) as response:
                return response.status, response.read().decode()
        except HTTPError as error:
            return error.code, error.read().decode()

    def metrics(self):
        lines = (
            line.rsplit(" ", 1) for line in self.get("/metrics")[1].splitlines() if line[0] != "#"
        )
        return {name.removeprefix("stream_te_"): float(value) for name, value in lines}
