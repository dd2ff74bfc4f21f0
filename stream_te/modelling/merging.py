"""Propose a merge map from the past, for the live job to take as it is."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import polars as pl
from sklearn.cluster import KMeans

from stream_te.columns.compiled import Array
from stream_te.config import Config, ConfigSource
from stream_te.config.features import Column, Merged, field_names
from stream_te.core.formulas import smoothed
from stream_te.errors import ConfigError, InputError
from stream_te.formats.cells import cell_text
from stream_te.formats.faults import Faults
from stream_te.formats.spelling import EXACT, FOLD, respell_values
from stream_te.formats.times import iso
from stream_te.modelling.history import History
from stream_te.modelling.periods import local_months, read_times
from stream_te.modelling.settings import feature_toml, with_features
from stream_te.modelling.targets import Evidence
from stream_te.modelling.vocabulary import MISSING
from stream_te.modelling.woe import counts

Rules = Mapping[str, Sequence[Any]]

_SMOOTHING = 10.0
_shrink = np.vectorize(lambda n, s, toward: smoothed(n, s, toward, _SMOOTHING, 0), otypes=[float])


@dataclass(frozen=True)
class MergeProposal:
    """`table` has each group's origin, its number of categories, its labels and its bad rate."""

    feature: str
    before: str
    merge: dict[str, list[str]]
    other: str
    table: pl.DataFrame
    config: Config
    """The given settings, with this map in them."""

    def to_toml(self) -> str:
        """The feature's whole table, to paste into `te.toml` in place of any that it has."""
        note = f"# Fitted on labels known before {self.before}. Train and validate on later rows.\n"
        return note + feature_toml(self.feature, self.config.settings["feature"][self.feature])


def propose_merge(
    applications: Any,
    labels: Any = None,
    config: ConfigSource = "te.toml",
    *,
    feature: str,
    before: str | date,
    rules: Rules | None = None,
    clusters: int = 5,
    min_samples: int = 50,
    min_to_cluster: int = 10,
    other: str = "other",
) -> MergeProposal:
    """Group a feature's categories, using only what was known before the date `before`.

    First by `rules`: for each group its categories, wildcards such as "*driver*", or compiled
    regular expressions; the first group that fits wins. Then the rest that have `min_to_cluster`
    labels, by k-means on their bad rates in each quarter. Groups that stay under `min_samples`
    labels, and all else, become `other`. The inputs are those of `stream_te.backfill`.
    """
    config = Config.load(config)
    if clusters < 1:
        raise ConfigError(f"clusters must be 1 or more, not {clusters}")
    if config.labels.numeric:
        raise ConfigError("merging goes by bad rates, which numeric labels lack")
    if feature not in config.encoding.features:
        config = config.replace(encoding={"features": [*config.encoding.features, feature]})
    cutoff = _instant(config, before)
    history = History(config.replace(encoding={"outputs": ["n"]}), applications, labels)
    column = _unmerged(next(own.column for own in config.features if own.name == feature))
    evidence, codes = history.evidence(cutoff), history.codes[column]
    if not evidence.n.any():
        raise InputError(f"no label was known before {iso(cutoff)}; give a later date")
    names = history.vocabulary.names(column).to_list()
    n, bads = counts(codes, evidence, len(names))
    # By name, so that the order of the input changes nothing.
    seen = sorted(
        set(np.unique(codes[history.times < cutoff]).tolist()) - {MISSING}, key=names.__getitem__
    )
    mode = EXACT if config.exact_fields & set(field_names(column)) else FOLD
    ruled = _by_rules([names[code] for code in seen], rules or {}, mode)
    placed = {name for members in ruled.values() for name in members}
    free = [
        code for code in seen if names[code] not in placed and n[code] >= max(min_to_cluster, 1)
    ]
    quarters = local_months(history.times, config.events.timezone) // 3
    found = _by_bad_rates(np.array(free, int), codes, quarters, evidence, clusters)
    taken = {*(names[code] for code in seen), *placed, *respell_values([other], mode)}
    clustered = {
        _unused(f"cluster_{rank}", taken): [names[code] for code in members]
        for rank, members in enumerate(found, 1)
    }
    totals = {names[code]: (int(n[code]), int(bads[code])) for code in seen}
    merge = {
        group: members
        for group, members in (ruled | clustered).items()
        if members and _sum(totals, members)[0] >= min_samples
    }
    if not merge:
        raise InputError(
            f"no group of {feature!r} reaches {min_samples} labels before {iso(cutoff)}; "
            "give a later date or rules, or lower min_samples"
        )
    rows = [(g, "rule" if g in ruled else "k-means", members) for g, members in merge.items()]
    rest = sorted(totals.keys() - {name for members in merge.values() for name in members})
    table = _summary([*rows, (other, "too small", rest)], totals)
    config = with_features(config, {feature: {"other": other, "merge": merge}})
    return MergeProposal(feature, iso(cutoff), merge, other, table, config)


