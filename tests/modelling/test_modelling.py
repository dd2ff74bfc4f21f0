import json
import pickle
import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as ms
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils.estimator_checks import check_estimator

from examples.end_to_end import CONFIG, main, simulate
from stream_te import backfill
from stream_te import modelling as m
from stream_te.cli import run_command

LOANS = simulate().with_columns(phone=pl.int_range(pl.len()) // 3)
X, Y = LOANS.select("job", "channel"), LOANS["is_bad"].to_numpy()
TIMED = {"time": "applied_at", "label_time": "matured_at"}


def test_check_estimator():
    results = check_estimator(m.SafeTargetEncoder(min_samples=0), on_fail=None, on_skip=None)
    failed = {own["check_name"] for own in results if own["status"] == "failed"}
    assert failed == {"check_transformer_general", "check_transformer_data_not_an_array"}


def test_check_estimator_of_the_binner():
    # Some checks label their classes 1 and 2.
    binner = m.WoeBinner(bad=(1,), good=(0, 2))
    results = check_estimator(binner, on_fail=None, on_skip=None)
    assert [own["check_name"] for own in results if own["status"] == "failed"] == []


def test_search_over_a_point_in_time_pipeline():
    encoder = m.SafeTargetEncoder("job", prior=0.15, windows="all", **TIMED)
    search = ms.GridSearchCV(
        make_pipeline(encoder, LogisticRegression()),
        {"safetargetencoder__min_samples": [10**6, 1]},
        scoring="roc_auc",
        cv=m.ForwardSplit(2, **TIMED),
        error_score="raise",
    ).fit(LOANS.select("job", *TIMED.values()), Y)
    true_risk = LOANS["job"].str.slice(4).cast(int)
    assert search.best_index_ == 1
    assert search.best_score_ == pytest.approx(roc_auc_score(Y, true_risk), abs=0.02)


@pytest.mark.parametrize("table", [X, X.to_pandas().set_axis(Y), X.to_numpy()])
@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_equals_scikit_learn(table, output):
    cv = ms.KFold(5, shuffle=True, random_state=1)
    ours, peer = m.SafeTargetEncoder(cv=cv, min_samples=0), TargetEncoder(cv=cv, smooth=10)
    ours.set_output(transform=output)
    assert_allclose(np.asarray(ours.fit_transform(table, Y)), peer.fit_transform(table, Y))
    assert_allclose(np.asarray(ours.transform(table[:1])), peer.transform(table)[:1])


def test_point_in_time_equals_backfill():
    encoder, expected = m.SafeTargetEncoder.from_config(CONFIG), backfill(LOANS, config=CONFIG)
    for got in (encoder.fit_transform(LOANS, Y), encoder.transform(LOANS.drop("is_bad"))):
        assert got.drop("phone").equals(expected.select(got.drop("phone").columns))


@pytest.mark.parametrize(
    ("options", "safe"),
    [
        ({"entity": "phone"}, ms.GroupKFold()),
        (TIMED, m.ForwardSplit()),
        (TIMED | {"entity": "phone"}, m.EntityTimeSplit()),
    ],
)
def test_leaking_split_is_refused_and_the_advised_one_hides_own_labels(options, safe):
    with pytest.raises(m.LeakError, match=type(safe).__name__):
        m.SafeTargetEncoder("job", ms.KFold(shuffle=True), **options).fit_transform(LOANS, Y)
    encoder = m.SafeTargetEncoder("job", safe, **options)
    flipped = np.where(LOANS["phone"].to_numpy() == 1500, 1 - Y, Y)
    before, after = (encoder.fit_transform(LOANS, y)["job"] for y in (Y, flipped))
    assert before[4500] == after[4500] > 0
    assert not before.equals(after)


def test_grid_search_noise_pessimism_and_invariants():
    pipeline = make_pipeline(m.SafeTargetEncoder(), LogisticRegression())
    grid = {"safetargetencoder__min_samples": np.array([1, 10**6])}
    assert ms.GridSearchCV(pipeline, grid, scoring="roc_auc").fit(X, Y).best_index_ == 0
    plain = m.SafeTargetEncoder(unknown="pessimistic", drop_invariant=True)
    assert plain.fit_transform(X.with_columns(channel=pl.lit("a")), Y).columns == ["job"]
    spread = plain.transform(X.unique("job"))["job"].std(ddof=0)
    new = plain.transform(X[:1].with_columns(job=pl.lit("new")))
    assert new.item() == pytest.approx(Y.mean() + 2 * spread)
    noisy, clean = (m.SafeTargetEncoder(noise=n).fit_transform(X, Y)["job"] for n in (0.01, 0))
    assert (noisy - clean).std() == pytest.approx(0.01, rel=0.05)


@pytest.mark.parametrize("method", ["equal_width", "equal_frequency", "tree"])
def test_woe_agrees_with_optbinning_and_the_live_bins(method):
    optbinning = pytest.importorskip("optbinning", reason="needs optbinning")
    x = np.random.default_rng(0).uniform(0, 10, len(Y)) + Y * (np.arange(len(Y)) % 2) * 0.5
    x[::9] = np.nan
    binner = m.WoeBinner(method=method, bins=4, monotonic=True).fit(x[:, None], Y)
    table, edges = binner.tables_["x0"], binner.edges_["x0"]
    peer = optbinning.OptimalBinning(user_splits=edges, user_splits_fixed=[True] * len(edges))
    theirs = peer.fit(x, Y).binning_table.build(add_totals=False).query("Count > 0")
    assert_array_equal(table["bads"], theirs["Event"])
    # We add 0.5 to each count, and optbinning does not.
    assert (np.abs(table["woe"].to_numpy() - theirs["WoE"]) < 0.5 / theirs["Event"] + 1e-3).all()
    assert binner.iv_["x0"] == pytest.approx(theirs["IV"].sum(), rel=0.05)
    assert set(binner.transform(x[:, None]).ravel()) == set(table["woe"])
    assert tomllib.loads(binner.to_toml())["feature"]["x0"]["bins"] == edges


def test_merge_ignores_the_future_and_loads():
    config = {"encoding": {"features": ["job"]}}
    options = {
        "config": config,
        "feature": "job",
        "before": "2023-01-01",
        "rules": {"司机": ["*1*"]},
    }
    proposal = m.propose_merge(LOANS, **options)
    changed = LOANS.with_columns(is_bad=pl.col("is_bad") * (pl.col("matured_at").dt.year() < 2023))
    assert m.propose_merge(changed, **options).table.equals(proposal.table)
    assert proposal.merge["司机"] == ["job 1", "job 10", "job 11"]
    merged = backfill(LOANS, config=config | tomllib.loads(proposal.to_toml()))
    assert merged["job_n_180d"].mean() > 1.5 * backfill(LOANS, config=config)["job_n_180d"].mean()
    assert m.rank_features(X, Y)["advice"][-1] == "advise against"


def test_audit_finds_a_leak_and_shows_names_as_text(tmp_path):
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    names = ["司机", "<img src=x>"]
    loans = LOANS.with_columns(channel=pl.col("is_bad").replace_strict([0, 1], names))
    settings = {"encoding": {"features": ["job", "channel"]}, "events": {"entity": "phone"}}
    order = {"job": {"order": [f"Job {level}" for level in (0, 4, 11)]}}
    audit = m.run_audit(loans, config=settings | {"feature": order})
    job, channel = (own["checks"] for own in audit.findings["encodings"])
    assert (job["order"]["status"], job["leakage"]["status"]) == ("pass", "pass")
    assert channel["leakage"]["status"] == "fail"
    assert all("later_auc" in row for row in audit.findings["flattery"]["schemes"])
    (tmp_path / "a.html").write_text(audit.to_html(), encoding="utf-8")
    with api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto((tmp_path / "a.html").as_uri())
        assert set(names) <= set(page.locator(".name").all_inner_texts())
        assert page.locator("img").count() == 0


def test_example_serves_what_it_trained_on(tmp_path):
    importance, served, backfilled = main(tmp_path)
    assert importance["job_risk"] > 3 * importance["channel_risk"]
    assert_array_equal(served, backfilled)


def test_manual_runs():
    text = (Path(__file__).parents[2] / "docs/modelling.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", text, re.S)[1], scope := {})
    assert "cluster_1" in tomllib.loads(scope["merge"])["feature"]["job"]["merge"]


