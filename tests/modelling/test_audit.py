"""Faults planted in a book of loans whose rates are exact."""

import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from stream_te.cli import run_command
from stream_te.errors import ConfigError, InputError
from stream_te.modelling import run_audit

BADS = {"a": 10, "b": 12, "c": 14, "d": 16, "e": 18, "f": 20}
MONTHS, LATER = 10, 7
CONFIG = """
[encoding]
features = ["job"]
windows = ["40d"]
smoothing = 0
[feature.job]
order = ["A", "b", "c", "d", "e", "f"]
"""


def book(early=BADS, late=None, copies=None):
    """Each job has 100 loans on the first of a month, with so many bad, all known the next day.

    So its `te` is last month's bad rate. `late` and `copies` change the last three months.
    """
    rows = []
    for month in range(MONTHS):
        day, later = datetime(2023, month + 1, 1, 12), month >= LATER
        for job, bads in (early | (late or {}) if later else early).items():
            loans = [(day, day + timedelta(1), job, int(at < bads)) for at in range(100)]
            rows += loans * ((copies or {}).get(job, 1) if later else 1)
    return pl.DataFrame(rows, ["applied_at", "matured_at", "job", "is_bad"], orient="row")


@pytest.fixture
def config(tmp_path):
    (tmp_path / "te.toml").write_text(CONFIG)
    return tmp_path / "te.toml"


def checks(loans, config):
    return run_audit(loans, config=config).findings["encodings"][0]["checks"]


def failed(found):
    return {name for name, own in found.items() if own["status"] == "fail"}


def test_a_steady_book_passes(config):
    found = checks(book(), config)
    assert {own["status"] for own in found.values()} == {"pass"}
    assert found["distribution"]["median"] == pytest.approx(0.15)
    assert found["distribution"]["iqr"] == pytest.approx(0.175 - 0.125)
    assert found["order"]["rho"] == pytest.approx(1)
    assert found["psi"]["psi"] == pytest.approx(0, abs=1e-3)
    assert found["coverage"]["shares"] == pytest.approx(
        {"own": 0.9, "warm_up": 0.1, "fallback": 0, "unknown": 0, "missing": 0}
    )


@pytest.mark.parametrize(("bads", "outliers"), [(29, []), (31, ["f"])])
def test_distribution_ends_at_three_iqr(config, bads, outliers):
    found = checks(book(BADS | {"f": bads}), config)
    assert [own["category"] for own in found["distribution"]["outliers"]] == outliers
    assert failed(found) == ({"distribution"} if outliers else set())


def test_order_fails_when_two_levels_trade_places(config):
    found = checks(book(late={"a": 14, "c": 10}), config)
    assert failed(found) == {"order"}
    assert found["order"]["rho"] == pytest.approx(1 - 6 * (2**2 + 2**2) / (6 * (6**2 - 1)))
    assert found["order"]["levels"][0] == pytest.approx(
        {"level": "A", "te": 0.10, "later_bad_rate": 0.14, "later_n": 300}
    )


def test_stability_names_the_category_that_moves(config):
    found = checks(book(late={"f": 28}), config)
    assert failed(found) == {"stability"}
    assert found["stability"]["steady_share"] == pytest.approx(5 / 6)
    deviation = np.std([0.20] * 7 + [0.28] * 2, ddof=1)
    assert found["stability"]["unsteady"] == [
        {"category": "f", "deviation": pytest.approx(deviation), "months": 9}
    ]


@pytest.mark.parametrize(("copies", "status"), [(2, "pass"), (3, "warn"), (4, "fail")])
def test_psi_grows_as_the_mix_shifts(config, copies, status):
    # Enough early loans that the last 30% are those of the last three months.
    early = book().filter(pl.col("applied_at").dt.month() == 1)
    loans = pl.concat([book(copies={"a": copies}), *[early] * (copies - 1)])
    found = checks(loans, config)
    earlier, later = np.ones(6) / 6, np.array([copies, 1, 1, 1, 1, 1]) / (copies + 5)
    expected = ((later - earlier) * np.log(later / earlier)).sum()
    assert found["psi"]["psi"] == pytest.approx(expected, abs=1e-3)
    assert found["psi"]["status"] == status


@pytest.mark.parametrize(("bads", "advice"), [(15, "noise"), (21, "weak"), (40, "keep it")])
def test_the_iv_of_being_missing(config, bads, advice):
    coverage = checks(book(BADS | {None: bads}), config)["coverage"]
    of_bads, of_goods = bads / (90 + bads), (100 - bads) / (610 - bads)
    odds_ratio = (bads / (100 - bads)) / (90 / 510)
    iv = (of_bads - of_goods) * np.log(odds_ratio)
    assert coverage["missing_iv"] == pytest.approx(iv, rel=0.03, abs=1e-4)
    assert coverage["missing_advice"] == advice
    assert coverage["shares"]["missing"] == pytest.approx(1 / 7)


