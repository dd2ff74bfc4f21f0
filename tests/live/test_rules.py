"""The live rules: waiting, repeats, rejects, limits, and what a start says when it cannot go on."""

import base64
import json
import os
import socket
import sys

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from tests import kafka
from tests.conftest import ROOT
from tests.live.conftest import application, counts, label
from tests.live.rig import until


def test_applications_are_answered_while_the_label_topic_is_silent_after_a_restart(rig):
    rig.send("applications", [application("a", "01-01")])
    rig.send("labels", [label("a", "01-05")])
    rig.run()
    job = rig.start().ready()
    rig.send("applications", [application("b", "02-01")])
    answers = rig.read(count=2)
    assert counts(answers) == {"a": 0, "b": 1}
    assert not any("stale" in answer for answer in answers)
    job.stop()


def test_a_transactions_marker_and_aborted_labels_hold_nothing_up(rig):
    producer = Producer(rig.client | {"transactional.id": f"{rig.name}-upstream"})
    producer.init_transactions(60)
    for event, end in (
        (label("a", "01-05"), producer.commit_transaction),
        (label("b", "01-05"), producer.abort_transaction),
    ):
        producer.begin_transaction()
        producer.produce(rig.topics["labels"], json.dumps(event), partition=0)
        producer.flush(30)
        end(30)
    job = rig.start().ready()
    rig.send(
        "applications",
        [application("a", "01-01"), application("b", "01-01"), application("c", "01-06")],
        0,
    )
    assert counts(rig.read(count=3))["c"] == 1
    job.stop()


def test_each_bad_message_costs_only_itself(rig):
    bad = {
        b"not json": "undecodable",
        b"": "undecodable",
        b"[1]": "undecodable",
        b'{"job": "\xff\xfe"}': "undecodable",
        b'{"a": 1}\n{"b": 2}': "undecodable",
        b'{"x":' + b"[" * 100_000: "too_deep",
        json.dumps(application("long", "01-02", "x" * 2000)).encode(): "too_long",
        json.dumps(application("list", "01-02", ["x"])).encode(): "not_a_value",
        json.dumps(application("a", "01-01", "nurse")).encode(): "conflict",
        json.dumps(application(None, "01-01")).encode(): "no_id",
        b'{"application_id": "f", "applied_at": "2099-01-01"}': "future_time",
        b'{"application_id": "g", "applied_at": "03/04/2024"}': "ambiguous_time",
    }
    pretty = json.dumps(application("b", "02-01"), indent=2).encode()
    rig.send(
        "applications",
        [application("a", "01-01"), *bad, None, application("a", "01-01"), pretty],
        1,
    )
    rig.send(
        "labels", [label("a", "01-05"), None, label("a", "01-06", "maybe"), label("b", "01-06")], 0
    )
    log = rig.run()
    assert [
        (a["job_n_180d"], a["job_te_180d"]) for a in rig.read() if a["application_id"] == "b"
    ] == [(1, 1.0)]
    assert len(rig.read()) == 2
    rejects = rig.read("rejects")
    assert {r["kind"] for r in rejects if r["topic"] == rig.topics["labels"]} == {
        "bad_label",
        "early_label",
    }
    found = {
        r["value"].encode() if "value" in r else base64.b64decode(r["value_base64"]): (
            r["kind"],
            r["partition"],
            r["offset"],
        )
        for r in rejects
        if r["topic"] == rig.topics["applications"]
    }
    assert found == {
        value: (kind, 1, offset) for offset, (value, kind) in enumerate(bad.items(), 1)
    }
    assert "2 tombstones" in log
    assert "1 repeated applications" in log
    assert "nurse" not in log


def test_a_reject_has_its_own_offset_where_offsets_are_skipped(rig):
    producer = Producer(rig.client | {"transactional.id": f"{rig.name}-upstream"})
    producer.init_transactions(60)
    for _ in range(3):
        producer.begin_transaction()
        producer.produce(rig.topics["labels"], b"{oops", partition=0)
        producer.commit_transaction(30)
    until(lambda: len(rig.messages("labels")) == 3)
    rig.run()
    assert sorted(reject["offset"] for reject in rig.read("rejects")) == [0, 2, 4]


def test_a_topic_of_nothing_but_bad_messages_stalls_nothing(rig):
    rig.delete(rig.topics["labels"])
    rig.create("labels", **{"max.message.bytes": "5000000"})
    rig.send("labels", [b"\x00" * 2_000_000, *[b"{oops"] * 60_000])
    rig.send("applications", [application("a", "01-01")])
    rig.run()
    rejects = rig.read("rejects")
    assert (len(rig.read()), len(rejects)) == (1, 60_001)
    assert [r["truncated_from"] for r in rejects if r["kind"] == "too_large"] == [2_000_000]


