"""`stream-te init` proposes a config that a backfill then takes."""

import tomllib
from pathlib import Path

import polars as pl
import pytest

from stream_te.cli import run_command
from stream_te.formats.writers import with_iso_times
from stream_te.simulation import simulate

TRAFFIC = simulate(100, 20, end=1_700_000_000_000_000)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def proposed(*files):
    files = list(map(str, files))
    assert run_command(["init", *files]) == 0
    assert run_command(["backfill", *files, "--out", "out.parquet"]) == 0
    return tomllib.loads(Path("te.toml").read_text())


def test_two_files():
    with_iso_times(TRAFFIC.applications).write_ndjson("loans.jsonl")
    TRAFFIC.labels.write_parquet("labels.parquet")
    settings = proposed("loans.jsonl", "--labels", "labels.parquet")
    assert [settings["events"][key] for key in ("id", "time", "label", "label_time")] == [
        "application_id",
        "applied_at",
        "is_bad",
        "matured_at",
    ]
    assert settings["encoding"]["features"] == ["job", "channel"]


def test_one_file_with_its_own_words_and_a_column_that_leaks():
    loans = TRAFFIC.applications.join(TRAFFIC.labels, "application_id", "left").select(
        pl.col("job").alias('Job "title"\n'),
        created_ts=pl.col("applied_at").dt.epoch("ms"),
        LoanStatus=pl.col("is_bad").replace_strict(
            {0: "Fully Paid", 1: "Charged Off"}, default="Current"
        ),
        collections=pl.col("is_bad").replace_strict({0: "none", 1: "sent"}, default="open"),
        closed=pl.col("matured_at").dt.date(),
        amount=pl.int_range(pl.len()) * 1.5,
    )
    loans.write_csv("loans.csv", separator=";")
    settings = proposed("loans.csv")
    assert settings["labels"] == {
        "good": ["fully paid"],
        "bad": ["charged off"],
        "pending": ["current"],
    }
    assert settings["encoding"]["features"] == ['Job "title"']
    assert settings["events"]["time_format"] == "epoch_ms"


def test_a_pandas_export_with_its_nameless_index():
    TRAFFIC.applications.join(TRAFFIC.labels, "application_id").to_pandas().to_csv("loans.csv")
    assert proposed("loans.csv")["events"]["time"] == "applied_at"


def test_an_existing_config_is_left_alone():
    Path("te.toml").write_text("mine")
    TRAFFIC.applications.join(TRAFFIC.labels, "application_id").write_csv("loans.csv")
    assert run_command(["init", "loans.csv"]) == 0
    assert Path("te.toml").read_text() == "mine"


def test_a_file_without_labels_says_so(capsys):
    TRAFFIC.applications.write_csv("loans.csv")
    assert run_command(["init", "loans.csv"]) == 1
    assert "--labels" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "label"), [("hotel_bookings", "is_canceled"), ("sba504_loans", "LoanStatus")]
)
def test_the_shared_data(shared, name, label):
    assert proposed(shared / f"data/{name}.csv.gz")["events"]["label"] == label
    assert pl.read_parquet("out.parquet")["global_te_180d"].max() > 0
