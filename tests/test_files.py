"""The backfill command, on files as people save them."""

import gzip
import io
import json
import subprocess
import sys
import uuid
from datetime import datetime

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from stream_te import backfill
from stream_te.cli import run_command
from stream_te.formats.messages import MessageReader
from tests.files import toml

SETTINGS = {
    "encoding": {"features": ["job"], "min_samples": 1, "smoothing": 1, "outputs": ["te", "n"]}
}
CLEAN = """\
application_id,applied_at,job,is_bad,matured_at
12345678901234567890,2023-05-03,司机,1,2023-05-20
12345678901234567891,2023-05-13,Café,0,2023-05-21
007,2023-05-14,司机,0,2023-05-22
8,2023-06-15T09:05:00,司机,,
9,2023-06-16,café,,
"""
HEADER, *ROWS = CLEAN.splitlines()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Backfill some bytes. Gives the output's text or, on failure, the message."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "te.toml").write_text(toml(SETTINGS))

    def run(data, *arguments, name="in.csv", out="out.csv"):
        if data is not None:
            (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        (tmp_path / out).unlink(missing_ok=True)
        failed = run_command(["backfill", name, "--out", out, *arguments])
        run.printed = capsys.readouterr()
        assert (tmp_path / out).exists() != bool(failed)
        assert not list(tmp_path.glob(".*"))
        return run.printed.err if failed else (tmp_path / out).read_bytes().decode(errors="replace")

    return run


def test_the_clean_file(run):
    assert run(CLEAN).splitlines()[3:] == [
        "007,2023-05-14T00:00:00Z,,0,",
        "8,2023-06-15T09:05:00Z,0.3333333333333333,2,0.4444444444444444",
        "9,2023-06-16T00:00:00Z,0.3333333333333333,1,0.16666666666666666",
    ]
    assert "5 applications, 3 labels used, 2 pending" in run.printed.out
    assert run.printed.out.splitlines()[-1].split() == ["job", "180d", "60.0%", "1"]


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "a title": 'sep=,\n"Loans, by day"\n\nExported; today,,\n' + CLEAN,
    "empty rows": CLEAN.replace("\n007", "\n\n,,,,\n  \n007") + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separator in the header": CLEAN.replace("\n", ",\n", 1),
    "trailing separator in rows": "\n".join([HEADER, *(row + "," for row in ROWS)]),
    "trailing separator in one row": CLEAN.replace("05-21", "05-21,"),
    "headers respelled": CLEAN.replace(
        HEADER, " Application_ID ,Applied At, Job,Is_Bad,matured_at "
    ),
    "quoted": "\n".join(
        ",".join(f'"{cell}"' for cell in row.split(",")) for row in [HEADER, *ROWS]
    ),
    "a note with a line break": "\n".join(
        [HEADER + ",note", *(row + ',"a,\n""b"""' for row in ROWS)]
    ),
    "a stray quote": "\n".join([HEADER + ",note", *(row + ',5" pipe' for row in ROWS)]),
    "labels respelled": CLEAN.replace(",1,", ",Yes,")
    .replace(",0,", ",0.0,", 1)
    .replace(",0,", ",FALSE,"),
    "NA": CLEAN.replace(",,\n", ",NA,NULL\n"),
    "dates respelled": CLEAN.replace("2023-05-03", "3-May-23")
    .replace("2023-05-13", "2023年5月13日")
    .replace("2023-06-15T09:05:00", "2023/6/15 9:05"),
    "day first": CLEAN.replace("2023-05-03", "03/05/2023").replace("2023-05-13", "13/05/2023"),
    "mixed offsets": CLEAN.replace("T09:05:00", "T17:05:00+08:00").replace(
        "2023-06-16", "2023-06-15T19:00-05:00"
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(run, way):
    assert run(SAVED[way]) == run(CLEAN)


def test_other_encodings_need_their_name(run):
    assert "line 2" in run(CLEAN.encode("gb18030"))
    assert "--encoding" in run.printed.err
    assert run(CLEAN.encode("gb18030"), "--encoding", "gb18030") == run(CLEAN)
    assert run(CLEAN.replace("司机", "€").encode("cp1252"), "--encoding", "windows-1252") == run(
        CLEAN
    )


def test_every_input_format_gives_the_same(run):
    table = pl.read_csv(CLEAN.encode(), infer_schema=False)
    table.write_parquet("in.parquet")
    lines = "\n\n".join(
        json.dumps({k.title(): v for k, v in row.items() if v}) for row in table.to_dicts()
    )
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Loans")
    for row in [[], ["Loans of 2023"], [], table.columns]:
        sheet.append(row)
    for name, applied, job, bad, matured in table.rows():
        times = [time and datetime.fromisoformat(time) for time in (applied, matured)]
        sheet.append(
            [int(name) if len(name) == 1 else name, times[0], job, bad and bad == "1", times[1]]
        )
    book.save("in.xlsx")
    expected = run(CLEAN)
    assert run(gzip.compress(CLEAN.encode()), name="in.csv.gz") == expected
    assert (
        run(lines, name="in.jsonl") == run(lines.replace("\n", "\r"), name="in.jsonl") == expected
    )
    assert run(json.dumps(table.to_dicts(), indent=2), name="in.json") == expected
    assert run(None, name="in.parquet") == run(None, name="in.xlsx") == expected


def test_every_output_format_holds_the_same_bits(run):
    table = pl.read_csv(
        CLEAN.replace("007", "=1+1").replace("\n9,", "\n<r>&</r>,").encode(), infer_schema=False
    )
    expected = backfill(table, config=SETTINGS).drop("applied_at").rows()
    readers = {"csv.gz": pl.read_csv, "jsonl": pl.read_ndjson, "parquet": pl.read_parquet}
    for extension, read in readers.items():
        run(table.write_csv(), out=f"out.{extension}")
        assert read(f"out.{extension}").drop("applied_at").rows() == expected
    run(table.write_csv(), out="out.xlsx")
    rows = list(openpyxl.load_workbook("out.xlsx").active.iter_rows(min_row=2))
    assert [(row[0].value, *(cell.value for cell in row[2:])) for row in rows] == expected
    assert {row[0].data_type for row in rows} == {"s"}


@pytest.mark.parametrize("out", ["out.csv", "out.parquet", "out.xlsx", "out.jsonl"])
def test_a_header_with_no_rows_gives_no_rows(run, out):
    run(HEADER, out=out)
    assert "Wrote 0 rows" in run.printed.out


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "is empty"),
        (CLEAN.replace("job", "jobs"), "no column 'job' (encoding.features): did you mean 'jobs'"),
        (CLEAN.replace("is_bad", "outcome"), "no column 'is_bad'"),
        (CLEAN.replace("matured_at", "job"), "2 columns named 'job'"),
        (
            "Title\n" + CLEAN.replace("\n007", "\n\n007").replace("05-14", "05-41"),
            "in.csv, row 6, column 'applied_at'",
        ),
        (CLEAN.replace(",1,", ",late,"), "row 2, column 'is_bad': the label 'late'"),
        (CLEAN.replace("Café", "a,b"), "row 3: the row has 6 fields where the header has 5"),
        (CLEAN + "Total: 5", "row 7: the row has 1 fields"),
        (
            CLEAN.replace("Café", '"Café').replace("05-14,司机", '05-14,"司机"'),
            "line 3: a quote is opened",
        ),
        (CLEAN.replace("2023-05-22", '"2023-05-22'), "quote"),
        (CLEAN.replace("Café", "\x1b[2J" * 300), "longer than the limit"),
    ],
)
def test_bad_input_is_named_and_leaves_no_output(run, data, message):
    assert message in run(data)


