"""Decoded events, a batch at a time. Times are microseconds since 1970, in UTC."""

from dataclasses import dataclass

import numpy as np

from stream_te.columns.compiled import Array
from stream_te.columns.text import Text

# Far from any real time, yet safe to add a duration to.
NO_TIME = -(2**62)
NEVER = 2**62

# Label values that are no number. Of two labels at one instant the larger holds, so the order
# matters: anything overrides an implied good, and a void overrides everything.
ABSENT = -(2**63) + 1
IMPLIED_GOOD = ABSENT + 1
VOID = 2**63 - 1


@dataclass(slots=True)
class Cells:
    """Columns of equal height, laid end to end so that one kernel call covers them all."""

    text: Text
    height: int

    def column(self, index: int) -> Text:
        return self.text.slice(index * self.height, (index + 1) * self.height)

    def select(self, columns: list[int]) -> "Cells":
        return Cells(Text.concat([self.column(index) for index in columns]), self.height)


@dataclass(slots=True)
class Applications:
    """`usable` lists the positions that decoded well; the others hold nothing of meaning.

    `categories` follows `Config.columns`. `fields` has `Config.fields` as they were spelled, in
    blocks of columns, and `digests` sum up each row's fields.
    """

    ids: Text
    times: Array
    digests: Array
    categories: Cells
    usable: Array
    fields: list[Text]


@dataclass(slots=True)
class Labels:
    """`usable` lists the positions that decoded well and are not pending.

    `known` is when each became known, and `stated` the first instant of the time that it names.
    Both are `NO_TIME` for a label without one.
    """

    ids: Text
    known: Array
    stated: Array
    values: Array
    usable: Array


NO_ROWS = np.zeros(0, np.int64)
