"""Through real Kafka, the values are the reference's, and the journal gives them again."""

import json

import polars as pl
import pytest

from stream_te import backfill
from tests.files import merged
from tests.reference import reference_backfill
from tests.traffic import arrivals, batches, by_id, frames, random_events, random_settings

ROLES = {"application": "applications", "label": "labels"}


def send_stream(rig, stream):
    for kind, role in ROLES.items():
        rig.send(role, [event for own, event in stream if own == kind])


@pytest.mark.parametrize(
    ("seed", "partitions", "processes"),
    [(0, 1, 1), (1, 3, 1), (3, 5, 2), (4, 2, 1), (7, 3, 3), (9, 4, 1)],
)
def test_a_disordered_backlog_gives_the_references_values(make_rig, seed, partitions, processes):
    settings = random_settings(seed)
    applications, labels = random_events(seed, settings)
    rig = make_rig(settings, partitions)
    send_stream(rig, arrivals(seed, applications, labels))
    rig.run("--processes", str(processes))
    served = by_id(rig.read())
    assert served == reference_backfill(settings, applications, labels)
    assert served == by_id(backfill(*frames(applications, labels), settings))
    assert served == by_id(rig.reproduced())
    assert all(
        m.key().decode() == json.loads(m.value())["application_id"]
        for m in rig.messages("encodings")
    )
    assert rig.read("rejects") == []


@pytest.mark.parametrize("seed", [2, 5, 11, 12])
def test_the_journal_gives_what_was_served_with_late_events_and_restarts(make_rig, seed, capsys):
    settings = merged(random_settings(seed), labels={"lag": "0s"})
    applications, labels = random_events(seed, settings)
    rig, sent = make_rig(settings), 0
    job = rig.start().ready()
    for number, (kind, batch) in enumerate(
        batches(seed, arrivals(seed, applications, labels, label_delay=35))
    ):
        rig.send(ROLES[kind], batch)
        sent += len(batch) * (kind == "application")
        if number % 10 == 9:
            rig.read(count=sent)
        if number in (39, 79):
            job.stop()
            job = rig.start("--processes", str(1 + (number == 39))).ready()
    answers = rig.read(count=sent)
    served = by_id(answers)
    assert by_id(rig.reproduced()) == served, "beside the running job"
    for answer in answers[::30]:
        capsys.readouterr()
        assert rig.command("explain", answer["application_id"], "--json") == 0
        explanation = json.loads(capsys.readouterr().out)
        assert explanation["served"] == answer
        for name, feature in explanation["features"].items():
            for window, part in feature["windows"].items():
                assert len(part["labels"]) == part["n"] == answer[f"{name}_n_{window}"]
    job.stop()
    assert by_id(rig.reproduced()) == served
    assert served != reference_backfill(settings, applications, labels), "no label was late"


def test_the_hotel_bookings_give_the_backfills_values(make_rig, shared):
    table = pl.read_csv(shared / "data/hotel_bookings.csv.gz", infer_schema=False)
    table = table.with_row_index("application_id").sort("booked_on")
    events = {"time": "booked_on", "label": "is_canceled", "label_time": "reservation_status_date"}
    features = [
        "agent",
        "company",
        "country",
        "market_segment",
        "distribution_channel",
        "customer_type",
    ]
    settings = {
        "events": events | {"label_time_format": "%m/%d/%Y"},
        "encoding": {"features": features, "windows": ["180d", "last5000", "last500each"]},
    }
    rig = make_rig(settings, 4)
    rig.send("applications", table.select("application_id", "booked_on", *features).to_dicts())
    labels = table.sort(pl.col("reservation_status_date").str.to_date("%m/%d/%Y"))
    rig.send(
        "labels",
        labels.select("application_id", "is_canceled", "reservation_status_date").to_dicts(),
    )
    rig.run()
    expected = (
        backfill(table, config=settings).drop("booked_on").cast({"application_id": pl.String})
    )
    served = pl.DataFrame(rig.read(), expected.schema)
    assert served.sort("application_id").equals(expected.sort("application_id"))
