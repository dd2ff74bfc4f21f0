"""`stream-te demo`: the real dataflow on simulated loans, checked against a backfill."""

import json
import secrets
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import polars as pl
from confluent_kafka import Producer, TopicPartition

from stream_te import backfill
from stream_te.config import Config
from stream_te.config.spans import DAY
from stream_te.errors import BrokerError
from stream_te.formats.decoder import clock
from stream_te.formats.writers import with_iso_times
from stream_te.live.cluster import Cluster, progress_topic
from stream_te.live.feeder import Feeder
from stream_te.live.processes import start_job
from stream_te.live.reader import make_consumer
from stream_te.simulation import RING_PHONE, TURNING_CHANNEL, Traffic, simulate

_DAYS, _PER_DAY, _PERIOD = 360, 120, 15 * DAY
_TOPICS = ("applications", "labels", "encodings", "alerts", "warnings", "rejects")
_PATIENCE_SECONDS = 120
_CONFIG = """\
[events]
entity = "phone"

[encoding]
features = ["job", "channel"]

[metrics]
enabled = false

[state]
dir = {state}

[kafka]
brokers = {brokers}
group = "{name}"
"""


def main(options: Namespace) -> int:
    traffic = simulate(_DAYS, _PER_DAY, end=clock() // DAY * DAY)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stream-te-demo-")))
        brokers = options.brokers or stack.enter_context(_embedded_broker())
        config = _write_config(folder, brokers)
        print(f"{traffic.applications.height:,} simulated loans go through Kafka at {brokers}.")
        print(
            f"Labels come 7 to 45 days late. On day {_DAYS * 2 // 5}, {TURNING_CHANNEL!r} turns bad.\n"
            f"On day {_DAYS * 4 // 5}, a ring tries one job after another from one phone."
        )
        print("Starting the dataflow (the very first start compiles for a while)...\n", flush=True)
        feeder, cluster = Feeder(config), Cluster(config)
        outputs = [getattr(config.kafka, topic) for topic in _TOPICS[2:]]
        cluster.create(outputs, 1)
        if options.brokers:
            stack.callback(
                cluster.delete,
                [*(getattr(config.kafka, t) for t in _TOPICS), progress_topic(config)],
            )
        served = _show(traffic, feeder, stack.enter_context(_Audience(config, folder, outputs)))
    trained = with_iso_times(backfill(traffic.applications, traffic.labels, config)).to_dicts()
    different = sum(served[row["application_id"]] != row for row in trained)
    if different:
        print(
            f"\n{different:,} of {len(trained):,} live answers differ from a backfill of the same events."
        )
        return 1
    print(f"\nAll {len(trained):,} live answers equal a backfill of the same events, to the bit.")
    return 0


def _show(traffic: Traffic, feeder: Feeder, audience: "_Audience") -> dict[str, Any]:
    periods, served = list(traffic.periods(_PERIOD)), dict[str, Any]()
    nothing = traffic.applications.clear(), traffic.labels.clear()
    feeder.send(nothing[0], periods[0][1])
    print(f"day  global  {TURNING_CHANNEL} (channel_te_180d)")
    # Labels go one period ahead, so that no broker's delay can make one late.
    for number, ((applications, _), (_, labels)) in enumerate(pairwise([*periods, nothing]), 1):
        feeder.send(applications, labels)
        served |= {
            answer["application_id"]: answer for answer in audience.answers(applications.height)
        }
        last = served[
            applications.filter(pl.col("channel") == TURNING_CHANNEL)["application_id"][-1]
        ]
        mean, te = last["global_te_180d"], last["channel_te_180d"]
        values = (
            "too few labels yet"
            if te is None
            else f"{mean:6.3f}  {te:5.3f} {'#' * round(te * 200)}"
        )
        print(f"{number * _PERIOD // DAY:3}  {values}", flush=True)
        while audience.alerts:
            if (alert := audience.alerts.pop(0))["status"] == "open":
                print(f"     ALERT {alert['kind']}: {alert['message']}")
    ring = traffic.applications.filter(pl.col("phone") == RING_PHONE)["application_id"]
    flagged = [bool(served[name]["flags"]) for name in ring]
    print(
        f"\nOf the ring's {len(ring)} applications, {sum(flagged)} were flagged in their own answers."
    )
    print(f"{audience.warnings:,} warnings went out for open loans.")
    return served


class _Audience:
    """Starts `stream-te run`, and reads what it writes."""

    def __init__(self, config: Config, folder: Path, topics: list[str]) -> None:
        self.alerts: list[dict[str, Any]] = []
        self.warnings = 0
        self._kafka, self._log = config.kafka, folder / "run.log"
        self._consumer = make_consumer(
            config.replace(kafka={"group": config.kafka.group + "-audience"})
        )
        counts = {
            topic: len(self._consumer.list_topics(topic, 10).topics[topic].partitions)
            for topic in topics
        }
        self._consumer.assign(
            [TopicPartition(t, p, 0) for t, count in counts.items() for p in range(count)]
        )
        with self._log.open("wb") as log:
            self._job = start_job(folder / "te.toml", output=log)

    def __enter__(self) -> "_Audience":
        return self

    def __exit__(self, *_: object) -> None:
        self._job.terminate()
        self._job.communicate()
        self._consumer.close()

    def answers(self, count: int) -> Iterator[dict[str, Any]]:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while count > 0:
            if self._job.poll() is not None or time.monotonic() > deadline:
                raise BrokerError(
                    f"the dataflow gave no answers. Its log:\n{self._log.read_text()}"
                )
            for message in self._consumer.consume(count, 0.05):
                topic = None if message.error() else message.topic()
                self.warnings += topic == self._kafka.warnings
                if topic == self._kafka.alerts:
                    self.alerts.append(json.loads(message.value() or b""))
                elif topic == self._kafka.encodings:
                    count -= 1
                    yield json.loads(message.value() or b"")


@contextmanager
def _embedded_broker() -> Iterator[str]:
    """librdkafka's own broker, on loopback. It lives as long as the client that started it."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 3})
    (broker,) = host.list_topics(timeout=10).brokers.values()
    yield f"{broker.host}:{broker.port}"


def _write_config(folder: Path, brokers: str) -> Config:
    name = f"stream-te-demo-{secrets.token_hex(4)}"
    state = json.dumps(str(folder / "state"), ensure_ascii=False)
    text = _CONFIG.format(state=state, brokers=json.dumps(brokers), name=name)
    text += "".join(f'{topic} = "{name}-{topic}"\n' for topic in _TOPICS)
    (folder / "te.toml").write_text(text, encoding="utf-8")
    return Config.load(folder / "te.toml")
