"""A backlog of many steps: commits overlap reading, and labels outrun their applications."""

import resource

import numpy as np
import polars as pl
import pytest

from stream_te import backfill
from stream_te.formats.writers import json_lines
from tests.files import merged
from tests.live.conftest import PLAIN
from tests.live.rig import until

ROWS = 200_000
SETTINGS = merged(PLAIN, events={"time_format": "epoch_s"}, alerts={"enabled": False})


@pytest.fixture
def loaded(make_rig):
    """A rig with a backlog, and the answers that it must give."""
    rig, rng = make_rig(SETTINGS), np.random.default_rng(0)
    times = 1_600_000_000 + 300 * np.arange(ROWS)
    ids = pl.select(pl.format("a{}", pl.int_range(ROWS))).to_series()
    applications = pl.DataFrame(
        {
            "application_id": ids,
            "applied_at": times,
            "job": rng.integers(0, 50, ROWS),
            "note": "x" * 200,
        }
    )
    known = times + rng.integers(1, 100_000, ROWS)
    labels = pl.DataFrame(
        {"application_id": ids, "is_bad": rng.integers(0, 2, ROWS), "matured_at": known}
    ).sort("matured_at")
    rig.send("applications", json_lines(applications))
    rig.send("labels", json_lines(labels))
    return rig, backfill(applications, labels, SETTINGS).drop("applied_at").sort("application_id")


def served(rig):
    messages = rig.messages("encodings")
    lines = b"\n".join(message.value() for message in messages)
    answers = pl.read_ndjson(lines, infer_schema_length=None)
    assert answers["application_id"].to_list() == [message.key().decode() for message in messages]
    return answers.drop("applied_at").sort("application_id")


def test_a_stop_and_a_kill_in_a_backlog_lose_and_double_nothing(loaded):
    rig, expected = loaded
    job = rig.start().ready()
    until(lambda: job.metrics()["answers_total"])
    job.stop()
    assert rig.reproduced().height == len(rig.messages("encodings")) > 0
    job = rig.start().ready()
    until(lambda: job.metrics()["applications_total"] or len(rig.messages("encodings")) == ROWS)
    job.process.kill()
    job.wait()
    rig.run()
    assert served(rig).equals(expected)
    assert rig.reproduced().drop("applied_at").sort("application_id").equals(expected)
    assert not rig.messages("rejects")


def test_a_disk_that_fills_during_a_backlog_stops_the_run_and_loses_nothing(loaded):
    rig, expected = loaded

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_000, 5_000_000))

    job = rig.start("--until-end", preexec_fn=limit)
    assert job.wait() == 1
    assert "File too large. Nothing is lost" in job.log
    assert len(rig.messages("encodings")) < ROWS
    rig.run()
    assert served(rig).equals(expected)
