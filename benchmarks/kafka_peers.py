"""Other ways to do the live job. As a script: PEER BROKERS SOURCE TARGET EVENTS.

None of them can put partitions in order, so they get what suits them best: both kinds of event
in one partition, already in time order.
"""

import sys
import tempfile
import time
from collections import deque
from datetime import datetime

import msgspec
from confluent_kafka import Consumer, Producer, TopicPartition

FEATURES = [f"f{index}" for index in range(8)]
COLUMNS = [(f"{name}_n_180d", f"{name}_te_180d") for name in FEATURES]
WINDOW, SMOOTHING, MIN_SAMPLES = 180 * 86_400, 10, 50
Event = msgspec.defstruct(
    "Event",
    [
        ("application_id", str),
        *((name, datetime | None, None) for name in ("applied_at", "matured_at")),
        ("is_bad", int, 0),
        *((name, str, "") for name in FEATURES),
    ],
    gc=False,
)
decode, encode = msgspec.json.Decoder(Event).decode, msgspec.json.Encoder().encode


def categories(event):
    return msgspec.structs.astuple(event)[4:]


def answer(application_id, applied_at, everyone, tallies):
    mean = everyone[1] / everyone[0] if everyone[0] >= MIN_SAMPLES else None
    message = {"application_id": application_id, "applied_at": applied_at, "global_te_180d": mean}
    for (n_name, te_name), (n, s) in zip(COLUMNS, tallies, strict=True):
        message[n_name] = n
        message[te_name] = (s + SMOOTHING * mean) / (n + SMOOTHING) if n >= MIN_SAMPLES else mean
    return message


