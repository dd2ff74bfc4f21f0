"""Tables small enough to work out by hand, and what a mistake is told."""

import json
import subprocess
import sys
from datetime import datetime, timedelta
from math import log

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit
from sklearn.preprocessing import TargetEncoder

from stream_te import modelling as m
from stream_te.errors import StreamTEError
from stream_te.modelling.ranking import advise

X = pl.DataFrame({
    "job": ["a", "a", "a", "a", "b", "b", "b", None],
    "city": ["x", "x", "y", "y", "x", "x", "y", "y"],
    "income": [5, 9, 10, 50, 5, 10, 20, None],
})  # fmt: skip
Y = [1, 1, 1, 0, 0, 0, 0, 1]
DATED = X.with_columns(day=pl.datetime(2024, 1, pl.int_range(1, 9)))
RAW = {"smoothing": 0, "min_samples": 1}


def test_missing_extra_says_what_to_install(tmp_path):
    code = "import sys; sys.modules['sklearn'] = None; from stream_te.cli import main; main()"
    arguments = ["audit", str(tmp_path / "loans.csv"), "--out", str(tmp_path / "a.html")]
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=False
    )
    assert done.returncode == 1
    assert done.stderr == (
        "stream-te: error: this needs the modelling extra (sklearn cannot be imported). "
        'In a clone of stream-te, run: pip install ".[modelling]"\n'
    )


@pytest.mark.parametrize("apart", [None, "entity", "groups"])
def test_splitters_as_the_outer_cv_of_a_search(apart):
    rng = np.random.default_rng(0)
    hours, phones = rng.integers(0, 30 * 24, 400), rng.integers(0, 300, 400)
    times = [datetime(2024, 1, 1) + timedelta(hours=int(hour)) for hour in hours]
    loans = pl.DataFrame({"at": times, "phone": phones, "row": range(400)})
    loans = loans.with_columns(pl.col("at").dt.replace_time_zone("UTC"))
    folds = []

    class Spy(DummyClassifier):
        def fit(self, X, y):
            self.train_ = X["row"].to_numpy()
            return super().fit(X, y)

        def score(self, X, y):
            folds.append((self.train_, X["row"].to_numpy()))
            return 0

    options = {"time": "at", "maturity": "2d", "timezone": "Asia/Shanghai"}
    options |= {"entity": "phone"} if apart == "entity" else {}
    cv = (m.EntityTimeSplit if apart else m.ForwardSplit)(3, **options)
    groups = {"groups": phones} if apart == "groups" else {}
    GridSearchCV(Spy(), {"strategy": ["prior"]}, cv=cv).fit(loans, hours % 2, **groups)
    days = (hours + 8) // 24
    assert len(folds) == 3
    for train, test in folds:
        whole_days = (days >= days[test].min()) & (days <= days[test].max())
        assert_array_equal(test, np.flatnonzero(whole_days))
        allowed = hours + 48 < hours[test].min()
        if apart:
            allowed &= ~np.isin(phones, phones[test])
        assert_array_equal(train, np.flatnonzero(allowed))


def test_numeric_targets():
    y = [1.5, 2.5, -1, 5, 10, 20, 30, 4]
    encoder = m.SafeTargetEncoder("job", **RAW).fit(X, y)
    assert encoder.transform(X)["job"].to_list() == [2, 2, 2, 2, 20, 20, 20, 4]
    timed = m.SafeTargetEncoder("job", time="day", maturity="1h", **RAW).fit_transform(DATED, y)
    assert timed["job"].to_list()[1:7] == [1.5, 2, 1, 2, 10, 15]


@pytest.mark.parametrize("scale", [1e-4, 1, 1e9])
def test_numeric_targets_equal_scikit_learn(scale):
    rng = np.random.default_rng(0)
    jobs, y = rng.choice(list("abcdefg"), (500, 1)), rng.normal(3, 2, 500) * scale
    ours, peer = (
        m.SafeTargetEncoder(cv=KFold(), min_samples=0),
        TargetEncoder(cv=KFold(), smooth=10),
    )
    assert_allclose(ours.fit_transform(jobs, y), peer.fit_transform(jobs, y))


