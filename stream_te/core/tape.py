"""What the ledger tells the shards: new rows, changes to totals, and rows to forget."""

from dataclasses import dataclass, replace

import numpy as np

from stream_te.columns.batches import Cells
from stream_te.columns.compiled import Array, inlined
from stream_te.columns.text import Text
from stream_te.core.layout import pack

# Add `delta` to this word of the totals of each category that the row is in. A row has an op
# on word 0 once it has a label or is void, even if that adds nothing.
OP = np.dtype([("row", "i4"), ("word", "i4"), ("delta", "i8")], align=True)
# A slot appears (sign 1) or disappears (sign -1), for windows that keep their own order.
SLOT = np.dtype([("row", "i4"), ("sign", "i2"), ("n", "i2"), ("place", "i8"), ("s", "i8")], True)


@dataclass(slots=True)
class NewRows:
    """The applications at `positions` of a batch become the next rows.

    `ids` is there only if a window needs it to break ties.
    """

    categories: Cells
    positions: Array
    ids: Text | None
    narrowed: bool = False

    def narrow(self, columns: list[int]) -> "NewRows":
        """Only one shard's columns, to send to another process."""
        return replace(self, categories=self.categories.select(columns), narrowed=True)


@dataclass(slots=True)
class Tape:
    """Changes in order, and where among them to read the totals for each of `rows`.

    Row `i` is read after `ops[:ends[i]]` and `slots[:slot_ends[i]]`. `statuses` holds the status
    that each row had when it was released, and `population` the totals over all categories.
    """

    ops: Array
    ends: Array
    slots: Array
    slot_ends: Array
    rows: Array
    times: Array
    statuses: Array
    population: Array


@dataclass(slots=True)
class Forget:
    """Rows that are not kept go, and the rest are numbered anew."""

    keep: Array


Order = NewRows | Tape | Forget


@inlined
def write_ops(ops: Array, used: int, row: int, lane: int, n: int, s: int, width: int) -> int:
    """Append what adds `n` and `s` to a lane. Returns the new length."""
    if n == 0 and s == 0:
        return used
    for part in range(width):
        op = ops[used + part]
        op.row = row
        op.word = lane * width + part
        op.delta = pack(n, s) if width == 1 else s if part else n
    return used + width
