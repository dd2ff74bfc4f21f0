"""`risk` on traffic whose true rates are known."""

import pandas as pd

from benchmarks.risk.known_rates import after_one_bad_loan, days_to_half, encoded, worst_bias
from benchmarks.risk.sets import DAY, channel_traffic
from stream_te import Encoder


def test_a_growing_channel_does_not_look_risky_because_bads_come_early():
    bias = worst_bias(range(4), 90)
    assert abs(bias["risk"]) < 0.1 < bias["te"]


def test_it_follows_a_turn_sooner_than_te():
    days = days_to_half(range(2), 30, 90)
    assert days["risk"] < 0.75 * days["te"]


def test_one_bad_loan_moves_a_new_category_little():
    assert 0 < after_one_bad_loan() < 0.4


def test_nothing_past_the_horizon_counts():
    loans = channel_traffic(0, 2, 30, days=1000)
    recent = loans[loans.applied_at >= loans.applied_at.max() - 720 * DAY]
    assert encoded(loans).channel_risk.iloc[-1] == encoded(recent).channel_risk.iloc[-1] != 0


def test_the_order_in_which_a_weeks_applications_arrive_changes_nothing():
    loans = channel_traffic(0, 1, 90, days=300)
    loans = loans[loans.matured_at > loans.applied_at + 7 * DAY].reset_index(names="application_id")
    encoder = Encoder(
        {
            "events": {"time_format": "epoch_s"},
            "encoding": {"features": ["channel"], "outputs": ["risk"]},
        }
    )
    encoder.learn(loans)
    weeks = (week for _, week in loans.groupby(loans.applied_at // (7 * DAY)))
    served = pd.concat(
        encoder.encode(week[start::2]) for week in weeks for start in (1, 0)
    ).sort_index()
    assert served.channel_risk.equals(encoded(loans.drop(columns="application_id")).channel_risk)
