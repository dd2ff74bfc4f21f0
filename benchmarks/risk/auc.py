"""Which column makes the better model: python -m benchmarks.risk.auc [--data FOLDER]

LightGBM on the encodings alone is tested on the last 30% by time, and trained on the rows whose
labels were known by then. FOLDER holds hotel_bookings.csv.gz.
"""

import argparse

import lightgbm
import numpy as np
import pandas as pd
from category_encoders import CatBoostEncoder
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import TargetEncoder

from benchmarks.risk import sets
from benchmarks.risk.known_rates import encoded

MODEL = {
    "objective": "binary",
    "num_leaves": 8,
    "learning_rate": 0.03,
    "min_data_in_leaf": 100,
    "lambda_l2": 10,
}
PEERS = {
    "scikit-learn": lambda seed: TargetEncoder(
        cv=StratifiedKFold(5, shuffle=True, random_state=seed)
    ),
    "CatBoostEncoder": lambda _: CatBoostEncoder(),
}


def split(loans):
    time = loans.applied_at[int(0.7 * len(loans))]
    return (loans.matured_at < time).to_numpy(), (loans.applied_at >= time).to_numpy()


def auc(loans, columns):
    (train, test), columns, bad = split(loans), np.asarray(columns, float), loans.is_bad.to_numpy()
    settings = MODEL | {"deterministic": True, "force_col_wise": True, "verbose": -1}
    model = lightgbm.train(settings, lightgbm.Dataset(columns[train], bad[train]), 200)
    return roc_auc_score(bad[test], model.predict(columns[test]))


def features(loans):
    return loans.drop(columns=sets.EVENT_COLUMNS)


def frozen(loans, encoder, seed):
    """Fitted on shuffled training rows, as its manual asks."""
    (train, test), given = split(loans), features(loans)
    rows, columns = (
        np.random.default_rng(seed).permutation(np.flatnonzero(train)),
        np.zeros(given.shape),
    )
    columns[rows] = encoder.fit_transform(
        given.iloc[rows].reset_index(drop=True), loans.is_bad.to_numpy()[rows]
    )
    columns[test] = encoder.transform(given[test])
    return columns


def streamed(loans, suffix):
    return encoded(loans)[[name + suffix for name in features(loans)]]


def compare(loans):
    scores = {
        name: np.mean([auc(loans, frozen(loans, make(seed), seed)) for seed in range(3)])
        for name, make in PEERS.items()
    }
    return scores | {
        "te": auc(loans, streamed(loans, "_te_180d")),
        "risk": auc(loans, streamed(loans, "_risk")),
    }


def causes(loans):
    """Why past-only values trail frozen ones here. The altered sets are for diagnosis only."""
    rng, (_, test), given = np.random.default_rng(0), split(loans), features(loans)
    delays = (loans.matured_at - loans.applied_at).to_numpy()
    fair = loans.assign(matured_at=loans.applied_at + rng.permutation(delays))
    probes = loans.assign(applied_at=loans.applied_at[test].iloc[0], matured_at=None, is_bad=None)
    at_split = streamed(pd.concat([loans[~test], probes], ignore_index=True), "_risk")[
        -len(loans) :
    ]
    refitted, months = np.full(given.shape, np.nan), loans.applied_at // (30 * sets.DAY)
    for month in months.unique():
        known = loans.matured_at < month * 30 * sets.DAY
        if loans.is_bad[known].nunique() == 2:
            encoder = TargetEncoder().fit(given[known], loans.is_bad[known])
            refitted[months == month] = encoder.transform(given[months == month])
    return {
        "risk, delays shuffled so that bads come no sooner": auc(loans, streamed(fair, "_risk")),
        "bare category codes": auc(
            loans, given.apply(lambda column: pd.factorize(column, sort=True)[0])
        ),
        "risk frozen at the split, for all rows": auc(loans, at_split),
        "trained on frozen risk, tested on live risk": auc(
            loans, np.where(test[:, None], streamed(loans, "_risk"), at_split)
        ),
        "scikit-learn refitted past-only every 30 days": auc(loans, refitted),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    folder = parser.parse_args().data
    tables = ({"hotel bookings": sets.hotel(folder)} if folder else {}) | {
        "nycflights13": sets.flights()
    }
    print(pd.DataFrame({name: compare(loans) for name, loans in tables.items()}).round(3))
    if folder:
        print(pd.Series(causes(tables["hotel bookings"])).round(3).to_string())
