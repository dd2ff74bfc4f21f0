"""Every door gives the reference's values, however the events are ordered and cut."""

import random

import pytest

from stream_te import Encoder, backfill
from stream_te.batch import ordering
from stream_te.core import sweep
from stream_te.engine import threads
from stream_te.formats import sources
from tests.reference import VOID, Reference, reference_backfill
from tests.traffic import arrivals, batches, by_id, frames, random_events, random_settings

SEEDS = range(120)


def case(seed):
    settings = random_settings(seed)
    return settings, *random_events(seed, settings)


@pytest.mark.parametrize("seed", SEEDS)
def test_backfill_equals_the_reference_in_any_row_order(seed):
    settings, applications, labels = case(seed)
    expected = reference_backfill(settings, applications, labels)
    if seed % 3:
        random.Random(seed).shuffle(applications)
        random.Random(seed).shuffle(labels)
    result = by_id(backfill(*frames(applications, labels), settings))
    assert list(result) == [row["application_id"] for row in applications]
    assert result == expected


@pytest.mark.parametrize("seed", SEEDS[:40])
def test_chunks_threads_and_full_tapes_change_no_bit(seed, monkeypatch):
    settings, applications, labels = case(seed)
    if seed % 3:
        applications = random.Random(seed).choices(applications, k=150) + applications
    whole = backfill(*frames(applications, labels), settings)
    monkeypatch.setattr(sources, "_CHUNK_ROWS", 7)
    monkeypatch.setattr("stream_te.batch.backfill._SORTED_AT_ONCE", 3)
    monkeypatch.setattr(sweep, "_QUERIES_PER_TAPE", 5)
    monkeypatch.setattr(sweep, "_MOST_OPS", 40)
    for name, rows in (
        ("_FRAME_ROWS", 9),
        ("_RUN_ROWS", 25),
        ("_MOST_ROWS_IN_MEMORY", 500 * (seed % 2)),
    ):
        monkeypatch.setattr(ordering, name, rows)
    monkeypatch.setattr(threads, "_WORTH_A_THREAD", 0)
    assert backfill(*frames(applications, labels), settings).equals(whole)


@pytest.mark.parametrize("seed", SEEDS)
def test_encoder_gives_the_backfills_bits_in_any_batches(seed):
    settings, applications, labels = case(seed)
    encoder, answers = Encoder(settings), []
    encoder.learn([label for label in labels if label["matured_at"]])
    for _, batch in batches(seed, [("application", row) for row in applications]):
        ids = {row["application_id"] for row in batch}
        encoder.learn([x for x in labels if not x["matured_at"] and x["application_id"] in ids])
        answers += encoder.encode(batch) if len(batch) > 1 else [encoder.encode(batch[0])]
    assert by_id(answers) == by_id(backfill(*frames(applications, labels), settings))


@pytest.mark.parametrize("seed", SEEDS)
def test_out_of_order_and_late_events_count_from_their_arrival_on(seed):
    settings, applications, labels = case(seed)
    encoder, reference, early = Encoder(settings), Reference(settings), []
    for kind, batch in batches(seed, arrivals(seed, applications, labels, label_delay=35)):
        if kind == "label":
            encoder.learn(batch)
            early += batch
            continue
        for application in batch:
            reference.add_application(application)
        for label in early:
            if label["application_id"] in reference.loans:
                reference.add_label(label)
        early = [label for label in early if label["application_id"] not in reference.loans]
        expected = {row["application_id"]: reference.answer(row) for row in batch}
        assert by_id(encoder.encode(batch)) == expected
    assert encoder.counts["late_applications"] > 0


@pytest.mark.parametrize("seed", SEEDS[:40])
def test_a_label_changes_nothing_before_it_is_known(seed):
    settings, applications, labels = case(seed)
    instant = applications[len(applications) // 2]["applied_at"]
    rng = random.Random(seed)
    altered = [
        label | {"is_bad": rng.choice([0, 1, VOID])}
        if (label["matured_at"] or 0) >= instant
        else label
        for label in labels
    ]
    before = backfill(*frames(applications, labels), settings)
    after = backfill(*frames(applications, altered), settings)
    count = sum(row["applied_at"] <= instant for row in applications)
    assert before[:count].equals(after[:count])
    assert not before.equals(after)
