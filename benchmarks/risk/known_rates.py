"""`risk` and `te` where the true rates are known: python -m benchmarks.risk.known_rates"""

import numpy as np
import pandas as pd

import stream_te
from benchmarks.risk.sets import DAY, START, channel_traffic, table

CHANGE = 800


def encoded(loans):
    encoding = {"features": list(loans.columns[3:]), "outputs": ["te", "risk"]}
    return stream_te.backfill(
        loans, config={"events": {"time_format": "epoch_s"}, "encoding": encoding}
    )


def logit(rate):
    return np.log(rate / (1 - rate))


def paths(seeds, *arguments, **options):
    """Each day's mean log-odds of the channel from the change on, by `te` and by `risk`."""
    days = []
    for seed in seeds:
        loans = channel_traffic(seed, *arguments, change=CHANGE, **options)
        own = (loans.channel == "watched") & (loans.applied_at >= START + CHANGE * DAY)
        values = encoded(loans)[own]
        both = {
            "te": logit(values.channel_te_180d) - logit(values.global_te_180d),
            "risk": values.channel_risk,
        }
        days.append(
            pd.DataFrame(both).groupby((loans.applied_at[own] - START) // DAY - CHANGE).mean()
        )
    return sum(days) / len(days)


def worst_bias(seeds, goods_take):
    """The channel doubles its volume, and its true log-odds stay 0."""
    return paths(seeds, 60, goods_take, volume_after=2).apply(
        lambda path: path[path.abs().idxmax()]
    )


def days_to_half(seeds, per_day, goods_take):
    """The channel goes from 5% to 15%."""
    shift = logit(0.15) - logit(0.9 * 0.05 + 0.1 * 0.15)
    return (paths(seeds, per_day, goods_take, rate_after=0.15) > shift / 2).apply(
        lambda past: past.idxmax() if past.any() else np.inf
    )


def after_one_bad_loan():
    loans, time = channel_traffic(0, 10, 90), START + CHANGE * DAY
    new = table(
        [time, time + 20 * DAY], [time + 10 * DAY, time + 99 * DAY], [1, 0], channel=["new"] * 2
    )
    return encoded(pd.concat([loans, new], ignore_index=True)).channel_risk.iloc[-1]


if __name__ == "__main__":
    reported = range(100, 110)
    print("Worst log-odds of a channel that doubles its volume (truth: 0)")
    print(
        pd.DataFrame(
            {f"goods take {days} days": worst_bias(reported, days) for days in (30, 90)}
        ).T.round(2)
    )
    print("Days to show half of a turn from 5% to 15%, goods taking 90 days")
    print(
        pd.DataFrame(
            {f"{count} loans a day": days_to_half(reported, count, 90) for count in (60, 5, 2)}
        ).T
    )
    print(f"After one bad loan in a new category: {after_one_bad_loan():+.2f}")
