"""The state of some features. Shards share nothing, so they spread over threads and machines."""

from dataclasses import dataclass, field

import numpy as np

from stream_te.alerts.early_warning import LoanWatch
from stream_te.alerts.records import Alert, Warned
from stream_te.alerts.rings import RingWatch
from stream_te.columns.arrays import fresh, scratch, with_room
from stream_te.columns.compiled import Array, kernel
from stream_te.columns.dictionary import Dictionary
from stream_te.core.formulas import AS_USUAL, NONE, encode
from stream_te.core.newest_each import NewestEach
from stream_te.core.recipes import Formulas, Recipes
from stream_te.core.risk import RISK_TERMS, assess_risks
from stream_te.core.spread import Spread, pessimistic
from stream_te.core.store import HISTORY
from stream_te.core.tape import Forget, NewRows, Order, Tape
from stream_te.core.totals import Totals, play


@dataclass(slots=True)
class Values:
    """A shard's part of a tape's answers. Rows of `floats` and `counts` follow its `Recipes`.

    `fell_back` counts by recipe. `refused` has, by query, the recipe that met an unknown
    category and is set to refuse it, or NONE. `flags` has, by query, a bit for each kind of
    alert, unless the shard watches nothing.
    """

    floats: Array
    counts: Array
    fell_back: Array
    refused: Array
    flags: Array | None = None
    alerts: list[Alert] = field(default_factory=list)
    warned: list[Warned] = field(default_factory=list)

    @classmethod
    def blank(cls, recipes: Recipes, count: int) -> "Values":
        return cls(
            fresh((recipes.float_height, count), np.float64),
            fresh((len(recipes.count_rows), count), np.int32),
            np.zeros(len(recipes.table), np.int64),
            np.full(count, NONE, np.int32),
        )

    @property
    def arrays(self) -> tuple[Array, Array, Array, Array]:
        return self.floats, self.counts, self.fell_back, self.refused


