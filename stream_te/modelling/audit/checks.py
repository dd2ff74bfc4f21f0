"""Distribution, order, coverage and leakage of one encoding."""

import numpy as np
from scipy.stats import spearmanr

from stream_te.columns.compiled import Array
from stream_te.formats.cells import cell_text
from stream_te.formats.spelling import EXACT, FOLD, respell_values
from stream_te.modelling.audit.study import (
    FAIL,
    LISTED,
    PASS,
    SKIP,
    WARN,
    Finding,
    Served,
    finding,
    means,
)
from stream_te.modelling.ranking import LEAK, appraise
from stream_te.modelling.woe import counts, information_value

_OUTLIER_IQRS, _FEWEST_FOR_QUARTILES, _HISTOGRAM_BINS = 3, 5, 30
_LEAST_RHO, _FEWEST_LEVELS = 0.85, 3
_TELLING_IV, _NOISE_IV, _MOST_WITHOUT_OWN = 0.05, 0.01, 0.5
_SUSPECT_CORRELATION, _LEAKING_CORRELATION = 0.5, 0.8


def distribution(served: Served) -> Finding:
    """Each category counts once, with the newest value that it had of its own."""
    last = served.last_rows(served.own)
    rows = last[last >= 0]
    if len(rows) < _FEWEST_FOR_QUARTILES:
        return finding(
            SKIP,
            f"{len(rows)} categories reach min_samples, and quartiles need {_FEWEST_FOR_QUARTILES}.",
        )
    values = served.te[rows]
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
    distances, reach = np.abs(values - median), _OUTLIER_IQRS * (high - low)
    far = np.flatnonzero(distances > reach)
    heights, edges = np.histogram(values, _HISTOGRAM_BINS)
    return finding(
        FAIL if len(far) else PASS,
        f"{len(far):,} of {len(rows):,} categories lie over {_OUTLIER_IQRS} IQR from the median "
        f"encoding, {median:.3f}.",
        categories=len(rows),
        median=median,
        iqr=high - low,
        limits=[median - reach, median + reach],
        outlier_count=len(far),
        outliers=[
            {"category": served.category(served.codes[r]), "te": served.te[r], "n": served.n[r]}
            for r in rows[far[np.argsort(-distances[far], kind="stable")][:LISTED]]
        ],
        histogram={"edges": edges, "categories": heights},
    )


def order(served: Served) -> Finding:
    """Do the levels' last encodings before the split rank them as their later bad rates do?"""
    study = served.study
    section = study.config.sections.feature.get(served.feature.name)
    if section is None or not section.order:
        return finding(SKIP, "Not declared ordinal.")
    levels = [cell_text(level) for level in section.order]
    codes = _codes_of(served, levels)
    last = np.append(served.last_rows(~study.is_later & ~np.isnan(served.te)), -1)[codes]
    te = np.append(served.te, np.nan)[last]
    n, bads = (
        own[codes]
        for own in counts(served.codes, study.outcomes.only(study.later), served.size + 1)
    )
    rates = np.where(n > 0, bads / np.maximum(n, 1), np.nan)
    both = np.flatnonzero(~np.isnan(te + rates))
    table = [
        {"level": level, "te": te[at], "later_bad_rate": rates[at], "later_n": n[at]}
        for at, level in enumerate(levels)
    ]
    absent = int(np.count_nonzero(codes < 0))
    note = f" {absent} declared levels are not in the data." if absent else ""
    if len(both) < _FEWEST_LEVELS:
        summary = (
            f"{len(both)} levels have an encoding and later labels; rho needs {_FEWEST_LEVELS}."
        )
        return finding(WARN, summary + note, rho=None, levels=table)
    rho = _rho(te[both], rates[both])
    told = "undefined, as one side is the same for all levels" if np.isnan(rho) else f"{rho:.2f}"
    return finding(
        PASS if rho > _LEAST_RHO else FAIL,
        f"Spearman's rho of encoding against later bad rate is {told}; it should be over "
        f"{_LEAST_RHO}.{note}",
        rho=rho,
        rho_with_declared_order=_rho(te[both], both),
        levels=table,
    )


def _codes_of(served: Served, levels: list[str]) -> Array:
    """-1 for a level that never occurs. Groups of a merge map keep their own spelling."""
    known = {name: code for code, name in enumerate(served.names.to_list())}
    mode = EXACT if served.study.config.exact_fields & set(served.feature.fields) else FOLD
    spellings = zip(levels, respell_values(levels, mode), strict=True)
    return np.array([known.get(level, known.get(spelled, -1)) for level, spelled in spellings])


def _rho(left: Array, right: Array) -> float:
    return float(spearmanr(left, right).statistic) if np.ptp(left) and np.ptp(right) else np.nan


def coverage(served: Served) -> Finding:
    """Every application is in one share: missing, else warm-up, unknown, fallback or own."""
    study, missing = served.study, served.missing
    warm_up = np.isnan(served.global_te) & ~missing
    unknown = (served.n == 0) & ~missing & ~warm_up
    own = served.own & ~missing
    kinds = {
        "own": own,
        "fallback": ~(own | unknown | missing | warm_up),
        "unknown": unknown,
        "missing": missing,
        "warm_up": warm_up,
    }
    shares = {kind: marked.mean() for kind, marked in kinds.items()}
    summary = ", ".join(f"{shares[kind]:.1%} {kind.replace('_', '-')}" for kind in list(kinds)[1:])
    thin = shares["fallback"] + shares["unknown"] + shares["warm_up"] > _MOST_WITHOUT_OWN
    summary += ". Most applications get no value from their own category." if thin else "."
    iv = advice = None
    if missing[study.settled].any():
        iv = information_value(missing.astype(np.int64), study.outcomes)
        advice = "keep it" if iv > _TELLING_IV else "noise" if iv < _NOISE_IV else "weak"
        summary += f" Being missing has an IV of {iv:.3f}: {advice}."
    discarded = advice == "keep it" and served.feature.missing == "global"
    return finding(
        WARN if thin or discarded else PASS,
        summary + ' But missing = "global" throws it away.' * discarded,
        shares=shares,
        missing_iv=iv,
        missing_advice=advice,
    )


def leakage(served: Served) -> Finding:
    """A past-only value that all but gives the label away comes from a field filled in later."""
    study = served.study
    codes, labels = served.codes[study.settled], study.outcomes.s[study.settled]
    correlation = _correlation(served.te[study.settled], labels)
    if np.isnan(correlation):
        return finding(SKIP, "The encoding is null or constant wherever there is a label.")
    summary = f"Correlation with the label is {correlation:.2f}."
    status = PASS
    appraisal = appraise(served.codes, study.outcomes)
    if appraisal["advice"] == LEAK:
        status = WARN
        summary += (
            f" But the raw field tells much of it: its IV of {appraisal['iv']:.2f} is over 0.5."
        )
    if abs(correlation) > _SUSPECT_CORRELATION:
        status = FAIL if abs(correlation) > _LEAKING_CORRELATION else WARN
    return finding(
        status,
        summary + " Check that the field is known at application time." * (status != PASS),
        correlation=correlation,
        in_sample_correlation=_correlation(means(codes, labels, served.size)[codes], labels),
    )


def _correlation(values: Array, labels: Array) -> float:
    known = ~np.isnan(values)
    values, labels = values[known], labels[known]
    varied = len(values) and np.ptp(values) and np.ptp(labels)
    return float(np.corrcoef(values, labels)[0, 1]) if varied else np.nan
