"""The running totals of some columns of categories."""

import numpy as np

from stream_te.columns.batches import Cells
from stream_te.columns.compiled import Array, kernel, prefetch, with_room
from stream_te.columns.dictionary import Dictionary
from stream_te.columns.text import Text


class Totals:
    """`codes[row, column]` is a row's category, and `words[code]` that category's lanes.

    The missing category of column `j` has the code `j`.
    """

    def __init__(self, columns: int, words: int) -> None:
        self.categories = Dictionary()
        self.codes = np.zeros((0, columns), np.int32)
        self.size = 0
        self.words = np.zeros((columns, words), np.int64)
        self.every_column = np.arange(columns)
        codes, first = np.empty((1, columns), np.int32), np.arange(1)
        self.categories.fill(codes, Text.of([""] * columns), 1, self.every_column, first, add=True)

    def reserve(self, rows: int) -> None:
        self.codes = with_room(self.codes, self.size, self.size + rows)

    def add(self, cells: Cells, columns: Array, positions: Array) -> None:
        known, end = self.categories.size, self.size + len(positions)
        self.reserve(len(positions))
        codes = self.codes[self.size : end]
        self.categories.fill(codes, cells.text, cells.height, columns, positions, add=True)
        self.words = with_room(self.words, known, self.categories.size)
        self.size = end

    def retain(self, rows: Array, *, keep_categories: bool) -> Array | None:
        """Keep these rows, in this order. Returns which categories stay, unless all must."""
        self.codes, self.size = self.codes[rows], len(rows)
        if keep_categories:
            return None
        used = np.zeros(self.categories.size, bool)
        used[self.codes] = used[self.every_column] = True
        self.words = self.words[: len(used)][used]
        self.codes = self.categories.retain(used)[self.codes]
        return used


@kernel
def play(
    ops: Array, ends: Array, rows: Array, codes: Array, columns: Array, words: Array,
    first_word: int, last_word: int, read: Array, missing: Array,
) -> None:  # fmt: skip
    """Apply ops to `columns`, and copy each query's totals to `read[1 + column, :, query]`."""
    for column in columns:
        done, own, out = 0, codes[:, column], read[1 + column]
        for query in range(len(ends) + 1):
            stop = ends[query] if query < len(ends) else len(ops)
            while done < stop:
                if done + 32 < len(ops):
                    prefetch(own, ops[done + 32].row)
                    prefetch(words, own[ops[done + 16].row])
                op = ops[done]
                words[own[op.row], op.word] += op.delta
                done += 1
            if query < len(ends):
                if query + 16 < len(ends):
                    prefetch(own, rows[query + 16])
                    prefetch(words, own[rows[query + 8]])
                code = own[rows[query]]
                missing[1 + column, query] = code == column
                for word in range(first_word, last_word):
                    out[word, query] = words[code, word]