class Shard:
    def __init__(self, recipes: Recipes) -> None:
        self.recipes = recipes
        self._config, self._layout = config, layout = recipes.config, recipes.layout
        self._sources = np.array(recipes.sources, np.int64)
        self.totals = Totals(len(recipes.columns), layout.lanes * layout.width)
        per_category = recipes.table[recipes.table["plus"] >= layout.shared_lanes]
        self._newest = [NewestEach(layout, int(c) - 1) for c in np.unique(per_category["column"])]
        self._spreads = [
            Spread(recipes.table[index], layout.width, config.labels.scale)
            for index, (feature, _) in recipes.subjects.items()
            if feature.unknown == "pessimistic"
        ]
        self._ids, self._id_codes = Dictionary(), np.zeros(0, np.int32)
        # Rows that the ledger has forgotten but a window or a detector needs come first.
        self.first_row = 0
        categories = self.totals.categories
        self.rings = RingWatch(recipes, categories) if recipes.watched else None
        warns = recipes.watched and config.reports_alerts and not config.labels.numeric
        self._loans = LoanWatch(recipes, categories) if warns else None

    @property
    def codes(self) -> Array:
        """The categories of the ledger's rows."""
        return self.totals.codes[self.first_row : self.totals.size]

    @property
    def own_sources(self) -> Array:
        """Where its columns of categories are among a batch's."""
        return self._sources[: len(self.totals.every_column)]

    @property
    def is_simple(self) -> bool:
        """Whether `play` and `compute_values` are all that its values take."""
        extras = (self._layout.each, self._spreads, self._config.excluded_entities)
        refuses = any(own.unknown == "error" for own in self.recipes.features)
        return not (any(extras) or refuses or self._config.reports_alerts)

    def watch(self, new: NewRows, tape: Tape, values: Values) -> Array | None:
        """The flags of rows that were added and encoded by other means."""
        if self.rings is None:
            return None
        self.rings.add(new, self._sources[len(self.totals.every_column) :])
        return self.rings.see(tape, self.codes, values.floats)[0]

    def obey(self, order: Order) -> Values | None:
        if isinstance(order, Tape):
            return self.answer(order)
        if isinstance(order, NewRows):
            self.add(order)
        else:
            self.forget(order)
        return None

    def add(self, new: NewRows) -> None:
        totals, size = self.totals, self.totals.size
        sources = np.arange(len(self._sources)) if new.narrowed else self._sources
        totals.add(new.categories, sources[: len(totals.every_column)], new.positions)
        if self.rings:
            self.rings.add(new, sources[len(totals.every_column) :])
        if self._newest and new.ids is not None:
            self._id_codes = with_room(self._id_codes, size, totals.size)
            self._id_codes[size : totals.size] = self._ids.codes(new.ids, new.positions)

    def answer(self, tape: Tape) -> Values:
        if self._loans:
            review = self._loans.review(tape, self.codes)
            values = self._encode(review.tape)
            values.alerts, values.warned = review.alerts, self._loans.warn(review, values.floats)
            if len(review.extra):
                values.floats, values.counts, values.refused = (
                    np.delete(array, review.extra, axis=-1)
                    for array in (values.floats, values.counts, values.refused)
                )
        else:
            values = self._encode(tape)
        if self.rings:
            values.flags, alerts = self.rings.see(tape, self.codes, values.floats)
            values.alerts += alerts
        return values

    def _encode(self, tape: Tape) -> Values:
        read, missing, moments = self.read(tape)
        values = apply_recipes(self.recipes, read, missing, tape.statuses != HISTORY)
        for spread, sums in zip(self._spreads, moments, strict=True):
            apply_pessimism(self.recipes, spread.recipe, sums, read, missing, values)
        return values

    def read(self, tape: Tape) -> tuple[Array, Array, list[Array]]:
        """Play a tape. Returns each query's totals, whether its category is missing, and spreads."""
        totals, layout, codes = self.totals, self._layout, self.codes
        height, count = 1 + len(totals.every_column), len(tape.rows)
        read = scratch("totals", (height, totals.words.shape[1], count), np.int64)
        missing = np.zeros((height, count), bool)
        read[0] = tape.population.T
        shared = layout.shared_lanes * layout.width
        play(
            tape.ops, tape.ends, tape.rows, codes, totals.every_column, totals.words,
            0, shared, read, missing,
        )  # fmt: skip
        own_tapes = {}
        for newest in self._newest:
            ops, ends = own_tapes[newest.column + 1] = newest.ops(
                tape.slots, tape.slot_ends, self.first_row, totals.codes, totals.categories.size,
                self._id_codes, self._ids,
            )  # fmt: skip
            terms = self.recipes.own_evidence[newest.column + 1]
            columns = np.array([newest.column, *(term - 1 for term, _ in terms)])
            play(
                ops, ends, tape.rows + self.first_row, totals.codes, columns, totals.words,
                shared, totals.words.shape[1], read, missing,
            )  # fmt: skip
        moments = []
        for spread in self._spreads:
            column = int(spread.recipe["column"])
            skipped = NONE if spread.recipe["missing"] == AS_USUAL else column - 1
            changes = (tape.ops, tape.ends, codes)
            if spread.recipe["plus"] >= layout.shared_lanes:
                changes = (*own_tapes[column], totals.codes)
            moments.append(spread.moments(*changes, totals.categories.size, skipped))
        if self._config.encoding.exclude_entity:
            self.recipes.take_off_own_evidence(read, missing)
        return read, missing, moments

    def forget(self, order: Forget) -> None:
        forgotten = np.concatenate([np.ones(self.first_row, bool), ~order.keep])
        held = np.zeros(len(forgotten), bool)
        for newest in self._newest:
            held[newest.rows_to_keep(forgotten)] = True
        watches = [watch for watch in (self.rings, self._loans) if watch]
        if watches and not self._layout.keeps_categories:
            remembered = np.logical_or.reduce([watch.remembered() for watch in watches])
            held[self._last_holders(remembered, forgotten)] = True
        rows = np.concatenate([np.flatnonzero(held), np.flatnonzero(~forgotten)])
        self.first_row = int(np.count_nonzero(held))
        if self._newest:
            numbers = np.full(len(forgotten), -1, np.int32)
            numbers[rows] = np.arange(len(rows))
            for newest in self._newest:
                newest.renumber(numbers)
            used = np.zeros(self._ids.size, bool)
            used[self._id_codes[rows]] = True
            self._id_codes = self._ids.retain(used)[self._id_codes[rows]]
        kept = self.totals.retain(rows, keep_categories=self._layout.keeps_categories)
        if kept is not None:
            for spread in self._spreads:
                spread.retain(kept)
        for watch in watches:
            watch.retain(order.keep, kept)

    def _last_holders(self, categories: Array, forgotten: Array) -> Array:
        """A category lasts while a row has it. For each of these about to go, one such row."""
        codes, rows = self.totals.codes[: self.totals.size], np.flatnonzero(forgotten)
        holders = np.full(len(categories), -1)
        holders[codes[rows]] = rows[:, None]
        holders[codes[~forgotten]] = -1
        needed: Array = holders[categories & (holders >= 0)]
        return needed


def apply_recipes(recipes: Recipes, read: Array, missing: Array, served: Array) -> Values:
    """The values for totals `read[column, word, query]`, however those were counted."""
    values = Values.blank(recipes, len(served))
    terms = scratch("risk_terms", (RISK_TERMS, len(served)), np.float64)
    compute_values(recipes.formulas, read, missing, served, terms, *values.arrays)
    return values


@kernel
def compute_values(
    formulas: Formulas, read: Array, missing: Array, served: Array, terms: Array,
    floats: Array, counts: Array, fell_back: Array, refused: Array,
) -> None:  # fmt: skip
    table, prior, scale, width, risks, risk_lane = formulas
    encode(table, read, missing, served, prior, scale, width, floats, counts, fell_back, refused)
    if len(risks):
        assess_risks(risks, read, missing, risk_lane, terms, floats)


def apply_pessimism(
    recipes: Recipes, recipe: np.void, moments: Array, read: Array, missing: Array, values: Values
) -> None:
    """Give the recipe's unknown categories their pessimistic value."""
    width, column = recipes.layout.width, recipe["column"]
    counts = read[column, recipe["plus"] * width]
    unknown = counts == (read[column, recipe["minus"] * width] if recipe["minus"] >= 0 else 0)
    if recipe["missing"] != AS_USUAL:
        unknown &= ~missing[column]
    mean = values.floats[recipes.table[recipe["population"]]["te"], unknown]
    bounds = recipes.config.labels.bounds
    values.floats[recipe["te"], unknown] = pessimistic(moments[unknown], mean, bounds)
