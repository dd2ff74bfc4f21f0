"""Simulated files, audit, backfill, LightGBM with SHAP, and serving.

It needs: pip install ".[modelling]" lightgbm
"""

import argparse
import sys
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl

import stream_te
from stream_te.cli import run_command

CONFIG = Path(__file__).with_name("te.toml")


def simulate(rows=8000):
    """Jobs differ in risk, and channels do not."""
    rng = np.random.default_rng(0)
    jobs, minutes = rng.integers(0, 12, rows), np.sort(rng.integers(0, 600 * 1440, rows))
    times = np.datetime64("2022-01-01", "us") + minutes.astype("m8[m]")
    return pl.DataFrame({
        "application_id": np.arange(rows),
        "applied_at": times,
        "job": [f"job {job}" for job in jobs],
        "channel": rng.choice(["web", "branch", "broker"], rows),
        "is_bad": (rng.random(rows) < 0.03 + 0.025 * jobs).astype(int),
        "matured_at": times + rng.integers(10, 40, rows).astype("m8[D]"),
    })  # fmt: skip


def main(folder):
    loans, raw = simulate(), folder / "loans.csv"
    loans.write_csv(raw)
    for command, out in (("audit", "audit.html"), ("backfill", "encoded.parquet")):
        if run_command([command, str(raw), "--config", str(CONFIG), "--out", str(folder / out)]):
            sys.exit(1)
    columns = ["job_risk", "channel_risk"]
    X = pl.read_parquet(folder / "encoded.parquet").select(columns).to_numpy()
    past, new = loans[:-100], loans[-100:]
    known = (loans["matured_at"] < new["applied_at"].min()).to_numpy()
    data = lightgbm.Dataset(X[known], loans["is_bad"].to_numpy()[known])
    settings = {"objective": "binary", "num_leaves": 4, "verbose": -1, "num_threads": 1}
    model = lightgbm.train(settings, data, 40)
    # LightGBM computes SHAP values itself. The last column is the base value.
    shap = np.abs(model.predict(X[known], pred_contrib=True)[:, :-1]).mean(axis=0)
    importance = dict(zip(columns, shap.tolist(), strict=True))
    print("Mean |SHAP|:", importance)

    encoder = stream_te.Encoder(CONFIG)
    encoder.remember(past)
    encoder.learn(past)
    served = []
    for loan in new.iter_rows(named=True):
        answer = encoder.encode(loan)
        served.append(model.predict(np.array([[answer[name] for name in columns]]))[0])
        encoder.learn(loan)
    return importance, np.array(served), model.predict(X[-100:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="example-output")
    output = parser.parse_args().folder
    output.mkdir(parents=True, exist_ok=True)
    main(output)
