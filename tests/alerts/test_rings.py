"""Rings are caught early and told once, and honest traffic is left alone."""

import random

import polars as pl
import pytest

from stream_te import Config, ConfigError, Encoder, backfill
from stream_te.cli import run_command
from tests.alerts.scenes import (
    DAY,
    HOUR,
    JOBS,
    MINUTE,
    START,
    caught_at,
    honest,
    in_order,
    labels_for,
    ring,
    run,
    settings,
)

RINGS = {
    "entity_probing": {"phone": "555", "job": lambda i: JOBS[i % 12], "channel": "web"},
    "category_burst": {"channel": "kiosk"},
    "unseen_surge": {"job": lambda i: f"made up {i}"},
}


def seconds(column):
    return column.dt.epoch("s").to_list()


@pytest.mark.parametrize("days", [0.5, 3, 45])
@pytest.mark.parametrize("kind", RINGS)
def test_a_ring_is_flagged_from_its_tenth_application_on_and_told_once(kind, days):
    attack = ring(START + int(days * DAY), **RINGS[kind])
    answers, alerts = run(honest(days + 2) + attack)
    flagged = caught_at(answers, kind)
    first = flagged.index(True)
    assert 3 <= first < 10
    assert all(flagged[first:])
    assert alerts["kind"].to_list() == [kind]
    assert seconds(alerts["time"]) == [attack[first]["applied_at"]]
    assert attack[-5]["applied_at"] <= seconds(alerts["end"])[0] < attack[-1]["applied_at"] + HOUR
    assert alerts["applications"][0] == answers["flags"].list.contains(kind).sum()
    assert alerts["observed"][0] > 5 * alerts["expected"][0]
    later = answers.filter(pl.col("applied_at").dt.epoch("s") > attack[-1]["applied_at"] + 7 * HOUR)
    assert later["flags"].list.len().max() == 0


def test_a_never_seen_category_is_a_burst():
    _, alerts = run(honest(5) + ring(START + 4 * DAY, channel="Pop-Up"))
    assert alerts.select("kind", "feature", "category", "entity").rows() == [
        ("category_burst", "channel", "pop-up", None)
    ]
    assert "channel 'pop-up'" in alerts["message"][0]


@pytest.mark.parametrize("safer", [True, False])
def test_probing_tells_the_values_tried_and_where_they_head(safer):
    history = honest(60, per_day=200)
    labels = labels_for(history, lambda row: 0.02 + 0.04 * JOBS.index(row["job"]))
    jobs = JOBS[::-1] if safer else JOBS
    attack = ring(START + 58 * DAY, size=12, phone="555", job=jobs.__getitem__, channel="web")
    (alert,) = run(history + attack, labels)[1].to_dicts()
    assert (alert["entity_field"], alert["entity"], alert["feature"]) == ("phone", "555", "job")
    assert (alert["values"], alert["observed"], alert["toward_safer"]) == (jobs, 12, safer)
    assert ("safer" in alert["message"]) == safer


def test_any_of_several_entity_fields_gives_a_ring_away_but_a_missing_one_does_not():
    attack = ring(START + DAY, device="d1", job=lambda i: JOBS[i % 12], channel="web")
    history = [row | {"device": None} for row in honest(2)]
    _, alerts = run(history + attack, config=settings(events={"entity": ["phone", "device"]}))
    assert alerts.select("entity_field", "entity").rows() == [("device", "d1")]


