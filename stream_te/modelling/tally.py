"""Totals of a set of rows, and the values that the core gives for them."""

from collections.abc import Iterable

import numpy as np

from stream_te.columns.compiled import Array
from stream_te.config import Config
from stream_te.core.formulas import AS_USUAL, NONE
from stream_te.core.layout import pack
from stream_te.core.recipes import Recipes
from stream_te.core.shard import Values, apply_pessimism, apply_recipes
from stream_te.core.spread import Spread
from stream_te.core.tape import OP
from stream_te.engine.assembly import Assembler
from stream_te.formats.faults import Faults
from stream_te.modelling.frames import raise_faults
from stream_te.modelling.targets import Evidence
from stream_te.modelling.vocabulary import MISSING, Codes, Vocabulary

Outputs = dict[str, Array]
Fold = tuple[Evidence, Array]
"""What a fold may count, and the rows that it encodes."""

_CHUNK_ROWS = 1 << 15


class Tally:
    """The config's only window must be "all". Outputs have the core's names."""

    def __init__(self, config: Config, vocabulary: Vocabulary) -> None:
        self.recipes = recipes = Recipes(config, config.features, leads=True)
        if config.encoding.prior is None:
            # A null global mean waits for more labels, and a fitted mapping gets no more.
            recipes.table["least"][recipes.table["population"] == NONE] = 1
        self._width = width = recipes.layout.width
        self._population = np.zeros(width, np.int64)
        # The last total stays zero, for UNSEEN.
        self._totals = [
            np.zeros((width, vocabulary.size(column) + 1), np.int64) for column in recipes.columns
        ]

    def count(self, codes: Codes, evidence: Evidence, folds: Iterable[Fold] = ()) -> Outputs:
        """Encode each fold's rows, then settle on all the evidence. Call it once.

        Totals move from one fold to the next by the rows that differ. So K folds take each row
        out once and put it back once, and forward folds add it once, however many there are.
        A row that no fold encodes gets the values of empty totals.
        """
        height = len(evidence.n)
        outputs, encoded = self._blank(height), np.zeros(height, bool)
        held = np.zeros((self._width, height), np.int64)
        for counted, rows in folds:
            held = self._move(codes, held, counted)
            self._encode(codes, rows, outputs)
            encoded[rows] = True
        if encoded.any() and not encoded.all():
            held = self._move(codes, held, evidence.only(np.zeros(0, int)))
            self._encode(codes, np.flatnonzero(~encoded), outputs)
        self._move(codes, held, evidence)
        return outputs

    def values(self, codes: Codes, *, refuse_unknown: bool = False) -> Outputs:
        height = len(codes[self.recipes.columns[0]])
        outputs = self._blank(height)
        self._encode(codes, np.arange(height), outputs, refuse_unknown=refuse_unknown)
        return outputs

    def _blank(self, height: int) -> Outputs:
        floats = {name: np.empty(height) for name in self.recipes.float_rows}
        return floats | {name: np.empty(height, np.int32) for name in self.recipes.count_rows}

    def _move(self, codes: Codes, held: Array, wanted: Evidence) -> Array:
        words = np.stack([pack(wanted.n, wanted.s)] if self._width == 1 else [wanted.n, wanted.s])  # type: ignore[arg-type]
        rows = np.flatnonzero((words != held).any(axis=0))
        changes = words.take(rows, axis=1) - held.take(rows, axis=1)
        self._population += changes.sum(axis=1)
        for column, totals in zip(self.recipes.columns, self._totals, strict=True):
            changed = codes[column].take(rows)
            for word, change in zip(totals, changes, strict=True):
                np.add.at(word, changed, change)
        return words

    def _encode(
        self, codes: Codes, rows: Array, outputs: Outputs, *, refuse_unknown: bool = False
    ) -> None:
        recipes = self.recipes
        spreads = [
            (recipes.table[index], self._moments(recipes.table[index]))
            for index, (feature, _) in recipes.subjects.items()
            if feature.unknown == "pessimistic"
        ]
        for start in range(0, len(rows), _CHUNK_ROWS):
            part = rows[start : start + _CHUNK_ROWS]
            read, missing = self._read(codes, part)
            values = apply_recipes(recipes, read, missing, np.full(len(part), refuse_unknown))
            for recipe, moments in spreads:
                repeated = np.broadcast_to(moments, (len(part), len(moments)))
                apply_pessimism(recipes, recipe, repeated, read, missing, values)
            if refuse_unknown:
                raise_faults("X", self._refusals(values), start)
            for name, row in recipes.float_rows.items():
                outputs[name][part] = values.floats[row]
            for name, row in recipes.count_rows.items():
                outputs[name][part] = values.counts[row]

    def _refusals(self, values: Values) -> Faults:
        return Assembler(self.recipes.config, [self.recipes]).refusals([values])

    def _read(self, codes: Codes, rows: Array) -> tuple[Array, Array]:
        """Totals by column, word and row, and whether each category is missing."""
        read = np.empty((1 + len(self._totals), self._width, len(rows)), np.int64)
        missing = np.zeros((len(read), len(rows)), bool)
        read[0] = self._population[:, None]
        for number, column in enumerate(self.recipes.columns, 1):
            own = codes[column].take(rows)
            self._totals[number - 1].take(own, axis=1, out=read[number], mode="wrap")
            missing[number] = own == MISSING
        self.recipes.take_off_own_evidence(read, missing)
        return read, missing

    def _moments(self, recipe: np.void) -> Array:
        """The spread of the known categories: each is played to the core as one row."""
        totals = self._totals[recipe["column"] - 1]
        size = totals.shape[1]
        ops = np.empty(totals.size, OP)
        ops["row"], ops["word"] = np.divmod(np.arange(totals.size), self._width)
        ops["delta"] = totals.T.ravel()
        alone = np.array([recipe])
        alone["column"] = 1
        spread = Spread(alone[0], self._width, self.recipes.config.labels.scale)
        skipped = NONE if recipe["missing"] == AS_USUAL else MISSING
        codes = np.arange(size, dtype=np.int32)[:, None]
        moments: Array = spread.moments(ops, np.array([len(ops)]), codes, size, skipped)[0]
        return moments