def test_early_labels_wait_across_restarts_and_then_are_rejected(rig):
    rig.send("applications", [application("first", "01-01")])
    rig.send("labels", [label("a", "01-03") | {"note": "secret"}, label("nobody", "01-03")])
    assert "2 waiting labels" in rig.run()
    assert not any(
        b"secret" in path.read_bytes() for path in rig.state.rglob("*") if path.is_file()
    )
    rig.send("applications", [application("a", "01-02"), application("b", "01-10")])
    rig.run()
    assert (counts(rig.read())["b"], rig.read("rejects")) == (1, [])
    rig.send("applications", [application("c", "01-11")])
    rig.run()
    (reject,) = rig.read("rejects")
    assert (reject["kind"], reject["partition"], reject["offset"]) == ("orphan_label", 1, 0)
    assert json.loads(reject["value"]) == label("nobody", "01-03")


def test_an_application_past_max_lateness_is_rejected_and_still_evidence(rig):
    rig.send("applications", [application("a", "03-01")])
    rig.run()
    rig.send(
        "applications",
        [application("old", "01-01"), application("edge", "02-23"), application("b", "03-02")],
    )
    rig.send("labels", [label("old", "02-25")])
    log = rig.run()
    assert counts(rig.read()) == {"a": 0, "edge": 0, "b": 1}
    assert [reject["kind"] for reject in rig.read("rejects")] == ["too_old"]
    assert "1 late labels" in log
    assert counts(rig.reproduced().to_dicts()) == {"a": 0, "edge": 0, "b": 1}


def test_a_stalled_partition_is_given_up_on_and_answers_say_so(rig):
    """A partition whose offsets run on but which delivers nothing: its consumer is paused."""
    script = (
        "from stream_te.cli import main\n"
        "from stream_te.live.reader import Reader, TopicPartition\n"
        "start = Reader.start\n"
        "def stalled(self, *a, **k):\n"
        "    start(self, *a, **k)\n"
        f"    self._consumer.incremental_unassign([TopicPartition({rig.topics['labels']!r}, 0)])\n"
        "Reader.start = stalled; main()"
    )
    rig.configure(kafka={"max_wait": "2s"})
    rig.send("labels", [label("a", "01-02")], 0)
    rig.send("applications", [application("a", "01-01"), application("b", "01-05")])
    job = rig.start(command=[sys.executable, "-c", script, "run"]).ready()
    assert [answer["stale"] for answer in rig.read(count=2)] == [True, True]
    metrics = until(lambda: (found := job.metrics())["answers_total"] == 2 and found)
    assert metrics["stale_answers_total"] == 2
    assert metrics[f'stalled{{partition="0",topic="{rig.topics["labels"]}"}}'] == 1
    assert metrics["wait_seconds_sum"] > 0
    job.stop()


def test_added_partitions_are_read(rig):
    job = rig.start().ready()
    name = rig.topics["applications"]
    rig.admin.create_partitions([NewPartitions(name, 5)])[name].result()
    until(lambda: len(rig.producer.list_topics(name, 10).topics[name].partitions) == 5)
    rig.send("applications", [application("a", "01-01")], 4)
    assert counts(rig.read(count=1)) == {"a": 0}
    job.stop()
    rig.run()
    assert len(rig.read()) == 1


def test_metrics_health_and_group_offsets(rig):
    rig.send("applications", [application("a", "01-01"), application("b", "02-01"), b"?"], 0)
    rig.send("labels", [label("a", "01-05"), label("later", "02-02")], 0)
    job = rig.start().ready()
    metrics = until(lambda: (found := job.metrics())["answers_total"] == 2 and found)
    assert metrics['rejects_total{cause="undecodable"}'] == metrics["orphan_labels"] == 1
    assert metrics['fallback_share{feature="job",window="180d"}'] == 0.5
    assert metrics[f'lag{{partition="0",topic="{rig.topics["labels"]}"}}'] == 0
    assert metrics["state_bytes"] > 0
    assert (job.get("/healthz"), job.get("/readyz")) == ((200, "ok\n"), (200, "ok\n"))
    consumer = Consumer(rig.client | {"group.id": rig.name})
    until(
        lambda: (
            consumer.committed([TopicPartition(rig.topics["applications"], 0)], 30)[0].offset == 3
        )
    )
    consumer.close()
    job.stop()


