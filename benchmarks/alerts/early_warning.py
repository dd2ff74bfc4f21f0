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
CHECKS = np.arange(FIRST_TURN, LENGTH + 1, MONTH)
CHANNELS = 4
TRIALS_BY_WEEKLY_LOANS = {50: 150, 100: 100, 250: 50, 500: 36, 1_000: 24, 2_000: 16, 5_000: 10}


def portfolio(rng, weekly):
    """When each loan applied, when its label came 1 to 30 days later, and its channel."""
    count = CHANNELS * weekly * LENGTH // WEEK
    times = np.sort(rng.integers(0, LENGTH, count))
    return times, times + rng.integers(DAY, MONTH, count), rng.integers(0, CHANNELS, count)


def warnings(times, known, channel, bad):
    """The channel and the time of each early warning."""
    table = pl.DataFrame({"channel": channel, "is_bad": bad}).with_columns(
        applied_at=instants(START + times), matured_at=instants(START + known)
    )
    alerts = backfill(table, config={"encoding": {"features": ["channel"]}}, alerts=True)[1]
    alerts = alerts.filter(kind="early_warning")
    return alerts["category"].cast(int).to_numpy(), alerts["time"].cast(pl.Int64).to_numpy() - START


def monthly_tallies(known, bad):
    """The labels and the bads in the window at each of `CHECKS`."""
    inside = (CHECKS[:, None] - WINDOW <= known) & (known < CHECKS[:, None])
    return inside.sum(axis=1), (inside & bad).sum(axis=1)


def weeks_after(turn, alarms):
    """With no alarm, the turn counts as found when the data end."""
    return (alarms[alarms >= turn].min(initial=LENGTH + 1) - turn) / WEEK


def compare(rng, weekly, trials):
    """Channel 0 turns, at times spread evenly over the peer's month."""
    turns = FIRST_TURN + ((np.arange(trials) + 0.5) / trials * MONTH).astype(np.int64)
    false_alarms, loans, own, tallies = 0, 0, [], []
    for turn in turns:
        times, known, channel = portfolio(rng, weekly)
        false_alarms += len(warnings(times, known, channel, rng.random(len(times)) < USUAL)[0])
        loans += len(times)
        bad = rng.random(len(times)) < np.where((times >= turn) & (channel == 0), WORSE, USUAL)
        warned, when = warnings(times, known, channel, bad)
        own.append(weeks_after(turn, when[warned == 0]))
        tallies.append(monthly_tallies(known[channel == 0], bad[channel == 0]))
    chance = max(false_alarms, 1) / (trials * CHANNELS * LENGTH / MONTH)
    peer = [
        weeks_after(turn, CHECKS[bads > binom.isf(chance, counts, USUAL)])
        for turn, (counts, bads) in zip(turns, tallies, strict=True)
    ]
    lead, found = np.subtract(peer, own), np.mean(np.array(own) < (LENGTH - turns) / WEEK)
    print(
        f"{weekly:5} loans a week, {trials:3} trials: {1e5 * false_alarms / loans:.2f} false alerts "
        f"per 100,000 ({false_alarms}); {np.mean(own):4.1f} weeks ({found:.0%} found), monthly "
        f"{np.mean(peer):4.1f}; lead {lead.mean():4.1f} ± {lead.std() / trials**0.5:.1f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=FIRST_REPORTING_SEED)
    rng = np.random.default_rng(parser.parse_args().seed)
    for weekly, trials in TRIALS_BY_WEEKLY_LOANS.items():
        compare(rng, weekly, trials)


if __name__ == "__main__":
    main()
