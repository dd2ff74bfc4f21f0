"""`fit_transform` on 8 string columns of a pandas table, beside two peers. Argument: ROWS."""

import sys
import time

import category_encoders
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder

from benchmarks.workload import FEATURES, loans
from stream_te.modelling import SafeTargetEncoder

if __name__ == "__main__":
    table = loans(int(sys.argv[1]) if sys.argv[1:] else 1_000_000).to_pandas()
    X, y, cv = table[FEATURES], table["is_bad"], KFold(5, shuffle=True, random_state=0)
    for name, encoder in {
        "stream-te": SafeTargetEncoder(cv=cv, smoothing=10, min_samples=0),
        "scikit-learn": TargetEncoder(cv=cv, smooth=10),
        "category_encoders (no folds)": category_encoders.TargetEncoder(),
    }.items():
        encoder.fit_transform(X[:1000], y[:1000])
        start = time.perf_counter()
        encoder.fit_transform(X, y)
        print(f"{name}: {time.perf_counter() - start:.2f} s", flush=True)
