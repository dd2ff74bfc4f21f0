"""What `stream-te backfill` says about a file."""

import polars as pl

from stream_te.cli import run_command
from stream_te.formats import sources
from tests.files import toml


def test_merged_spellings_are_counted_whichever_chunk_has_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sources, "_CHUNK_ROWS", 2)
    loans = {
        "applied_at": "2024-01-01",
        "job": ["driver", "cook", "Driver", " DRIVER", "cook", "driver"],
        "channel": ["web", "app"] * 3,
        "is_bad": 0,
        "matured_at": "2024-02-01",
    }
    pl.DataFrame(loans).write_csv("loans.csv")
    (tmp_path / "te.toml").write_text(toml({"encoding": {"features": ["job", "channel"]}}))
    assert run_command(["backfill", "loans.csv", "--out", "out.csv"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert {row[0]: row[-1] for row in rows if row[1:2] == ["180d"]} == {"job": "2", "channel": "0"}
