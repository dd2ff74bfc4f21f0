"""A bad rate goes from 5% to 10%: `python -m benchmarks.alerts.early_warning`.

The peer recomputes each channel's 180-day rate every 30 days. It is told the true 5%, and its
limit is the lowest that gives no more false alarms than the detector did on steady traffic.
"""

import argparse

import numpy as np
import polars as pl
from scipy.stats import binom

from benchmarks.alerts.rings import FIRST_REPORTING_SEED
from benchmarks.workload import DAY, START, WINDOW, instants
from stream_te import backfill

WEEK, MONTH = 7 * DAY, 30 * DAY
USUAL, WORSE = 0.05, 0.10
FIRST_TURN, LENGTH = 210 * DAY, 420 * DAY
CHANNELS_BY_WEEKLY_LOANS = {50: 300, 100: 300, 250: 150, 500: 80, 1_000: 50, 2_000: 30, 5_000: 15}


def portfolio(rng, channels, weekly):
    """Labels take 1 to 30 days. Channels turn at times spread evenly over a month."""
    count = channels * weekly * LENGTH // WEEK
    times, channel = np.sort(rng.integers(0, LENGTH, count)), rng.integers(0, channels, count)
    turns = FIRST_TURN + ((np.arange(channels) + rng.random()) / channels * MONTH).astype(np.int64)
    return times, times + rng.integers(DAY, MONTH, count), channel, turns


def warnings(times, known, channel, bad):
    """The channel and the time of each early warning."""
    table = pl.DataFrame({"channel": channel, "is_bad": bad}).with_columns(
        applied_at=instants(START + times), matured_at=instants(START + known)
    )
    alerts = backfill(table, config={"encoding": {"features": ["channel"]}}, alerts=True)[1]
    alerts = alerts.filter(kind="early_warning")
    return alerts["category"].cast(int).to_numpy(), alerts["time"].cast(pl.Int64).to_numpy() - START


def monthly_alarms(known, channel, bad, channels, chance):
    found = []
    for time in range(FIRST_TURN, LENGTH + 1, MONTH):
        inside = (time - WINDOW <= known) & (known < time)
        counts = np.bincount(channel[inside], minlength=channels)
        bads = np.bincount(channel[inside & bad], minlength=channels)
        found += [(own, time) for own in np.flatnonzero(bads > binom.isf(chance, counts, USUAL))]
    return np.array(found, np.int64).reshape(-1, 2).T


def weeks_to_alarm(channel, times, turns):
    """A channel with no alarm counts as found when the data end."""
    first, after = np.full(len(turns), LENGTH + 1), times >= turns[channel]
    np.minimum.at(first, channel[after], times[after])
    return (first - turns) / WEEK, np.mean(first <= LENGTH)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=FIRST_REPORTING_SEED)
    rng = np.random.default_rng(parser.parse_args().seed)
    for weekly, channels in CHANNELS_BY_WEEKLY_LOANS.items():
        times, known, channel, turns = portfolio(rng, channels, weekly)
        false_alarms = len(warnings(times, known, channel, rng.random(len(times)) < USUAL)[0])
        chance = max(false_alarms, 1) / (channels * LENGTH / MONTH)
        bad = rng.random(len(times)) < np.where(times >= turns[channel], WORSE, USUAL)
        own, found = weeks_to_alarm(*warnings(times, known, channel, bad), turns)
        peer, peer_found = weeks_to_alarm(
            *monthly_alarms(known, channel, bad, channels, chance), turns
        )
        lead = peer - own
        print(
            f"{weekly:5} loans a week, {channels:3} channels: "
            f"{1e5 * false_alarms / len(times):.2f} false alerts per 100,000 ({false_alarms}); "
            f"{own.mean():4.1f} weeks ({found:.0%} found), monthly {peer.mean():4.1f} "
            f"({peer_found:.0%}); lead {lead.mean():4.1f} ± {lead.std() / len(lead) ** 0.5:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