def _unmerged(column: Column) -> Column:
    return column.source if isinstance(column, Merged) else column


def _instant(config: Config, stated: str | date) -> int:
    faults, frame = Faults(), pl.DataFrame({config.events.time: [cell_text(stated)]})
    instant = int(read_times(config, frame, faults, of_labels=False)[0])
    if faults:
        raise ConfigError(f"before: {faults[0].cause}")
    return instant


def _unused(name: str, taken: set[str]) -> str:
    """A group would take in a category of its own name."""
    return _unused(name + "_", taken) if name in taken else name


def _by_rules(categories: list[str], rules: Rules, mode: int) -> dict[str, list[str]]:
    """A category that a rule spells out is kept even if it has yet to be seen."""
    owner = dict(zip(respell_values(rules, mode), rules, strict=True))
    unlisted = set(owner) - set(categories)
    for group, given in rules.items():
        for rule in [given] if isinstance(given, str | re.Pattern) else given:
            if isinstance(rule, re.Pattern):
                members = list(filter(rule.search, categories))
            elif "*" in (spelled := respell_values([rule], mode)[0]):
                wildcard = fnmatch.translate(re.sub(r"[?[]", r"[\g<0>]", spelled))
                members = list(filter(re.compile(wildcard).match, categories))
            else:
                members = [spelled]
                unlisted.discard(spelled)
            for member in members:
                owner.setdefault(member, group)
    groups: dict[str, list[str]] = {group: [] for group in rules}
    for name in sorted(owner.keys() - unlisted):
        groups[owner[name]].append(name)
    return groups


def _by_bad_rates(
    chosen: Array, codes: Array, quarters: Array, evidence: Evidence, clusters: int
) -> list[list[int]]:
    """The chosen categories in clusters, safest first."""
    if not len(chosen):
        return []
    rows = np.flatnonzero(evidence.n)
    _, quarter = np.unique(quarters[rows], return_inverse=True)
    width, place = int(quarter.max()) + 1, np.full(codes.max() + 1, len(chosen))
    place[chosen] = np.arange(len(chosen))
    cells = place[codes[rows]] * width + quarter
    labelled = Evidence(evidence.n[rows], evidence.s[rows])
    n, bads = (own.reshape(-1, width) for own in counts(cells, labelled, (len(chosen) + 1) * width))
    usual, volume = bads.sum(axis=0) / n.sum(axis=0), n.sum(axis=0) / n.sum()
    n, bads = n[:-1], bads[:-1]
    # A thin quarter leans on the category's usual distance from the population, not on zero.
    excess = _shrink(n.sum(axis=1), (bads - n * usual).sum(axis=1), 0.0)
    profiles = _shrink(n, bads, usual + excess[:, None]) * np.sqrt(volume)
    count = min(clusters, len(np.unique(profiles, axis=0)))
    found = KMeans(count, n_init=10, random_state=0).fit_predict(
        profiles, sample_weight=n.sum(axis=1)
    )
    order = sorted(
        np.unique(found), key=lambda own: bads[found == own].sum() / n[found == own].sum()
    )
    return [chosen[found == own].tolist() for own in order]


def _sum(totals: dict[str, tuple[int, int]], members: list[str]) -> tuple[int, int]:
    own = [totals[name] for name in members if name in totals]
    return sum(n for n, _ in own), sum(bads for _, bads in own)


def _summary(
    groups: list[tuple[str, str, list[str]]], totals: dict[str, tuple[int, int]]
) -> pl.DataFrame:
    rows = [
        (group, origin, len(members), *_sum(totals, members)) for group, origin, members in groups
    ]
    table = pl.DataFrame(rows, ["group", "origin", "categories", "n", "bads"], orient="row")
    return table.with_columns(bad_rate=(pl.col("bads") / pl.col("n")).fill_nan(None))
