"""State: what is refused, what is repaired, and what comes back."""

import json
import resource
import shutil
import signal
import stat

import polars as pl
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.live.conftest import application, counts, label
from tests.live.rig import until


def first_loans(rig):
    rig.send("applications", [application("a", "01-01"), application("b", "01-02")], 0)
    rig.send("labels", [label("a", "01-05")], 0)


def next_loan_sees_the_first(rig, *arguments):
    rig.send("applications", [application("c", "01-06")], 0)
    rig.run(*arguments)
    assert counts(rig.read()) == counts(rig.reproduced().to_dicts()) == {"a": 0, "b": 0, "c": 1}


def killed_with_a_log(rig):
    first_loans(rig)
    job = rig.start().ready()
    until(lambda: job.metrics()["answers_total"] == 2)
    job.process.kill()
    job.wait()
    (log,) = rig.state.glob("*.log")
    return log


def expire(rig, role, offset):
    (future,) = rig.admin.delete_records([TopicPartition(rig.topics[role], 0, offset)]).values()
    future.result()


def test_the_state_is_private_parquet_with_only_the_configured_fields(rig):
    rig.send("applications", [application("a", "01-01", "Driver") | {"passport": "X123"}])
    rig.run()
    assert not any(
        path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
        for path in [rig.state, *rig.state.rglob("*")]
    )
    table = pytest.importorskip("pandas").read_parquet(rig.state / "applications")
    assert list(table.columns) == ["step", "number", "id", "time", "status", "field_job"]
    assert table["field_job"].tolist() == ["Driver"]
    assert rig.reproduced("--keep", "job")["job"].to_list() == ["Driver"]


@pytest.mark.parametrize(
    "tear", [lambda data: data + data[:40], lambda data: data[:-25], lambda _: b""]
)
def test_a_torn_last_write_is_repaired(rig, tear):
    log = killed_with_a_log(rig)
    log.write_bytes(tear(log.read_bytes()))
    next_loan_sees_the_first(rig)


def test_damage_in_the_log_is_refused(rig):
    log = killed_with_a_log(rig)
    data = bytearray(log.read_bytes())
    data[30] ^= 1
    log.write_bytes(data)
    assert f"damaged: {log}" in rig.refusal()
    assert log.read_bytes() == data


def test_damaged_missing_and_newer_state_is_refused(rig):
    first_loans(rig)
    rig.run()
    whole = shutil.copytree(rig.state, rig.folder / "whole")
    (labels,), manifest = (rig.state / "labels").iterdir(), rig.state / "manifest.json"
    harms = {
        "checksum does not match": lambda: labels.write_bytes(labels.read_bytes()[:-1]),
        "the file is missing": labels.unlink,
        "no manifest.json": manifest.unlink,
        "manifest.json: its checksum": lambda: manifest.write_text(
            manifest.read_text().replace('"step":', '"step":1')
        ),
        "from a newer stream-te": lambda: manifest.write_text(json.dumps({"format": 99})),
        "is missing. Put the state or a backup there": lambda: shutil.rmtree(rig.state),
    }
    for cause, harm in harms.items():
        harm()
        assert cause in rig.refusal()
        shutil.rmtree(rig.state)
        shutil.copytree(whole, rig.state)
    next_loan_sees_the_first(rig)


def test_a_second_run_is_locked_out_and_a_stranger_fences_nobody(rig):
    first_loans(rig)
    job = rig.start().ready()
    rig.read(count=2)
    assert "is locked" in rig.refusal()
    rig.configure(state={"dir": str(rig.folder / "other")})
    assert "is missing" in rig.refusal()
    rig.send("applications", [application("c", "01-06")])
    assert counts(rig.read(count=3))["c"] == 1
    job.stop()


def test_a_restored_backup_fences_the_old_writer_and_catches_up_in_silence(rig):
    first_loans(rig)
    old = rig.start().ready()
    rig.read(count=2)
    assert rig.command("backup", rig.folder / "copy") == 0
    rig.send("applications", [application("c", "01-06"), b"bad"], 1)
    rig.read(count=3)
    rig.send("labels", [label("b", "01-03")])  # too late for c
    rig.send("applications", [application("d", "01-07")])
    rig.read(count=4)
    rig.state = rig.folder / "copy"
    rig.configure(state={"dir": str(rig.state)})
    assert "catching up" in rig.run()
    rig.send("applications", [application("e", "01-08")])
    assert old.wait() == 1
    assert "fenced" in old.log
    rig.run()
    expected = {"a": 0, "b": 0, "c": 1, "d": 2, "e": 2}
    assert counts(rig.read()) == counts(rig.reproduced().to_dicts()) == expected
    assert len(rig.read("rejects")) == 1


