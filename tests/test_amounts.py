"""Amounts with decimal commas and grouped thousands, through each door that reads one."""

import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from stream_te import BadRecordError, Encoder, backfill
from stream_te.cli import run_command
from stream_te.modelling import SafeTargetEncoder, WoeBinner
from tests.files import merged

AMOUNTS = {
    "encoding": {"features": ["job"], "min_samples": 1, "smoothing": 0, "outputs": ["te"]},
    "labels": {"kind": "numeric"},
}
BINS = {
    "encoding": {"features": ["job"], "min_samples": 1, "outputs": ["n"]},
    "feature": {"job": {"bins": [1.2, 1000, 1200]}},
}
SPELLINGS = {
    "1000,00": 1000, "-0,125": -0.125, "1234,567": 1234.567, "1,1": 1.1, "1,1255": 1.1255,
    "1.234,5": 1234.5, "1,234.5": 1234.5, "1,234,567": 1234567, "1.000.000": 1e6, "1,000.00": 1000,
    "1 234,50": 1234.5, "1\u00a0234": 1234, "1\u202f234.5": 1234.5, " 2,5 ": 2.5, "1.125": 1.125,
}  # fmt: skip


def two_loans(jobs=("x", "x"), outcome="1"):
    return pl.DataFrame(
        {
            "application_id": ["a", "b"],
            "applied_at": ["2024-01-01", "2024-03-01"],
            "job": jobs,
            "is_bad": [outcome, None],
            "matured_at": ["2024-02-01", None],
        }
    )


def second_answer(loans, settings, column):
    encoder, (first, second) = Encoder(settings), loans.to_dicts()
    encoder.encode(first)
    encoder.learn(first)
    value = backfill(loans, config=settings)[column][1]
    assert encoder.encode(second)[column] == value
    return value


@pytest.mark.parametrize(("spelling", "amount"), SPELLINGS.items())
def test_an_amount_is_read_as_it_was_meant(spelling, amount):
    assert second_answer(two_loans(outcome=spelling), AMOUNTS, "job_te_180d") == amount
    assert second_answer(two_loans([spelling, str(amount)]), BINS, "job_n_180d") == 1


@pytest.mark.parametrize(("comma", "amount"), [("decimal", 1.125), ("thousands", 1125)])
def test_a_comma_of_either_kind_needs_the_setting(comma, amount):
    for loans, settings, column, expected in (
        (two_loans(outcome="1,125"), AMOUNTS, "job_te_180d", amount),
        (two_loans(["1,125", str(amount)]), BINS, "job_n_180d", 1),
    ):
        with pytest.raises(BadRecordError, match=r"events\.ambiguous_comma"):
            backfill(loans, config=settings)
        settled = merged(settings, events={"ambiguous_comma": comma})
        assert second_answer(loans, settled, column) == expected


@pytest.mark.parametrize(
    "spelling", ["1,2,3", "12,34.5", "1.2.3", ",5", "1,", "1,234.567,8", "1 2"]
)
def test_what_is_no_amount_is_a_bad_record(spelling):
    with pytest.raises(BadRecordError, match="is not a number"):
        backfill(two_loans(outcome=spelling), config=AMOUNTS)


@pytest.mark.parametrize(("spelling", "rate"), [("1,0", 1), ("1,00", 1), ("0,00", 0)])
def test_a_binary_label_with_a_decimal_comma(spelling, rate):
    settings = {"encoding": AMOUNTS["encoding"]}
    assert second_answer(two_loans(outcome=spelling), settings, "job_te_180d") == rate


def test_the_transformers_read_what_the_job_reads():
    incomes, bad = np.arange(400) + 0.5, np.arange(400) % 3 == 0
    written = [str(income).replace(".", ",") for income in incomes]
    clean, local = (WoeBinner().fit(pl.DataFrame({"x": own}), bad) for own in (incomes, written))
    assert local.to_toml() == clean.to_toml()
    jobs = pl.DataFrame({"job": ["x", "y"] * 200})
    clean, local = (SafeTargetEncoder().fit(jobs, own) for own in (incomes, written))
    assert local.to_json() == clean.to_json()


def test_init_proposes_bins_for_amounts_and_none_for_phones(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    loans = pl.concat([two_loans(["x", "y"]), two_loans(outcome="0")] * 50).with_columns(
        application_id=pl.int_range(200),
        income=pl.int_range(200) * 10.5,
        phone=pl.int_range(200) + 13_800_000_000,
    )
    loans.write_csv("loans.csv", separator=";", decimal_comma=True)
    assert run_command(["init", "loans.csv"]) == 0
    text = Path("te.toml").read_text()
    assert '[feature."income"]' in text
    assert '[feature."phone"]' not in text
    assert tomllib.loads(text)["encoding"]["features"] == ["job"]
    Path("te.toml").write_text(text.replace('["180d"]', '["6m"]'))
    assert run_command(["backfill", "loans.csv", "--out", "out.csv"]) == 0
    assert "The window 6m (m is for minutes) holds too few labels" in capsys.readouterr().out
