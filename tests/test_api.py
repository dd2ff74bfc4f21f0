"""What `backfill` and `Encoder` take and give back."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from stream_te import BadRecordError, Encoder, backfill
from tests.loans import PLAIN, loans, one, outcome


@pytest.mark.parametrize("convert", [lambda table: table, pl.from_pandas, pa.Table.from_pandas])
def test_tables_come_back_in_kind(convert):
    table = pd.DataFrame(
        {
            "application_id": [7, 5],
            "applied_at": pd.to_datetime(["2024-02-01", "2024-01-01"]),
            "job": "x",
            "is_bad": [np.nan, 1],
            "matured_at": pd.to_datetime([None, "2024-01-02"]),
        },
        index=["b", "a"],
    )
    given = convert(table)
    result, answers = backfill(given, config=PLAIN, keep=["is_bad"]), Encoder(PLAIN).encode(given)
    assert type(result) is type(answers) is type(given)
    assert pl.DataFrame(result).select("application_id", "job_n_180d", "is_bad").rows() == [
        (7, 1, None),
        (5, 0, 1.0),
    ]
    assert pl.DataFrame(answers)["application_id"].to_list() == [7, 5]
    if given is table:
        assert list(result.index) == list(answers.index) == ["b", "a"]


def test_a_bad_record_in_a_batch_loses_no_other_answer():
    encoder = Encoder(PLAIN)
    with pytest.raises(BadRecordError) as caught:
        encoder.encode([one(1, "2024-01-02"), one(2, "soon"), "text", one(3, "2024-01-01")])
    assert [answer["application_id"] for answer in caught.value.answers] == ["1", "3"]
    assert [(reject.row, reject.kind) for reject in caught.value.rejects] == [
        (2, "bad_time"),
        (3, "not_an_object"),
    ]


@pytest.mark.parametrize("spelled", ["42.0", " 42 ", "42"])
def test_ids_come_back_as_they_are_read_whatever_the_labels(spelled):
    labels = pl.DataFrame([outcome(name, "2024-02-01") for name in ("42", "77")])
    with pytest.warns(match="no application"):
        result = backfill(pl.DataFrame([one(spelled, "2024-01-01")]), labels, PLAIN)
    assert result["application_id"].to_list() == ["42"]


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_bytes_are_text(kind):
    assert Encoder(PLAIN).encode(one(kind("é".encode()), "2024-01-01"))["application_id"] == "é"


@pytest.mark.parametrize("number", [2**62, 1_700_000_000 * 10**9, -(2**62)])
@pytest.mark.parametrize("unit", ["ms", "us"])
def test_a_time_typed_in_the_wrong_unit_is_a_bad_record(number, unit):
    table = pl.DataFrame([one(1, number) | outcome(1, None, None)])
    with pytest.raises(BadRecordError, match="not a valid time"):
        backfill(table.cast({"applied_at": pl.Datetime(unit)}), config=PLAIN)


def test_a_pandas_row_is_one_application():
    assert Encoder(PLAIN).encode(loans((1, "2024-01-01", "x")).iloc[0])["job_n_180d"] == 0


def test_remembered_applications_are_evidence_without_an_answer():
    encoder = Encoder(PLAIN)
    encoder.remember([one(1, "2024-01-01"), one(2, "2024-06-01")])
    encoder.learn(outcome(1, "2024-01-02"))
    assert encoder.encode(one(3, "2024-01-03"))["job_n_180d"] == 1
    assert encoder.counts["answers"] == 1