def test_a_missing_topic_is_named_and_not_created(rig):
    rig.configure(kafka={"labels": rig.topics["labels"] + "z"})
    assert f"{rig.topics['labels']}z' (kafka.labels) does not exist" in rig.refusal()
    assert rig.topics["labels"] + "z" not in rig.admin.list_topics(timeout=30).topics


def test_an_unreachable_broker_is_named(rig):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        rig.configure(kafka={"brokers": address})
        assert f"cannot reach Kafka at {address}" in rig.refusal()


def test_tls_and_sasl_with_the_password_in_the_environment(make_rig, own_broker, monkeypatch):
    rig = make_rig(address=own_broker.address)
    client = {"security": {"protocol": "SASL_SSL"}, "ssl.ca.location": str(own_broker.certificate)}
    client |= {"sasl.mechanism": "PLAIN", "sasl.username": kafka.USER, "sasl.password": "${SECRET}"}
    rig.configure(kafka={"brokers": own_broker.secure_address, "client": client})
    rig.send("applications", [application("a", "01-01")])
    assert "SECRET, which is not set" in rig.refusal()
    monkeypatch.setenv("SECRET", "a-wrong-secret")
    refused = rig.refusal()
    assert "authentication" in refused.lower()
    monkeypatch.setenv("SECRET", kafka.PASSWORD)
    assert "-secret" not in refused + rig.run()
    assert len(rig.read()) == 1


def test_paths_into_a_debezium_envelope(make_rig):
    events = {
        "id": "after.id",
        "time": "source.ts_ms",
        "label_id": "loan",
        "time_format": "epoch_ms",
    }
    encoding = {"features": ["job"], "min_samples": 1}
    rig = make_rig(
        {"events": events, "encoding": encoding, "feature": {"job": {"field": "after.job"}}}
    )
    rows = [
        {"after": {"id": n, "job": 42}, "source": {"ts_ms": 1_700_000_000_000 + n}} for n in (1, 9)
    ]
    rig.send("applications", [*rows, {"after": None, "op": "d"}])
    rig.send("labels", [{"loan": "1", "is_bad": True, "matured_at": 1_700_000_000_005}])
    rig.run()
    assert {a["after.id"]: a["job_n_180d"] for a in rig.read()} == {"1": 0, "9": 1}
    assert [reject["kind"] for reject in rig.read("rejects")] == ["no_id"]


def test_a_users_own_decoder(rig, monkeypatch):
    code = (
        "def decode(value):\n    return dict(pair.split('=') for pair in value.decode().split())\n"
    )
    (rig.folder / "pairs.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(rig.folder), prepend=os.pathsep)
    rig.configure(kafka={"decoder": "pairs:decode"})
    rig.send("applications", [b"application_id=a applied_at=2024-01-01 job=x", b"nonsense"])
    rig.run("--processes", "2")
    assert counts(rig.read()) == {"a": 0}
    assert [reject["value"] for reject in rig.read("rejects")] == ["nonsense"]


def test_an_unknown_category_can_be_refused(rig):
    rig.configure(encoding={"unknown": "error"})
    sent = [
        application("a", "01-01"),
        application("b", "01-03"),
        application("c", "01-03", "pilot"),
    ]
    rig.send("applications", sent)
    rig.send("labels", [label("a", "01-02")])
    rig.run()
    assert counts(rig.read()) == counts(rig.reproduced().to_dicts()) == {"a": 0, "b": 1}
    assert [(r["kind"], json.loads(r["value"])) for r in rig.read("rejects")] == [
        ("unknown_category", sent[2])
    ]


@pytest.mark.parametrize(
    "flow", sorted(path.stem for path in (ROOT / "dataflows").glob("[!_]*.py"))
)
def test_the_dataflows_are_as_safe_as_the_command(rig, flow):
    command = [sys.executable, "-m", "bytewax.run", f"dataflows.{flow}", "-w", "2"]
    rig.send("applications", [application("a", "01-01")])
    job = rig.start(command=command).ready()
    rig.read(count=1)
    second = rig.start(command=command)
    assert second.wait() != 0
    assert "is locked" in second.log
    job.process.kill()
    job.wait()
    rig.send("labels", [label("a", "01-02")])
    rig.send("applications", [application("b", "01-03")])
    job = rig.start(command=command).ready()
    assert counts(rig.read(count=2)) == {"a": 0, "b": 1}
    job.stop()
