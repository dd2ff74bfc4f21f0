"""`risk`: a category's log-odds against the population, judged at equal age.

Applications are split by age into three bands. In each, the population's share of known bads says
how many bads the category's applications should have shown by now, so pending loans count for
the time that they have survived. `docs/values.md` has the formula.
"""

import numpy as np

from stream_te.columns.compiled import Array, inlined, kernel
from stream_te.core.formulas import log

# The long history starts from this many expected bads, and as many goods, at the population's odds.
_PRIOR_OUTCOMES = 3.0
# The recent bands start from the long history, with that prior and this many applications more.
_RECENT_PRIOR_APPLICATIONS = 50.0
# Recent odds always get this share, and nearly all once they differ by much more than the gate.
_RECENT_SHARE = 0.25
_GATE = 0.1
_COUNT = 0xFFFFFFFF

# Seven terms of the population, and then the prior's ratios of observed to expected.
_BADS, _GOODS, RISK_TERMS = 7, 8, 9
# A feature has a step for each column of its lineage, from the `first` ancestor down. `pooled` says
# that missing is a category, and the last two which queries get null in the output's `row`.
RISK_STEP = np.dtype(
    [(name, "i8") for name in ("row", "column", "pooled", "first", "null_unseen", "null_missing")]
)


@inlined
def _band(words: Array, lane: int, query: int, labelled: bool, mask: int) -> tuple[float, float]:
    """Applications and known bads between the edge of `lane` and the next.

    The first lane has only the pending applications, so there lane 0 adds the `labelled` ones.
    """
    packed = words[lane, query] - words[lane + 1, query] + (words[0, query] if labelled else 0)
    return float(packed & mask & _COUNT), float((packed & mask) >> 32)


@inlined
def _old_pending(words: Array, lane: int, query: int, mask: int) -> float:
    return float((words[lane + 4, query] - words[lane + 5, query]) & mask)


@kernel
def assess_risks(
    steps: Array, totals: Array, missing: Array, lane: int, terms: Array, floats: Array
) -> None:
    """From `totals[column, word, query]`. `lane` is the first of risk's six."""
    _population_terms(totals[0], lane, terms)
    for step in steps:
        words, absent, risk = totals[step.column], missing[step.column], floats[step.row]
        for query in range(len(risk) if step.first else 0):
            terms[_BADS, query] = terms[_GOODS, query] = 1.0
        pooled = step.pooled != 0
        _category_risk(words, absent, pooled, lane, terms, terms[_BADS], terms[_GOODS], risk)
        for query in range(len(risk) if step.null_unseen or step.null_missing else 0):
            unseen = words[0, query] + words[lane, query] == words[lane + 3, query]
            if (step.null_missing and absent[query]) or (
                step.null_unseen and unseen and (pooled or not absent[query])
            ):
                risk[query] = np.nan


@kernel
def _population_terms(words: Array, lane: int, terms: Array) -> None:
    """What every feature's formula needs of the population."""
    for query in range(terms.shape[1]):
        n1, b1 = _band(words, lane, query, True, -1)
        n2, b2 = _band(words, lane + 1, query, False, -1)
        n3, b3 = _band(words, lane + 2, query, False, -1)
        rate = (b1 + b2 + b3 + 1) / (n1 + n2 + n3 + 2)
        terms[0, query] = b1 / max(n1, 1.0)
        terms[1, query] = b2 / max(n2, 1.0)
        terms[2, query] = b3 / max(n3, 1.0)
        terms[3, query] = rate
        terms[4, query] = _PRIOR_OUTCOMES / (1 - rate)
        terms[5, query] = _PRIOR_OUTCOMES / rate
        terms[6, query] = (n3 - b3 - _old_pending(words, lane, query, -1)) / max(n3 - b3, 1.0)


@kernel
def _category_risk(
    words: Array, missing: Array, pooled: bool, lane: int,
    terms: Array, bads: Array, goods: Array, risk: Array,
) -> None:  # fmt: skip
    """`bads` and `goods` bring the prior's ratios of observed to expected, and take the category's."""
    for query in range(len(risk)):
        mask = -1 if pooled | (not missing[query]) else 0
        n1, b1 = _band(words, lane, query, True, mask)
        n2, b2 = _band(words, lane + 1, query, False, mask)
        n3, b3 = _band(words, lane + 2, query, False, mask)
        rate, bad_prior, good_prior = terms[3, query], terms[4, query], terms[5, query]
        n_new, b_new, e_new = n1 + n2, b1 + b2, n1 * terms[0, query] + n2 * terms[1, query]
        n_all, b_all, e_all = n_new + n3, b_new + b3, e_new + n3 * terms[2, query]
        bads[query] = bad = (b_all + bad_prior * bads[query]) / (e_all + bad_prior)
        goods[query] = good = (n_all - b_all + good_prior * goods[query]) / (
            n_all - e_all + good_prior
        )
        bad_weight = bad_prior + _RECENT_PRIOR_APPLICATIONS * rate
        good_weight = good_prior + _RECENT_PRIOR_APPLICATIONS * (1 - rate)
        lasting = bad / good
        recent = ((b_new + bad_weight * bad) * (n_new - e_new + good_weight)) / (
            (e_new + bad_weight) * (n_new - b_new + good_weight * good)
        )
        gap = recent - lasting
        signal, noise = (gap * gap) * (gap * gap), _GATE * lasting * recent
        odds = lasting + gap * (signal + _RECENT_SHARE * noise * noise) / (signal + noise * noise)
        # Old applications that never got a label are no sign of safety.
        survivors = n3 - b3
        labelled = survivors - _old_pending(words, lane, query, mask)
        risk[query] = log(
            odds * (survivors * terms[6, query] + good_prior) / (labelled + good_prior)
        )
