"""Alerts and warnings through Kafka: the same as elsewhere, and each delivered once."""

import json
import os
import random
import shutil
import sys

import pytest

from stream_te import Encoder
from stream_te.live.outbox import WARNINGS_PER_STEP
from tests.alerts import scenes
from tests.alerts.scenes import DAY, START
from tests.live.rig import until
from tests.traffic import by_id


def unordered(records):
    return sorted(json.dumps(record, sort_keys=True) for record in records)


def test_across_restarts_kills_and_a_restored_backup_they_equal_the_backfills(make_rig):
    settings, applications, labels = scenes.turmoil(0, length=2_400)
    rig, sent = make_rig(settings, partitions=1), 0
    for part, start in enumerate(range(START, START + 2_400, 400)):
        rig.send("labels", [x for x in labels if start <= x["matured_at"] < start + 400])
        own = [row for row in applications if start <= row["applied_at"] < start + 400]
        rig.send("applications", own)
        sent += len(own)
        if part % 2:
            job = rig.start().ready()
            rig.read(count=sent)
            job.process.kill()
            job.wait()
        else:
            rig.run("--processes", str(1 + part // 2))
        if part == 1:
            assert rig.command("backup", rig.folder / "copy") == 0
        if part == 3:
            shutil.rmtree(rig.state)
            (rig.folder / "copy").rename(rig.state)
    rig.run()
    answers, episodes = scenes.run(applications, labels, settings)
    assert by_id(rig.read()) == by_id(answers.drop("ring")) == by_id(rig.reproduced())
    encoder = Encoder(settings, alerts=True)
    encoder.learn(labels)
    encoder.encode(applications)
    alerts, warnings = rig.read("alerts"), rig.read("warnings")
    assert unordered(alerts) == unordered(encoder.take_alerts())
    assert unordered(warnings) == unordered(encoder.take_warnings()) != []
    assert {alert["alert_id"] for alert in alerts} == set(episodes["alert_id"])
    assert len({alert["kind"] for alert in alerts}) == 4


def a_channel_turns_bad(open_loans):
    rng = random.Random(0)
    settled = scenes.honest(120, per_day=100)
    labels = scenes.labels_for(
        settled,
        lambda row: (
            0.6 if row["channel"] == "app" and row["applied_at"] > START + 90 * DAY else 0.05
        ),
    )
    still_open = [
        scenes.application(rng, START + rng.randrange(80 * DAY), channel="app")
        for _ in range(open_loans)
    ]
    return scenes.in_order(settled + still_open), scenes.in_order(labels, "matured_at"), still_open


def test_a_big_categorys_warnings_go_a_slice_at_a_time_and_survive_a_kill(make_rig):
    applications, labels, still_open = a_channel_turns_bad(30 * WARNINGS_PER_STEP)
    rig = make_rig(scenes.settings())
    rig.send("labels", labels)
    rig.send("applications", applications)
    job = rig.start().ready()
    metrics = until(lambda: (found := job.metrics())["warnings_total"] and found)
    job.process.kill()
    assert metrics["warnings_total"] <= WARNINGS_PER_STEP * metrics["steps_total"]
    job.wait()
    rig.run()
    warned = [
        (w["alert_id"], w["application_id"])
        for w in rig.read("warnings")
        if w["feature"] == "channel"
    ]
    assert len(set(warned)) == len(warned)
    assert {row["application_id"] for row in still_open} <= {name for _, name in warned}


@pytest.mark.parametrize(
    ("flow", "printed"), [("anti_fraud", "entity_probing"), ("early_warning", "te_now")]
)
def test_the_example_flows_print_what_they_promise(make_rig, monkeypatch, flow, printed):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    applications, labels, _ = a_channel_turns_bad(10)
    rig = make_rig(scenes.settings())
    rig.send("labels", labels)
    rig.send(
        "applications", scenes.in_order(applications + scenes.ring(START + 50 * DAY, phone="x"))
    )
    job = rig.start(command=[sys.executable, "-m", "bytewax.run", f"dataflows.{flow}"]).ready()
    until(lambda: printed in job.log)
    job.stop()


def test_the_first_alert_waits_for_no_kernel(make_rig):
    settings, applications, labels = scenes.turmoil(0, length=900)
    rig = make_rig(settings, partitions=1)
    job = rig.start(env=os.environ | {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}).ready()
    for start in range(START, START + 900, 100):
        rig.send("labels", [x for x in labels if start <= x["matured_at"] < start + 100])
        rig.send(
            "applications", [x for x in applications if start <= x["applied_at"] < start + 100]
        )
    rig.read(count=len(applications))
    job.stop()
    starting, _, running = job.log.partition("ready after")
    assert rig.read("alerts")
    assert "[cache] data" in starting
    assert "[cache] data" not in running


def test_no_answer_or_alert_waits_for_an_import(make_rig, monkeypatch):
    settings, applications, labels = scenes.turmoil(3, 900)
    rig = make_rig(settings, partitions=1)
    rig.send("labels", [b"{oops", *sorted(labels, key=lambda label: label["matured_at"] or 0)])
    rig.send("applications", applications)
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    job = rig.start().ready()
    rig.read("alerts", 1)
    rig.read("rejects", 1)
    before, after = job.log.split("ready after")
    job.stop()
    assert "import time:" in before
    # Parquet is written by the journal's own thread, which no answer waits for.
    late = [line for line in after.splitlines() if "import time:" in line and "parquet" not in line]
    assert late == []
