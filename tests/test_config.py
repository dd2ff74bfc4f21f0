import pytest

from stream_te import Config, ConfigError, Encoder
from tests.files import merged

BASE = {"encoding": {"features": ["job"]}}


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"encoding": {"smothing": 1}}, "encoding.smothing: did you mean 'smoothing'"),
        ({"event": {}}, "did you mean 'events'"),
        ({"events": {"maturity": "1d"}}, r"belongs under \[labels\]"),
        ({"feature": {"job": {"bin": [1]}}}, "feature.job.bin: did you mean 'bins'"),
        ({"feature": {"jb": {"smoothing": 1}}}, "did you mean 'job'"),
        ({"encoding": {"unknown": "pesimistic"}}, "did you mean 'pessimistic'"),
        ({"encoding": {"smoothing": "scarse"}}, "did you mean 'scarce'"),
        ({"encoding": {"smoothing": -1}}, "encoding.smoothing"),
        ({"encoding": {"features": "job"}}, "encoding.features"),
        ({"encoding": {"features": ["job", "job"]}}, "two output columns"),
        ({"encoding": {"features": ["global"]}}, "two output columns"),
        ({"encoding": {"features": ["is_bad"]}}, "would leak"),
        ({"encoding": {"windows": ["6 months"]}}, "not a window"),
        ({"encoding": {"windows": ["0d"]}}, "never hold a label"),
        ({"encoding": {"prior": 8}}, "label's range"),
        ({"encoding": {"exclude_entity": True}}, "needs events.entity"),
        ({"encoding": {"clock": "application"}}, "needs labels.maturity"),
        (
            {"encoding": {"clock": "application"}, "labels": {"maturity": "180d"}},
            "no label could ever be",
        ),
        ({"encoding": {"outputs": ["woe"]}, "labels": {"kind": "numeric"}}, "log-odds"),
        ({"labels": {"lag": 5}}, "labels.lag: 5 is not a duration"),
        ({"labels": {"unlabelled": "good"}}, "needs labels.maturity"),
        ({"labels": {"bad": ["Late"], "pending": ["late"]}}, "both bad and pending"),
        ({"events": {"timezone": "Europe/Berln"}}, "Europe/Berlin"),
        ({"feature": {"job": {"parent": "job"}}}, "loop"),
        ({"feature": {"job": {"bins": [2, 1]}}}, "rise strictly"),
        ({"feature": {"job": {"merge": {"a": ["x"], "b": ["X"]}}}}, "both 'a' and 'b'"),
        ({"events": {"time_format": "%d/%m/%Y %H:%M %Z"}}, "several zones"),
        ({"events": {"label_time_format": "%Y"}}, "has no month"),
        ({"kafka": {"rejects": "labels"}}, "named twice"),
        ({"state": {"retention": "900d"}}, "needs events.forget_after"),
        ({"state": {"retention": "200d"}, "events": {"forget_after": "90d"}}, "at least 817d"),
    ],
)
def test_a_wrong_setting_is_named(tables, message):
    with pytest.raises(ConfigError, match=message):
        Encoder(merged(BASE, **tables))


def test_only_features_are_required():
    with pytest.raises(ConfigError, match=r"encoding\.features is required"):
        Config({})
    assert Config(BASE).output_names[:4] == (
        "global_te_180d",
        "job_n_180d",
        "job_te_180d",
        "job_risk",
    )


def test_the_smoothing_presets():
    presets = ("scarce", "new_product", "ordinary", "mass")
    configs = (Config(merged(BASE, encoding={"smoothing": preset})) for preset in presets)
    assert [config.features[0].smoothing for config in configs] == [20, 15, 10, 5]
