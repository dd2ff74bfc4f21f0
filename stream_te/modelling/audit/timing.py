"""What changes with time: encodings, the mix of categories, and the wait for labels."""

import numpy as np

from stream_te.columns.compiled import Array
from stream_te.config.spans import DAY
from stream_te.modelling.audit.study import (
    FAIL,
    LISTED,
    PASS,
    SKIP,
    WARN,
    Finding,
    Served,
    Study,
    finding,
    means,
)
from stream_te.modelling.woe import information

_MOST_DEVIATION, _STEADY_SHARE = 0.03, 0.95
_PSI_WARNS, _PSI_FAILS, _PSI_BANDS, _FEWEST_FOR_A_BAND = 0.1, 0.25, 10, 50
_CHARTED = 5
_DELAY_QUANTILES = np.linspace(0, 1, 21)
_SOONER = 0.5


def stability(served: Served) -> dict[str, Finding]:
    return {"stability": _deviation(served), "psi": _population_shift(served)}


def _deviation(served: Served) -> Finding:
    """Only a category's own values count: fallbacks would all look as steady as the global mean."""
    study, width = served.study, len(served.study.month_names)
    rows = np.flatnonzero(served.own)
    cells, places = np.unique(
        served.codes[rows].astype(np.int64) * width + study.months[rows], return_inverse=True
    )
    monthly, codes = means(places, served.te[rows], len(cells)), cells // width
    months = np.bincount(codes, minlength=served.size)
    squares = (monthly - means(codes, monthly, served.size)[codes]) ** 2
    judged = np.flatnonzero(months > 1)
    if not len(judged):
        return finding(SKIP, "No category reaches min_samples in two different months.")
    deviations = np.sqrt(np.bincount(codes, squares, served.size)[judged] / (months[judged] - 1))
    share = np.mean(deviations < _MOST_DEVIATION)
    unsteady = np.argsort(-deviations, kind="stable")[
        : np.count_nonzero(deviations >= _MOST_DEVIATION)
    ]
    # The two least steady, then the largest.
    largest = judged[np.argsort(-served.volumes[judged], kind="stable")[:_CHARTED]]
    charted = list(dict.fromkeys([*judged[unsteady[:2]], *largest]))[:_CHARTED]

    def by_month(code: int) -> Array:
        values = np.full(width, np.nan)
        values[cells[codes == code] % width] = monthly[codes == code]
        return values

    return finding(
        PASS if share >= _STEADY_SHARE else FAIL,
        f"{share:.1%} of {len(judged):,} categories have a month-to-month standard deviation "
        f"under {_MOST_DEVIATION}; {_STEADY_SHARE:.0%} should.",
        categories=len(judged),
        steady_share=share,
        unsteady_count=len(unsteady),
        unsteady=[
            {
                "category": served.category(judged[at]),
                "deviation": deviations[at],
                "months": months[judged[at]],
            }
            for at in unsteady[:LISTED]
        ],
        over_time=[{"category": served.category(code), "te": by_month(code)} for code in charted],
        global_te=study.monthly_mean(served.global_te, ~np.isnan(served.global_te)),
    )


def _population_shift(served: Served) -> Finding:
    """PSI of later applications against earlier ones, over bands of categories.

    Bands of the values themselves would not do: the values of a few categories are narrow
    clusters, and a harmless drift of the global mean moves them clean out of their deciles.
    """
    study, later = served.study, served.study.is_later
    if later.all():
        return finding(SKIP, "Nearly all applications have the same time.")
    bands = _bands(served)[served.codes]
    if not bands.any():
        return finding(SKIP, f"No category has {_FEWEST_FOR_A_BAND} earlier applications.")
    size, months = int(bands.max()) + 1, len(study.month_names)
    earlier = np.bincount(bands[~later], minlength=size)
    by_month = np.bincount(study.months * size + bands, minlength=months * size).reshape(-1, size)
    psi = _psi(earlier, np.bincount(bands[later], minlength=size))
    return finding(
        FAIL if psi > _PSI_FAILS else WARN if psi > _PSI_WARNS else PASS,
        f"PSI of later against earlier applications is {psi:.3f}; over {_PSI_WARNS} warns and "
        f"over {_PSI_FAILS} fails.",
        psi=psi,
        by_month=[
            _psi(earlier, own) if own.sum() >= _FEWEST_FOR_A_BAND else None for own in by_month
        ],
    )


def _bands(served: Served) -> Array:
    """Each category's band, by its last earlier encoding. Band 0 has the rare and the new."""
    earlier = ~served.study.is_later
    volumes = np.bincount(served.codes[earlier], minlength=served.size)
    common = np.flatnonzero(volumes >= _FEWEST_FOR_A_BAND)
    common = common[np.argsort(served.te[served.last_rows(earlier)[common]], kind="stable")]
    middles = np.cumsum(volumes[common]) - volumes[common] // 2
    bands = np.zeros(served.size, np.int64)
    few = len(common) <= _PSI_BANDS
    bands[common] = 1 + (
        np.arange(len(common)) if few else middles * _PSI_BANDS // volumes[common].sum()
    )
    return bands


def _psi(earlier: Array, later: Array) -> float:
    """PSI is the IV of being a later application."""
    return float(information(earlier + later, later).sum())


def label_delay(study: Study) -> Finding:
    evidence = study.evidence
    days, labelled = study.history.label_delays() / DAY, evidence.n > 0
    curves = {
        "bad": np.quantile(days[labelled & (evidence.s == 1)], _DELAY_QUANTILES),
        "good": np.quantile(days[labelled & (evidence.s == 0)], _DELAY_QUANTILES),
    }
    bad, good = (curve[len(curve) // 2] for curve in curves.values())
    biased = bad < _SOONER * good and study.config.encoding.clock == "label"
    advice = " Bad outcomes come much sooner, so `te` overstates young and growing categories."
    return finding(
        WARN if biased else PASS,
        f"The median wait for a first label is {bad:.3g} days if bad and {good:.3g} if good; "
        f"{1 - labelled.mean():.1%} have none.{advice * bool(biased)}",
        median_days={"bad": bad, "good": good},
        unlabelled_share=1 - labelled.mean(),
        quantiles=_DELAY_QUANTILES,
        days=curves,
        labelled_by_month=study.monthly_mean(evidence.n, np.ones(len(days), bool)),
        bad_rate_by_month=study.monthly_mean(evidence.s, labelled),
    )