def test_label_delay_warns_when_bads_come_sooner(config):
    wait = pl.duration(days=20 - 15 * pl.col("is_bad"))
    loans = book().with_columns(matured_at=pl.col("applied_at") + wait)
    delay = run_audit(loans, config=config).findings["label_delay"]
    assert (delay["status"], delay["median_days"]) == ("warn", {"bad": 5, "good": 20})


def test_k_fold_flatters_a_feature_that_only_tells_the_month(config):
    loans = book({"a": 10, "b": 60}).with_columns(month=pl.col("applied_at").dt.month())
    loans = pl.concat([loans.with_columns(job=pl.format("{}{}", "job", "month"))] * 10)
    flattery = run_audit(loans, config=config).findings["flattery"]
    rows = {row["scheme"]: row for row in flattery["schemes"]}
    # Job b has 60 of the 70 bads and 40 of the 130 goods.
    ks = 60 / 70 - 40 / 130
    assert rows["K-fold"]["validation_auc"] == pytest.approx((1 + ks) / 2, abs=0.05)
    for scheme in ("K-fold", "point-in-time te", "point-in-time risk"):
        assert rows[scheme]["later_auc"] == 0.5
    assert rows["point-in-time risk"]["validation_auc"] == pytest.approx(0.5, abs=0.05)
    assert flattery["status"] == "warn"


def test_every_scheme_finds_a_lasting_signal(config):
    flattery = run_audit(book({"a": 10, "b": 60}), config=config).findings["flattery"]
    ks = 60 / 70 - 40 / 130
    later = {
        r["scheme"]: (r["later_auc"], r["later_ks"]) for r in flattery["schemes"] if "later_ks" in r
    }
    schemes = ("in-sample", "K-fold", "forward", "point-in-time te", "point-in-time risk")
    assert later == dict.fromkeys(schemes, pytest.approx(((1 + ks) / 2, ks)))


@pytest.mark.parametrize(("late", "status"), [({}, 0), ({"f": 28}, 1)])
def test_strict_follows_the_checks(config, tmp_path, capsys, late, status):
    book(late=late).write_csv(raw := tmp_path / "loans.csv")
    out = tmp_path / "a.html"
    arguments = ["audit", str(raw), "--config", str(config), "--out", str(out), "--strict"]
    assert run_command(arguments) == status
    assert capsys.readouterr().out.count("FAIL stability of job_te_40d: 83.3% of 6") == status
    assert json.loads(out.with_suffix(".json").read_bytes())["counts"]["fail"] == status
    assert "point-in-time risk" in out.read_text(encoding="utf-8")


def test_what_cannot_be_audited():
    settings = {"encoding": {"features": ["job"]}}
    with pytest.raises(InputError, match="needs bad and good outcomes, and the data has 0 bad"):
        run_audit(book({"a": 0}), config=settings)
    with pytest.raises(ConfigError, match="the audit judges bad rates"):
        run_audit(book(), config=settings | {"labels": {"kind": "numeric"}})


def test_a_bad_record_stops_the_audit_or_is_set_aside(config, tmp_path, capsys):
    raw, out, rejects = (tmp_path / name for name in ("loans.csv", "a.html", "rejects.csv"))
    raw.write_text(book().write_csv() + "soon,,a,\n")
    arguments = ["audit", str(raw), "--config", str(config), "--out", str(out)]
    assert run_command(arguments) == 1
    assert "--rejects" in capsys.readouterr().err
    assert not out.exists()
    assert run_command([*arguments, "--rejects", str(rejects)]) == 0
    data = json.loads(out.with_suffix(".json").read_bytes())["data"]
    assert (data["applications"], data["rejected"], pl.read_csv(rejects).height) == (6000, 1, 1)


@pytest.mark.parametrize(
    "encoding",
    [
        {"windows": ["last500each", "all"]},
        {"clock": "application", "missing": "-1", "unknown": "error"},
        {"exclude_entity": True, "smoothing": "scarce", "outputs": ["woe"]},
    ],
)
def test_all_six_schemes_run_under_other_settings(encoding):
    loans = book({"a": 10, "b": 60}).with_columns(phone=pl.int_range(pl.len()) // 2)
    settings = {"events": {"entity": "phone"}, "encoding": {"features": ["job"], **encoding}}
    settings["labels"] = {"maturity": "2d"}
    rows = run_audit(loans, config=settings).findings["flattery"]["schemes"]
    assert [row["later_ks"] for row in rows] == pytest.approx([60 / 70 - 40 / 130] * 6)


def test_the_held_out_rows_are_unrelated_to_data_drawn_with_seed_zero(config):
    loans = book().sort("applied_at")
    bad = np.random.default_rng(0).random(loans.height) < 0.25
    flattery = run_audit(loans.with_columns(is_bad=bad), config=config).findings["flattery"]
    assert flattery["schemes"][1].get("validation_auc") == pytest.approx(0.5, abs=0.06)