def consumer_of(brokers, topic, **settings):
    fast = {"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 10, "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": "peer", **fast, **settings})
    partitions = consumer.list_topics(topic, 10).topics[topic].partitions
    consumer.assign([TopicPartition(topic, partition, 0) for partition in partitions])
    return consumer


def loop(brokers, source, target, events):
    """Dicts and a deque, with no durability of any kind."""
    import gc

    gc.disable()
    consumer = consumer_of(brokers, source)
    settings = {"compression.type": "lz4", "queue.buffering.max.messages": 0}
    producer = Producer({"bootstrap.servers": brokers, **settings})
    tables, loans, window, everyone = [{} for _ in FEATURES], {}, deque(), [0, 0]
    while events:
        messages = consumer.consume(min(events, 10_000), 0.01)
        events -= len(messages)
        for message in messages:
            event = decode(message.value())
            if event.applied_at is None:
                tallies, bad = loans.pop(event.application_id), event.is_bad
                window.append((event.matured_at.timestamp(), bad, tallies))
                for tally in (everyone, *tallies):
                    tally[0] += 1
                    tally[1] += bad
                continue
            start = event.applied_at.timestamp() - WINDOW
            while window and window[0][0] < start:
                _, bad, tallies = window.popleft()
                for tally in (everyone, *tallies):
                    tally[0] -= 1
                    tally[1] -= bad
            tallies = loans[event.application_id] = [
                table.get(value) or table.setdefault(value, [0, 0])
                for table, value in zip(tables, categories(event), strict=True)
            ]
            reply = answer(event.application_id, event.applied_at, everyone, tallies)
            producer.produce(target, encode(reply), event.application_id)
        producer.poll(0)
    producer.flush()


def bytewax(brokers, source, target, _):
    """Stock connectors, and `stateful_map` per id and per category. Recovery is off."""
    import gc

    import bytewax.operators as op
    from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
    from bytewax.dataflow import Dataflow
    from bytewax.testing import run_main
    from sortedcontainers import SortedList

    def join(values, event):
        if event.applied_at is None:
            return None, (event.matured_at.timestamp(), event.is_bad, event, values)
        values = [f"{index}:{value}" for index, value in enumerate(("", *categories(event)))]
        return values, (event.applied_at.timestamp(), None, event, values)

    def by_category(batch):
        # A stateful step groups its batch by key, which loses the order in time.
        batch.sort(key=lambda item: item[1][0])
        return [
            (key, (at, bad, event, index))
            for _, (at, bad, event, keys) in batch
            for index, key in enumerate(keys)
        ]

    def count(state, item):
        state, (at, bad, event, index) = state or [SortedList(), 0], item
        labels = state[0]
        if bad is not None:
            labels.add((at, bad))
            state[1] += bad
            return state, None
        while labels and labels[0][0] < at - WINDOW:
            state[1] -= labels.pop(0)[1]
        return state, (event.application_id, (index, (len(labels), state[1]), event))

    def gather(parts, item):
        parts, (index, tally, event) = parts or {}, item
        parts[index] = tally
        if len(parts) <= len(FEATURES):
            return parts, None
        tallies = [parts[index] for index in range(len(parts))]
        reply = answer(event.application_id, event.applied_at, tallies[0], tallies[1:])
        return None, KafkaSinkMessage(event.application_id, encode(reply))

    gc.disable()
    flow, fast = Dataflow("peer"), {"fetch.queue.backoff.ms": "10"}
    messages = op.input("in", flow, KafkaSource([brokers], [source], tail=False, add_config=fast))
    events = op.map(
        "decode", messages, lambda m: ((event := decode(m.value)).application_id, event)
    )
    spread = op.flat_map_batch("spread", op.stateful_map("join", events, join), by_category)
    parts = op.filter_map("parts", op.stateful_map("count", spread, count), lambda item: item[1])
    replies = op.filter_map(
        "replies", op.stateful_map("gather", parts, gather), lambda item: item[1]
    )
    op.output("out", replies, KafkaSink([brokers], target, add_config={"compression.type": "lz4"}))
    run_main(flow)


def quix(brokers, source, target, events):
    """One stateful step on its RocksDB store, exactly once. `group_by` would lose the order."""
    from quixstreams import Application
    from quixstreams.models import Serializer

    class Json(Serializer):
        def __call__(self, value, ctx):
            return encode(value)

    def change(state, keys, n, s):
        for key in keys:
            tally = state.get(key, (0, 0))
            state.set(key, (tally[0] + n, tally[1] + s))

    def handle(value, state):
        event, (head, tail) = decode(value), state.get("ends", (0, 0))
        if event.applied_at is None:
            keys = state.get(event.application_id)
            state.delete(event.application_id)
            state.set(f"#{head}", (event.matured_at.timestamp(), event.is_bad, keys))
            state.set("ends", (head + 1, tail))
            change(state, keys, 1, event.is_bad)
            return []
        start = event.applied_at.timestamp() - WINDOW
        while tail < head and (oldest := state.get(f"#{tail}"))[0] < start:
            change(state, oldest[2], -1, -oldest[1])
            state.delete(f"#{tail}")
            tail += 1
            state.set("ends", (head, tail))
        keys = [f"{index}:{value}" for index, value in enumerate(("", *categories(event)))]
        state.set(event.application_id, keys)
        tallies = [state.get(key, (0, 0)) for key in keys]
        return [answer(event.application_id, event.applied_at, tallies[0], tallies[1:])]

    with tempfile.TemporaryDirectory() as folder:
        app = Application(
            brokers, consumer_group=target, auto_offset_reset="earliest", state_dir=folder,
            processing_guarantee="exactly-once", loglevel="WARNING",
            consumer_extra_config={"fetch.queue.backoff.ms": 10},
            producer_extra_config={"compression.type": "lz4"},
        )  # fmt: skip
        replies = app.dataframe(app.topic(source, value_deserializer="bytes"))
        replies = replies.apply(handle, stateful=True, expand=True)
        replies = replies.to_topic(
            app.topic(target, value_serializer=Json()), key=lambda reply: reply["application_id"]
        )
        app.run(count=events // 2, collect=False)


def relay(brokers, source, target, _):
    """Consume and produce in transactions, with stream-te's delivery settings, until killed."""
    from stream_te.live.publisher import DELIVERY_SETTINGS

    quick = {"socket.nagle.disable": True}
    consumer = consumer_of(brokers, source, **quick)
    producer = Producer(
        {"bootstrap.servers": brokers, "transactional.id": target, **quick, **DELIVERY_SETTINGS}
    )
    producer.init_transactions()
    producer.list_topics(target, 10)
    print("ready after", time.process_time(), flush=True)
    while True:
        if messages := consumer.consume(1, 0.05) + consumer.consume(50_000, 0):
            producer.begin_transaction()
            for message in messages:
                producer.produce(target, message.value(), message.key())
            producer.commit_transaction()


if __name__ == "__main__":
    {"loop": loop, "bytewax": bytewax, "quix": quix, "relay": relay}[sys.argv[1]](
        *sys.argv[2:5], int(sys.argv[5])
    )