@pytest.mark.parametrize("name", ["in.parquet", "in.xlsx", "in.csv.gz", "in.jsonl", "in.pdf"])
def test_a_file_of_the_wrong_kind_is_named(run, name):
    assert name in run("not that kind of file", name=name)


def test_rejects_are_set_aside_and_the_rest_goes_on(run):
    bad_rows = "10,soon,x,,\n11,2023-07-01,x,1,2023-06-01\n"
    assert run(CLEAN) == run(CLEAN + bad_rows, "--rejects", "bad.csv")
    rejects = pl.read_csv("bad.csv")
    assert rejects.select("row", "kind").rows() == [(7, "bad_time"), (8, "early_label")]
    assert json.loads(rejects["record"][0])["applied_at"] == "soon"
    assert "1 of its rows are of the kind bad_time, such as in.csv, row 7" in run.printed.out


def test_rejects_are_not_offered_where_a_setting_is_lacking(run):
    assert "--rejects" in run(CLEAN + "10,soon,x,,\n")
    message = run(f"{HEADER}\n1,03/04/2023,x,,\n")
    assert "time_format" in message
    assert "--rejects" not in message


def test_kept_columns_follow_and_numbers_stay_numbers(run):
    assert run(CLEAN, "--keep", "is_bad,job").splitlines()[2].endswith(",0,Café")
    run(CLEAN, "--keep", "is_bad", out="out.parquet")
    assert pl.read_parquet("out.parquet")["is_bad"].to_list() == [1, 0, 0, None, None]


