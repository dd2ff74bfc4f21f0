"""The encoder as a step of a user's flow."""

import bytewax.operators as op
import pytest
from bytewax.dataflow import Dataflow
from bytewax.recovery import RecoveryConfig, init_db_dir
from bytewax.testing import TestingSink, TestingSource, run_main

from stream_te.live import encode
from tests.live.conftest import PLAIN, application, counts, label
from tests.reference import reference_backfill
from tests.traffic import by_id, random_events, random_settings


def encoded(applications, labels, settings, sizes=(1, 1), **options):
    flow, answers, rejects = Dataflow("mine"), [], []
    streams = [
        op.input(name, flow, TestingSource(events, size))
        for name, events, size in zip("al", (applications, labels), sizes, strict=True)
    ]
    results = encode("encode", *streams, settings)
    op.output("answers", results.encodings, TestingSink(answers))
    op.output("rejects", results.rejects, TestingSink(rejects))
    run_main(flow, **options)
    return answers, rejects


@pytest.mark.parametrize(
    ("seed", "sizes"), [(0, (1, 1)), (1, (100, 1)), (2, (1, 100)), (3, (7, 3))]
)
def test_the_speed_of_either_stream_changes_no_value(seed, sizes):
    settings = random_settings(seed)
    applications, labels = random_events(seed, settings)
    labels = sorted((x for x in labels if x["matured_at"]), key=lambda x: x["matured_at"])
    answers, rejects = encoded(applications, labels, settings, sizes)
    assert by_id(answers) == reference_backfill(settings, applications, labels)
    assert rejects == []


def test_it_resumes_from_bytewaxs_recovery_and_sets_bad_records_aside(tmp_path):
    init_db_dir(tmp_path, 1)
    applications = [
        application("a", "01-01"),
        {"job": "x"},
        TestingSource.EOF(),
        application("b", "01-03"),
    ]
    runs = [
        encoded(
            applications, [label("a", "01-02")], PLAIN, recovery_config=RecoveryConfig(tmp_path)
        )
        for _ in range(2)
    ]
    assert [counts(answers) for answers, _ in runs] == [{"a": 0}, {"b": 1}]
    assert [reject.kind for reject in runs[0][1]] == ["no_id"]