def test_expired_offsets_stop_the_run_unless_they_were_all_read(rig):
    first_loans(rig)
    rig.run()
    expire(rig, "labels", 1)
    rig.run()
    rig.send("labels", [label("b", "01-05")], 0)
    expire(rig, "labels", 2)
    refusal = rig.refusal()
    assert "offsets 1 to 1 of partition 0" in refusal
    assert "--accept-loss" in refusal
    next_loan_sees_the_first(rig, "--accept-loss")


def test_a_recreated_topic_stops_the_run(rig):
    first_loans(rig)
    job = rig.start().ready()
    rig.read(count=2)
    rig.delete(rig.topics["labels"])
    rig.create("labels")
    assert job.wait() == 1
    rig.send("labels", [label("a", "01-05")] * 3, 0)
    assert "has been recreated" in rig.refusal()
    next_loan_sees_the_first(rig, "--accept-loss")


def test_a_rejected_delivery_stops_the_run_and_loses_nothing(rig):
    rig.create("encodings", **{"max.message.bytes": "120"})
    first_loans(rig)
    assert "too large" in rig.refusal().lower()
    assert rig.read() == []
    limit = ConfigEntry("max.message.bytes", "1000000", incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("topic", rig.topics["encodings"], incremental_configs=[limit])
    rig.admin.incremental_alter_configs([topic])[topic].result()
    next_loan_sees_the_first(rig)


def test_a_disk_that_takes_no_more_stops_the_run_and_loses_nothing(rig):
    rig.run()
    job = rig.start().ready()
    resource.prlimit(job.process.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
    loans = [application(f"n{number}", "01-01") for number in range(3000)]
    rig.send("applications", loans)
    assert job.wait() == 1
    assert "File too large. Nothing is lost" in job.log
    rig.run()
    assert (
        counts(rig.read())
        == counts(rig.reproduced().to_dicts())
        == {row["application_id"]: 0 for row in loans}
    )


@pytest.mark.parametrize("outage", ["frozen", "restarted"])
def test_a_broker_outage_loses_nothing(make_rig, own_broker, outage):
    rig = make_rig(address=own_broker.address)
    job = rig.start().ready()
    loans = [application(f"n{number}", "01-01") for number in range(150_000)]
    rig.send("applications", loans)
    if outage == "frozen":
        with own_broker.frozen():
            until(lambda: job.process.poll() is not None or job.get("/readyz")[0] == 503)
    else:
        own_broker.stop(signal.SIGKILL)
        own_broker.start()
    rig.send("applications", [application("last", "01-02")])
    until(
        lambda: job.process.poll() is not None or job.metrics()["answers_total"] > len(loans), 200
    )
    if job.process.poll() is None:
        job.stop()
    else:
        assert "Nothing is lost" in job.log
    rig.run()
    assert len(counts(rig.read())) == rig.reproduced().height == len(loans) + 1


def test_history_fills_the_windows_and_overlap_counts_once(rig):
    past = [application("old", "01-01"), application("both", "01-02"), application("soon", "01-21")]
    pl.DataFrame(past).write_csv(rig.folder / "past.csv")
    labels = [label("old", "01-10"), label("both", "01-11"), label("live", "01-20")]
    pl.DataFrame(labels).write_parquet(rig.folder / "labels.parquet")
    history = ("--history", "past.csv", "--history-labels", "labels.parquet")
    rig.send("applications", [past[1], application("live", "01-19"), application("new", "01-22")])
    rig.send("labels", labels[1:2])
    rig.run(*history)
    assert counts(rig.read()) == {"both": 0, "live": 2, "new": 3}
    rig.send("applications", [past[2]] * 2)
    rig.run(*history)
    assert (
        counts(rig.read())
        == counts(rig.reproduced().to_dicts())
        == {"both": 0, "live": 2, "new": 3, "soon": 3}
    )
    assert rig.read("rejects") == []


def test_a_bad_history_loads_nothing(rig):
    rows = [
        application("a", "01-01") | label("a", "01-05"),
        application("b", "01-09") | label("b", "01-05"),
    ]
    pl.DataFrame(rows).write_csv(rig.folder / "past.csv")
    assert "past.csv, row 3, column 'matured_at'" in rig.refusal("--history", "past.csv")
    rig.send("applications", [application("c", "02-01")])
    rig.run()
    assert counts(rig.read()) == {"c": 0}


def test_history_that_disagrees_with_the_journal_is_rejected_row_by_row(rig):
    first_loans(rig)
    rig.run()
    rows = [
        application("b", "01-02", "cook") | label("b", "01-03"),
        application("h", "01-01") | label("h", "01-03"),
    ]
    pl.DataFrame(rows).write_csv(rig.folder / "past.csv")
    rig.send("applications", [application("c", "01-06")])
    rig.run("--history", "past.csv")
    assert counts(rig.read())["c"] == 2
    assert [reject["kind"] for reject in rig.read("rejects")] == ["conflict"]


def test_changed_settings_rebuild_or_say_what_is_lacking(rig, capsys):
    first_loans(rig)
    rig.send("applications", [application("c", "01-06")], 0)
    rig.run()
    rig.configure(encoding={"windows": ["all"], "smoothing": 4, "features": ["job", "city"]})
    assert (
        "no 'city' for 3 applications from 2024-01-01T12:00:00Z to 2024-01-06T12:00:00Z"
        in rig.refusal()
    )
    past = [
        application(*row) | {"city": "Oslo", "is_bad": None}
        for row in (("a", "01-01"), ("b", "01-02"), ("c", "01-06"))
    ]
    pl.DataFrame(past[:2]).write_csv(rig.folder / "past.csv")
    assert "no 'city' for 1 applications" in rig.refusal("--history", "past.csv")
    pl.DataFrame(past).write_csv(rig.folder / "past.csv")
    rig.send("applications", [application("d", "12-01") | {"city": "oslo"}])
    rig.run("--history", "past.csv")
    (answer,) = (answer for answer in rig.read() if answer["application_id"] == "d")
    assert (answer["job_n_all"], answer["city_n_all"]) == (1, 1)
    served = rig.reproduced()
    assert served["job_n_180d"].to_list() == [0, 0, 1, None]
    assert served["city_n_all"].to_list() == [None, None, None, 1]
    assert rig.reproduced("--recompute")["city_n_all"].to_list() == [0, 0, 1, 1]
    capsys.readouterr()
    assert rig.command("explain", "c") == 0
    explanation = capsys.readouterr().out
    for part in (
        "Cutoff 2024-01-06T12:00:00Z",
        "window 180d: te = 1.0",
        "n = 1, sum = 1",
        "smoothing 0,",
        "label 1 of 'a'",
    ):
        assert part in explanation
    assert rig.command("explain", "nobody") == 1


def test_retention_deletes_only_what_no_window_needs(rig, capsys):
    rig.configure(
        events={"forget_after": "5d", "max_lateness": "2d"},
        encoding={"windows": ["10d"]},
        state={"retention": "20d"},
        alerts={"enabled": False},
    )
    job, sent = rig.start().ready(), 0
    for month in range(1, 5):
        for day in range(1, 28, 3):
            names = [f"{month}-{day}-{number}" for number in range(10)]
            rig.send("applications", [application(name, f"{month:02}-{day:02}") for name in names])
            rig.send("labels", [label(name, f"{month:02}-{day + 1:02}") for name in names])
            sent += len(names)
            until(lambda: job.metrics()["answers_total"] == sent)  # noqa: B023
    assert job.metrics()["state_applications"] < 120
    job.stop()
    rig.send("applications", [application("last", "04-28")])
    assert "can reproduce answers from 2024-04" in rig.run()
    served, reproduced = {a["application_id"]: a["job_n_10d"] for a in rig.read()}, rig.reproduced()
    assert "reproduce answers from 2024-04" in capsys.readouterr().out
    assert served["last"] == 30
    assert 1 < reproduced.height < 100
    assert all(
        served[name] == n for name, n in reproduced.select("application_id", "job_n_10d").rows()
    )
    rig.configure(encoding={"windows": ["60d"]}, state={"retention": "100d"})
    assert "retention has deleted the" in rig.refusal()
