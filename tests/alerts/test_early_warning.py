"""A category that turns bad is told once, with exactly its open loans."""

from datetime import datetime

import pytest

from stream_te import Encoder
from tests.alerts.scenes import (
    DAY,
    START,
    honest,
    in_order,
    label,
    labels_for,
    run,
    settings,
    turmoil,
)
from tests.reference import Reference

TURN = START + 150 * DAY
# These stories are long enough for a false alert or two at the default rate.
STRICT = {"false_alerts": 0.001}


def bad_rate(row):
    return 0.15 if row["channel"] == "shop" and row["applied_at"] > TURN else 0.05


def epoch(text):
    return int(datetime.fromisoformat(text).timestamp())


def test_a_channel_that_turns_bad_raises_one_alert_that_ends():
    applications = honest(600, per_day=200)
    for_a_while = labels_for(
        applications, lambda row: bad_rate(row) if row["applied_at"] < TURN + 60 * DAY else 0.05
    )
    answers, alerts = run(applications, for_a_while, settings(alerts=STRICT))
    (alert,) = alerts.to_dicts()
    assert (alert["kind"], alert["feature"], alert["category"]) == (
        "early_warning",
        "channel",
        "shop",
    )
    assert TURN < alert["time"].timestamp() < TURN + 45 * DAY
    assert alert["status"] == "closed"
    assert alert["observed"] > 1.5 * alert["expected"]
    assert answers["flags"].list.len().max() == 0


def test_a_category_that_was_always_bad_raises_nothing():
    applications = honest(400, per_day=200)
    labels = labels_for(applications, lambda row: 0.3 if row["channel"] == "shop" else 0.03)
    assert run(applications, labels, settings(alerts=STRICT))[1].is_empty()


def test_bads_that_correct_implied_goods_count():
    applications = honest(220, per_day=200)
    bads = [
        own for own in labels_for(applications, bad_rate, (6 * DAY, 9 * DAY)) if own["is_bad"] == 1
    ]
    config = settings(labels={"unlabelled": "good", "maturity": "5d"}, alerts=STRICT)
    assert run(applications, bads, config)[1]["category"].to_list() == ["shop"]


def test_a_cutoff_that_goes_back_and_forth_counts_no_label_twice():
    applications = honest(220, per_day=200)
    labels = labels_for(applications, bad_rate)
    found = []
    for wobbles in (False, True):
        encoder = Encoder(settings(), alerts=True)
        encoder.learn([own for own in labels if own["matured_at"] < START + 6 * DAY])
        for day in range(0, len(applications), 200):
            batch = applications[day : day + 200]
            encoder.encode(batch)
            encoder.learn(
                [own for own in labels[day : day + 200] if own["matured_at"] >= START + 6 * DAY]
            )
            if wobbles:
                late = {
                    "application_id": f"late{day}",
                    "applied_at": batch[0]["applied_at"] - 5 * DAY,
                }
                encoder.encode(batch[0] | late | {"phone": None})
        found.append([alert for alert in encoder.take_alerts() if alert["kind"] == "early_warning"])
    assert found[0]
    assert found[0] == found[1]


@pytest.mark.parametrize("seed", range(10))
def test_warnings_name_each_open_loan_with_its_encoding_then_and_now(seed):
    config, applications, labels = turmoil(seed, length=1_200)
    encoder, reference = Encoder(config, alerts=True), Reference(config)
    encoder.learn(labels)
    answers = {answer["application_id"]: answer for answer in encoder.encode(applications)}
    for row in applications:
        reference.add_application(row)
    for own in labels:
        reference.add_label(own)
    warnings, checked = encoder.take_warnings(), 0
    alerts = [
        a for a in encoder.take_alerts() if (a["kind"], a["status"]) == ("early_warning", "open")
    ]
    assert {warning["alert_id"] for warning in warnings} <= {alert["alert_id"] for alert in alerts}
    for alert in alerts:
        time, feature = epoch(alert["time"]), alert["feature"]
        cutoff, name = time - reference.lag, f"{feature}_te_{config['encoding']['windows'][0]}"
        still_open = {
            loan.id: loan
            for loan in reference.loans.values()
            if loan.fields[feature] == alert["category"]
            and cutoff - 60 <= loan.time < time
            and not (loan.labels and loan.labels[0][0] < cutoff)
        }
        own = [warning for warning in warnings if warning["alert_id"] == alert["alert_id"]]
        assert sorted(warning["application_id"] for warning in own) == sorted(still_open)
        for warning in own:
            assert warning["te_at_application"] == answers[warning["application_id"]][name]
        for warning in own[:3]:
            again = still_open[warning["application_id"]].fields | {"applied_at": time}
            assert warning["te_now"] == reference.answer(again)[name]
            checked += 1
    assert checked


def test_numeric_labels_get_flags_but_no_early_warning():
    applications = honest(220, per_day=100)
    labels = [
        label(row, 9 if bad_rate(row) > 0.1 else 0, row["applied_at"] + DAY) for row in applications
    ]
    answers, alerts = run(
        applications, in_order(labels, "matured_at"), settings(labels={"kind": "numeric"})
    )
    assert "flags" in answers
    assert alerts.is_empty()


@pytest.mark.parametrize("goods_monthly", [False, True])
def test_bads_that_come_sooner_than_goods_raise_no_storm(goods_monthly):
    """Held against their own past alone, nearly all 16 categories would alarm in each story."""
    alerts = 0
    for seed in range(4):
        campaign = honest(20, per_day=600, seed=seed + 1, start=START + 200 * DAY)
        applications = honest(300, per_day=200, seed=seed) + campaign
        labels = labels_for(applications, lambda _: 0.05, seed=seed)
        for own in labels:
            if own["is_bad"] == 0:
                own["matured_at"] += -own["matured_at"] % (30 * DAY) if goods_monthly else 60 * DAY
        alerts += run(applications, labels)[1].height
    assert alerts <= 3