def test_multiplicative_noise_scales_with_the_value_and_stays_in_training():
    jobs, y = pl.DataFrame({"job": ["a", "b"] * 2000}), [1.0, 100.0] * 2000

    def encoder(seed):
        options = {"noise": 0.1, "noise_kind": "multiplicative", "outputs": ["te", "n"]}
        return m.SafeTargetEncoder(cv=KFold(2), random_state=seed, **options, **RAW)

    noisy = encoder(1).fit_transform(jobs, y)
    values = noisy["job_te"].to_numpy().reshape(-1, 2)
    assert_allclose(values.mean(axis=0), [1, 100], rtol=0.01)
    assert_allclose(values.std(axis=0), [0.1, 10], rtol=0.05)
    assert set(noisy["job_n"]) == {1000}
    assert noisy.equals(encoder(1).fit_transform(jobs, y))
    assert not noisy.equals(encoder(2).fit_transform(jobs, y))
    assert encoder(1).fit(jobs, y).transform(jobs)["job_te"].to_list() == y


def test_crosses_and_bins():
    feature = {"both": {"cross": ["job", "city"]}, "income": {"bins": [10, 20]}}
    encoder = m.SafeTargetEncoder(["both", "income"], KFold(2), feature=feature, **RAW)
    # Each half sees only the other, where bads are 1 of 4 and 3 of 4.
    assert encoder.fit_transform(X, Y).to_dict(as_series=False) == {
        "income": [0, 0, 0, 0, 1, 1, 0, 0.75],
        "both": [0.25] * 4 + [0.75] * 4,
    }
    assert encoder.transform(X).to_dict(as_series=False) == {
        "income": [2 / 3, 2 / 3, 0.5, 0, 2 / 3, 0.5, 0, 1],
        "both": [1, 1, 0.5, 0.5, 0, 0, 0, 1],
    }
    exported = json.loads(encoder.to_json())["features"]
    bins = {own["category"]: own["te_all"] for own in exported["income"]["categories"]}
    assert bins == {"[-inf, 10)": 2 / 3, "[10, 20)": 0.5, "[20, inf)": 0, None: 1}


def test_json_of_a_frozen_mapping(tmp_path):
    encoder = m.SafeTargetEncoder("job", smoothing=4, min_samples=2, outputs=["te", "n"]).fit(X, Y)
    encoder.to_json(tmp_path / "mapping.json")
    mapping = json.loads((tmp_path / "mapping.json").read_bytes())
    job = mapping["features"]["job"]
    assert mapping["global"] == {"te_all": 0.5}
    assert job["unknown"] == {"te_all": 0.5, "n_all": 0}
    assert {own["category"]: (own["te_all"], own["n_all"]) for own in job["categories"]} == {
        "a": ((3 + 2) / (4 + 4), 4),
        "b": ((0 + 2) / (3 + 4), 3),
        None: (0.5, 1),
    }


def test_json_of_a_point_in_time_mapping_lacks_the_label_not_yet_known():
    encoder = m.SafeTargetEncoder("job", time="day", maturity="1h", **RAW).fit(DATED, Y)
    mapping = json.loads(encoder.to_json())
    assert mapping["as_of"].startswith("2024-01-08T00:00:00")
    assert mapping["global"] == {"te_180d": 3 / 7}
    values = {own["category"]: own["te_180d"] for own in mapping["features"]["job"]["categories"]}
    assert values == {"a": 0.75, "b": 0, None: 3 / 7}


def test_hand_set_bins_and_monotonic_merging():
    x = np.repeat([1, 2, 3, np.nan], 10)[:, None]
    y = np.concatenate([np.arange(10) < bads for bads in (1, 6, 4, 9)])
    binner = m.WoeBinner(bins=[2, 3], monotonic="ascending").fit(x, y)
    assert binner.edges_ == {"x0": [2]}
    woe = [log(9.5 / 1.5), 0, 0, log(1.5 / 9.5)]
    assert_allclose(binner.transform(x[::10]).ravel(), woe, atol=1e-12)
    assert binner.iv_["x0"] == pytest.approx(2 * (9.5 - 1.5) / 20.5 * woe[0])


