"""The running totals of some columns of categories."""

import numpy as np

from stream_te.columns.arrays import with_room
from stream_te.columns.batches import Cells
from stream_te.columns.compiled import Array, kernel, prefetch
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
    # Unsigned indexes spare the test for negative ones, and the columns share each branch.
    done, last_op, last_query = 0, len(ops) - 1, len(ends) - 1
    for query in range(len(ends) + 1):
        stop = ends[query] if query <= last_query else len(ops)
        while done < stop:
            op = ops[np.uint64(done)]
            prefetch(codes, ops[np.uint64(min(done + 24, last_op))].row)
            soon = np.uint32(ops[np.uint64(min(done + 10, last_op))].row)
            row, word, delta = np.uint32(op.row), np.uint32(op.word), op.delta
            for column in columns:
                prefetch(words, codes[soon, np.uint64(column)])
                words[np.uint32(codes[row, np.uint64(column)]), word] += delta
            done += 1
        if query <= last_query:
            prefetch(codes, rows[min(query + 12, last_query)])
            row, soon = np.uint32(rows[query]), np.uint32(rows[min(query + 5, last_query)])
            for column in columns:
                prefetch(words, codes[soon, np.uint64(column)])
                code = np.uint32(codes[row, np.uint64(column)])
                missing[np.uint64(1 + column), np.uint64(query)] = code == column
                for lane in range(first_word, last_word):
                    read[np.uint64(1 + column), np.uint64(lane), np.uint64(query)] = words[
                        code, np.uint64(lane)
                    ]