@pytest.mark.parametrize(
    "options",
    [
        {"feature": {"job": {"parent": "channel"}}},
        {"entity": "phone", "exclude_entity": True},
        {"unknown": "error", "missing": -1},
    ],
)
def test_frozen_mapping_equals_the_core_once_all_labels_are_known(options):
    later = LOANS[:50].with_columns(applied_at=pl.datetime(2025, 1, 1))
    frozen = m.SafeTargetEncoder("job", **options).fit(LOANS, Y)
    core_options = {key: own for key, own in options.items() if key != "unknown"}
    timed = m.SafeTargetEncoder("job", windows="all", **TIMED, **core_options).fit(LOANS, Y)
    got = pickle.loads(pickle.dumps(frozen)).transform(later)["job"]
    assert_array_equal(got, timed.transform(later)["job"])
    if "entity" not in options:
        exported = json.loads(frozen.to_json())["features"]["job"]["categories"]
        assert set(got) <= {entry["te_all"] for entry in exported}


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--strict"], 1)])
def test_strict_fails_the_exit_status(tmp_path, flags, status):
    LOANS.with_columns(channel="is_bad").write_csv(raw := tmp_path / "loans.csv")
    arguments = ["audit", str(raw), "--config", str(CONFIG), "--out", str(tmp_path / "a.html")]
    assert run_command(arguments + flags) == status
    assert json.loads((tmp_path / "a.json").read_bytes())["verdict"] == "fail"
