"""The text of a label to its value."""

import numpy as np

from stream_te.columns.batches import ABSENT, VOID
from stream_te.columns.compiled import Array
from stream_te.columns.dictionary import Dictionary
from stream_te.columns.text import Text
from stream_te.config import Config
from stream_te.errors import ConfigError
from stream_te.formats.amounts import comma_advice, read_amounts
from stream_te.formats.categories import NOT_AVAILABLE
from stream_te.formats.cells import EXACT_IN_A_FLOAT
from stream_te.formats.faults import Faults, quote
from stream_te.formats.spelling import FOLD, respell, respell_values

_FOLDED = np.array([FOLD])
_MEANINGS = {"bad": 1, "good": 0, "pending": ABSENT, "void": VOID}
DEFAULT_WORDS = {"bad": ("1", "true", "yes"), "good": ("0", "false", "no")}


class LabelValues:
    def __init__(self, config: Config) -> None:
        self._labels, self._column = config.labels, config.events.label
        self._comma = config.events.ambiguous_comma
        lists = {"": "pending"}
        for name in _MEANINGS:
            for word in respell_values(getattr(self._labels, name) or (), FOLD):
                if lists.setdefault(word, name) != name:
                    raise ConfigError(f"{word!r} is both {lists[word]} and {name} in [labels]")
        for name, words in DEFAULT_WORDS.items():
            if getattr(self._labels, name) is None and not self._labels.numeric:
                lists = dict.fromkeys(words, name) | lists
        self._lists = dict.fromkeys(NOT_AVAILABLE, "pending") | lists
        # Spelling drops the ".0" of a whole number, but not a decimal comma's ",0".
        wholes = filter(str.isdecimal, lists)
        spellings = {word + zeros: word for word in wholes for zeros in (",0", ",00")}
        spellings |= {word: word for word in self._lists}
        self._words = Dictionary()
        self._words.codes(Text.of(list(spellings)))
        self._values = np.array([*map(self.listed, spellings.values()), ABSENT])

    def listed(self, word: str) -> int:
        """The value of a word that is spelled already; ABSENT if it is pending or in no list."""
        return _MEANINGS[self._lists.get(word, "pending")]

    def read(self, cells: Text, faults: Faults) -> Array:
        """1 or 0, or an amount in fixed point; VOID; and ABSENT if pending or at fault."""
        words, too_long = respell([cells], len(cells), _FOLDED)
        codes = self._words.codes(words, add=False)
        codes[too_long] = -1
        values: Array = self._values[codes]
        unlisted = np.flatnonzero(codes < 0)
        if len(unlisted) and self._labels.numeric:
            amounts = read_amounts(words.take(unlisted), self._comma)
            low, high = self._labels.bounds
            steps = np.rint(amounts * self._labels.scale)
            fit = (amounts >= low) & (amounts <= high) & (np.abs(steps) < EXACT_IN_A_FLOAT)
            values[unlisted[fit]] = steps[fit]
            unlisted = unlisted[~fit]
        faults.add(unlisted, self._column, "bad_label", lambda at: self._why(cells[at]))
        return values

    def _why(self, cell: str) -> str:
        if self._labels.numeric and (advice := comma_advice(cell, self._comma)):
            return f"{quote(cell)} is not one number{advice}"
        if self._labels.numeric:
            limit = EXACT_IN_A_FLOAT / self._labels.scale
            low, high = self._labels.bounds
            return (
                f"{quote(cell)} is not a number from {max(low, -limit):g} to {min(high, limit):g}; "
                "labels.range sets the range, and it would overflow past what labels.decimals allows"
            )
        listed = {
            name: [w for w, own in self._lists.items() if own == name] for name in DEFAULT_WORDS
        }
        return (
            f"the label {quote(cell)} is neither bad {listed['bad']} nor good {listed['good']}; "
            "list it in labels.bad, labels.good, labels.pending or labels.void"
        )