def workbook(*rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [HEADER.split(","), *rows]:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def test_a_workbook_hides_no_error_and_rounds_no_number(run):
    assert "store ids as text" in run(
        workbook([110101199003071234, "2024-01-01", "x"]), name="in.xlsx"
    )
    assert "'#REF!' is not a valid time" in run(
        workbook([1, "2024-01-01", "x", 1, "#REF!"]), name="in.xlsx"
    )
    rows = ["007", "2024-01-01", 0.1234567891, True, "2024-01-02"], [2, "2024-02-01", 0.1234567892]
    assert run(workbook(*rows), "--keep", "job", name="in.xlsx").splitlines()[1:] == [
        "007,2024-01-01T00:00:00Z,,0,,0.1234567891",
        "2,2024-02-01T00:00:00Z,1.0,0,1.0,0.1234567892",
    ]


def test_a_formula_that_was_never_calculated_is_not_blank(run):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = "=1"
    sheet = book.create_sheet("loans")
    for row in (
        ["Loans"],
        [],
        [*HEADER.split(","), "notes"],
        [1, "2024-01-01", "x", None, None, "=1"],
    ):
        sheet.append([None] * 26 + row)
    book.save(file)
    assert run(file.getvalue(), name="in.xlsx").splitlines()[1].startswith("1,2024-01-01")
    sheet["AD4"] = "=IF(1>0,1,0)"
    book.save(file := io.BytesIO())
    assert "row 4, column 'is_bad': the formula has no saved" in run(
        file.getvalue(), name="in.xlsx"
    )


@pytest.mark.parametrize(("key", "value"), [("Métier", ""), ("métier", ""), ("MÉTIER", None)])
def test_a_json_field_that_is_always_blank_is_still_there(tmp_path, key, value):
    record = {"application_id": 1, "applied_at": "2024-01-01", "is_bad": None, key: value}
    (tmp_path / "in.jsonl").write_text(json.dumps(record))
    result = backfill(tmp_path / "in.jsonl", config={"encoding": {"features": ["métier"]}})
    assert result["métier_n_180d"].to_list() == [0]


def test_uuids_and_bare_offsets_in_parquet_and_pandas(run):
    name, times = uuid.uuid4(), pd.to_datetime(["2024-01-01T10:00+05:30"])
    columns = {"applied_at": times, "job": ["x"], "is_bad": [None]}
    parquet.write_table(
        pa.table(columns | {"application_id": pa.array([name.bytes], pa.uuid())}), "in.parquet"
    )
    assert run(None, name="in.parquet").splitlines()[1] == f"{name},2024-01-01T04:30:00Z,,0,"
    assert backfill(pd.DataFrame(columns), config=SETTINGS)["applied_at"][0] == times[0]


def test_kept_columns_may_hold_anything_that_the_output_can(run):
    record = {
        "application_id": 1,
        "applied_at": "2024-01-01",
        "job": "x",
        "is_bad": None,
        "tags": ["t"],
        "v": "1.10",
    }
    assert run(json.dumps(record), "--keep", "tags,v", name="in.jsonl").endswith(
        ',"[""t""]",1.10\n'
    )
    pl.DataFrame([record | {"v": b"\xff"}]).write_parquet("in.parquet")
    assert "use .parquet" in run(None, "--keep", "v", name="in.parquet", out="out.jsonl")


def test_a_nested_name_in_another_case_is_found_whatever_shares_the_batch():
    messages = [b'{"after": {"Job": "x"}}', b'{"ID": 1}']
    for batch in (messages[:1], messages):
        assert MessageReader(["id", "after.job"]).read(batch).text("after.job")[0] == "x"


def test_an_input_is_never_overwritten(run, tmp_path):
    run(CLEAN)
    assert run_command(["backfill", "in.csv", "--out", "./in.csv"]) == 1
    assert (tmp_path / "in.csv").read_text() == CLEAN


def test_help_loads_no_heavy_library():
    code = "import sys, stream_te.cli as c; c.build_parser().format_help(); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "stream_te.cli.arguments" in modules
    assert not {"numpy", "numba", "polars", "pyarrow", "bytewax"} & set(modules)


def test_the_shared_example(run, shared):
    example = shared / "example"
    arguments = ["--labels", str(example / "labels.csv"), "--config", str(example / "te.toml")]
    assert (
        run((example / "applications.csv").read_bytes(), *arguments)
        == (example / "expected.csv").read_text()
    )


def test_the_shared_data_run_as_they_are(shared):
    events = {"time": "booked_on", "label": "is_canceled", "label_time": "reservation_status_date"}
    hotel = backfill(
        shared / "data/hotel_bookings.csv.gz",
        config={"events": events, "encoding": {"features": ["agent", "country"]}},
    )
    assert (hotel.height, hotel["application_id"][-1]) == (119_390, 119_390)
    settings = {
        "events": {
            "id": "loan_id",
            "time": "ApprovalDate",
            "label": "LoanStatus",
            "label_time": "ChargeOffDate",
        },
        "labels": {"bad": ["CHGOFF"], "good": ["PIF"], "maturity": "365d", "unlabelled": "good"},
        "encoding": {"features": ["BorrState", "NaicsCode"], "windows": ["all"]},
    }
    loans = backfill(shared / "data/sba504_loans.csv.gz", config=settings)
    assert loans.height == 24_115
    assert 0 < loans["global_te_all"].max() < 0.5