@pytest.mark.parametrize(
    ("iv", "values", "advice"),
    [
        (0.11, 50, "encode"),
        (0.11, 51, "merge first"),
        (0.1, 50, "merge first"),
        (0.02, 500, "merge first"),
        (0.019, 5, "advise against"),
        (0.3, 501, "advise against"),
        (0.5, 5, "encode"),
        (0.51, 5, "suspect a leak"),
    ],
)
def test_advice_at_its_limits(iv, values, advice):
    assert advise(iv, values) == advice


def test_merge_by_rules_then_bad_rates_then_other():
    totals = {"van driver": (60, 9), "a": (40, 2), "b": (40, 3), "c": (40, 30), "d": (40, 31)}
    totals |= {"nurse": (20, 1), "rare": (5, 5)}
    rows = [(job, int(at < bads)) for job, (n, bads) in totals.items() for at in range(n)]
    loans = pl.DataFrame(rows, ["job", "is_bad"], orient="row").with_columns(
        applied_at=pl.datetime(2023, 1, 1), matured_at=pl.datetime(2023, 2, 1)
    )
    proposal = m.propose_merge(
        loans,
        config={"encoding": {"features": ["job"]}},
        feature="job",
        before="2024-01-01",
        rules={"road": ["*driver"], "care": ["nurse"]},
        clusters=2,
    )
    groups = {"road": ["van driver"], "cluster_1": ["a", "b"], "cluster_2": ["c", "d"]}
    assert proposal.merge == groups
    assert proposal.table.row(-1) == ("other", "too small", 2, 25, 6, 6 / 25)


@pytest.mark.parametrize(
    ("transformer", "y", "message"),
    [
        (m.SafeTargetEncoder("jbo"), Y, "jbo"),
        (m.SafeTargetEncoder(), Y[1:], "X has 8 rows and y has 7"),
        (m.SafeTargetEncoder(), [None] * 8, "y holds no label"),
        (m.SafeTargetEncoder(), ["maybe"] * 8, "maybe"),
        (m.SafeTargetEncoder(noise=-1), Y, "noise is a standard deviation"),
        (m.SafeTargetEncoder(noise_kind="loud"), Y, '"additive" or "multiplicative"'),
        (m.SafeTargetEncoder(smoothing=-1), Y, "smoothing"),
        (m.SafeTargetEncoder(maturity="1d"), Y, "`maturity` needs `time`"),
        (m.SafeTargetEncoder(outputs=["risk"]), Y, "'risk' is for point-in-time values"),
        (m.SafeTargetEncoder(cv="five"), Y, "cv must be a number of folds"),
        (m.SafeTargetEncoder(cv=1), Y, "cv must be 2 folds or more, not 1"),
        (m.SafeTargetEncoder(cv=9), Y, "9 folds need 9 rows, and there are 8"),
        (m.SafeTargetEncoder("job", entity="city"), Y, "5 folds need 5 entities"),
        (m.SafeTargetEncoder(cv=ShuffleSplit(9)), Y, "tests some rows more than once"),
        (m.SafeTargetEncoder(cv=[([0, 1], [1])]), Y, "trains on rows that it encodes"),
        (m.SafeTargetEncoder(cv=m.ForwardSplit()), Y, "needs `time`"),
        (m.SafeTargetEncoder(cv=m.ForwardSplit(8), time="day", maturity="1h"), Y, "9 different"),
        (m.WoeBinner(method="trees"), Y, "method cannot be 'trees'.*tree"),
        (m.WoeBinner(bins=[2, 1]), Y, "rise strictly"),
        (m.WoeBinner(), [0] * 8, "only one class"),
    ],
)
def test_mistakes_are_named(transformer, y, message):
    with pytest.raises(StreamTEError, match=message):
        transformer.fit_transform(DATED, y)