def test_resubmitting_the_same_values_is_no_probing():
    _, alerts = run(
        honest(2) + ring(START + DAY, step=HOUR // 2, phone="555", job="job1", channel="web")
    )
    assert "entity_probing" not in alerts["kind"]


def test_the_limit_on_values_rises_where_honest_entities_try_many():
    rng, history = random.Random(0), honest(20)
    brokers = []
    for broker in range(400):
        size = min(2 + int(rng.expovariate(0.7)), 8)
        start = START + broker * HOUR
        brokers += ring(start, size, phone=f"b{broker}", job=lambda i: JOBS[i], channel="web")
    attack = ring(START + 19 * DAY, size=8, phone="555", job=JOBS.__getitem__, channel="web")
    assert "555" in run(history + attack)[1]["entity"]
    assert "555" not in run(history + brokers + attack)[1]["entity"]


def test_a_campaign_and_a_standstill_raise_nothing():
    campaign = honest(1, per_day=20_000, seed=1, start=START + 10 * DAY)
    after_a_gap = honest(5, seed=2, start=START + 100 * DAY)
    answers, alerts = run(honest(20) + campaign + after_a_gap)
    assert alerts.is_empty()
    assert answers["flags"].list.len().max() == 0


def test_an_attack_stays_out_of_its_baseline():
    siege = ring(START + 20 * DAY, size=1_500, step=60, channel="kiosk")
    encore = ring(START + 24 * DAY, channel="kiosk")
    answers, alerts = run(honest(25) + siege + encore)
    flagged = caught_at(answers, "category_burst")
    assert all(flagged[10:1_500])
    assert all(flagged[1_510:])
    assert alerts["category"].to_list() == ["kiosk", "kiosk"]


def test_a_lasting_change_becomes_the_new_normal():
    launch = [
        row | {"channel": "partner", "ring": True}
        for row in honest(60, per_day=100, seed=1, start=START + 20 * DAY)
    ]
    answers, alerts = run(honest(80) + launch)
    assert all(caught_at(answers, "category_burst")[10:100])
    assert set(alerts["category"]) == {"partner"}
    assert alerts["end"].max().timestamp() < START + 34 * DAY
    assert not any(caught_at(answers, "category_burst")[3_000:])


@pytest.mark.parametrize("kind", RINGS)
def test_applications_at_one_instant_do_not_see_each_other(kind):
    instant = START + 4 * DAY
    attack = ring(instant, step=0, **RINGS[kind]) + ring(instant + 1, size=41, **RINGS[kind])[-1:]
    assert caught_at(run(honest(5) + attack)[0], kind) == [False] * 40 + [True]


def test_a_partner_that_sends_its_day_late_is_no_burst():
    history = honest(10)
    held_back = [r for r in history if r["channel"] == "shop" and r["applied_at"] > START + 9 * DAY]
    encoder = Encoder(settings(), alerts=True)
    encoder.encode([row for row in history if row not in held_back])
    assert len(encoder.encode(held_back)) > 30
    assert encoder.take_alerts() == []


def test_a_ring_whose_clock_lags_is_caught():
    attack = ring(START + 4 * DAY, channel="kiosk")
    encoder = Encoder(settings())
    encoder.encode(honest(4))
    rest = honest(0.1, seed=1, start=START + 4 * DAY)
    arrivals = sorted(rest + attack, key=lambda row: row["applied_at"] + 10 * MINUTE * row["ring"])
    flags = [(row["ring"], encoder.encode(row)["flags"]) for row in arrivals]
    assert [own for is_ring, own in flags if is_ring][12:] == [["category_burst"]] * 28


def test_allowing_more_false_alerts_gives_more_and_no_more_than_allowed():
    history = honest(100)
    counts = [
        run(history, config=settings(alerts={"false_alerts": allowed}))[1].height
        for allowed in (1, 1_000)
    ]
    assert counts[0] == 0
    assert 10 <= counts[1] <= 1_000 * len(history) / 100_000


def test_history_warms_the_detectors_silently_and_is_not_counted_again():
    attack = ring(START + 4 * DAY, channel="kiosk")
    rows = in_order(honest(4.01) + attack[:20])
    encoder = Encoder(settings(), alerts=True)
    encoder.remember(rows)
    assert encoder.encode(attack[20])["flags"] == ["category_burst"]
    assert encoder.take_alerts() == []
    again = [answer["flags"] == ["category_burst"] for answer in encoder.encode(attack[:20])]
    answers, alerts = run([*rows, attack[20], *(ending := ring(START + 5 * DAY, size=1))])
    assert again == caught_at(answers, "category_burst")[:20]
    encoder.encode(ending)
    (closing,) = encoder.take_alerts()
    assert (closing["alert_id"], closing["applications"]) == alerts["alert_id", "applications"].row(
        0
    )


def test_flags_are_a_default_output_unless_alerts_are_off():
    assert Config(settings()).output_names[-1] == "flags"
    off = settings(alerts={"enabled": False})
    assert "flags" not in Encoder(off).encode(honest(1)[0])
    with pytest.raises(ConfigError, match=r"alerts\.enabled = false"):
        Encoder(off, alerts=True)
    with pytest.raises(ConfigError, match="alerts=True"):
        Encoder(settings()).take_alerts()


def test_alerts_need_no_flags_column():
    config = settings(encoding={"outputs": ["n"]})
    answers, alerts = run(honest(3) + ring(START + 2 * DAY, channel="kiosk"), config=config)
    assert "flags" not in answers
    assert alerts["category"].to_list() == ["kiosk"]


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"alerts": {"enabled": False}, "encoding": {"outputs": ["flags"]}}, "turns off"),
        ({"alerts": {"fast": "3d"}}, "no longer than alerts.slow"),
        ({"alerts": {"baseline": "1d"}}, "at least twice"),
        ({"alerts": {"false_alerts": 0}}, "alerts.false_alerts"),
        ({"alerts": {"per_applications": 10}}, "at most 1 per 100"),
    ],
)
def test_settings_that_cannot_work_are_refused(tables, words):
    with pytest.raises(ConfigError, match=words):
        Config(settings(**tables))


def test_pandas_gets_its_alerts_as_pandas():
    table = pl.DataFrame(honest(3) + ring(START + 2 * DAY, channel="kiosk")).with_columns(
        is_bad=None
    )
    answers, alerts = backfill(table.to_pandas(), config=settings(), alerts=True)
    assert list(answers["flags"].iloc[-1]) == ["category_burst"]
    assert alerts["category"].tolist() == ["kiosk"]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "xlsx"])
@pytest.mark.parametrize("size", [0, 40])
def test_the_command_writes_one_row_per_episode(tmp_path, monkeypatch, capsys, suffix, size):
    monkeypatch.chdir(tmp_path)
    rows = honest(2) + ring(START + DAY, size, **RINGS["entity_probing"])
    pl.DataFrame(rows).with_columns(is_bad=None).write_csv("in.csv")
    toml = '[events]\ntime_format = "epoch_s"\nentity = "phone"\n[encoding]\nfeatures = ["job"]\n'
    (tmp_path / "te.toml").write_text(toml)
    command = f"backfill in.csv --out out.csv --alerts alerts.{suffix}"
    assert run_command(command.split()) == 0
    assert f"Wrote {size // 40} alerts" in capsys.readouterr().out
    assert (tmp_path / f"alerts.{suffix}").exists()
    if size:
        readers = {"csv": pl.read_csv, "parquet": pl.read_parquet, "jsonl": pl.read_ndjson}
        alerts = readers.get(suffix, pl.read_excel)(f"alerts.{suffix}")
        assert alerts.select("kind", "feature", "category").rows() == [
            ("entity_probing", "job", None)
        ]
        assert str(alerts["entity"][0]) == "555"
        assert pl.read_csv("out.csv", infer_schema=False)["flags"][-1] == "entity_probing"
