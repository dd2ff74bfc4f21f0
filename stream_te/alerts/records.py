"""Alerts as people read them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stream_te.columns.compiled import Array

PROBING, BURST, SURGE = FLAGS = ("entity_probing", "category_burst", "unseen_surge")
"""The kinds of alert that an application can be part of. Kind `i` is bit `i` of its flags."""
EARLY_WARNING = "early_warning"

_VALUES_IN_A_SENTENCE = 5
_VALUES_IN_A_RECORD = 100


@dataclass(slots=True)
class Alert:
    """The opening or the closing record of an episode. `clock` is when it came to be written."""

    kind: str
    feature: str
    time: int
    opened: int
    clock: int
    observed: int
    expected: float
    end: int | None = None
    applications: int | None = None
    category: str | None = None
    entity_field: str | None = None
    entity: str | None = None
    values: list[str] | None = None
    toward_safer: bool | None = None

    @classmethod
    def of(cls, kind: str, feature: str, episode: np.void, clock: int, *, closes: bool) -> "Alert":
        counts = ("most", "most_expected") if closes else ("observed", "expected")
        alert = cls(
            kind, feature, int(episode["time"]), int(episode["opened"]), int(clock),
            int(episode[counts[0]]), float(episode[counts[1]]),
        )  # fmt: skip
        if closes:
            alert.end = int(episode["end"])
            alert.applications = None if kind == EARLY_WARNING else int(episode["flagged"])
        return alert

    @property
    def alert_id(self) -> str:
        subject = (self.entity_field or "", self.entity or self.category or "")
        parts = (self.kind, self.feature, *subject, str(self.opened))
        spelled = "".join(f"{len(part)}:{part}" for part in parts)
        return hashlib.blake2b(spelled.encode(), digest_size=12).hexdigest()

    @property
    def status(self) -> str:
        return "open" if self.end is None else "closed"

    @property
    def message(self) -> str:
        if self.kind == PROBING:
            values = self.values or []
            shown = ", ".join(map(repr, values[:_VALUES_IN_A_SENTENCE]))
            return (
                f"{self.entity_field} {self.entity!r} tried {self.observed} values of {self.feature}"
                + (f", among them {shown}" if values else "")
                + (", moving toward safer encodings." if self.toward_safer else ".")
            )
        due = f"{self.expected:.2g}" if self.expected < 10 else f"{self.expected:,.0f}"
        subject = f"{self.feature} {self.category!r}" if self.category else f"no {self.feature}"
        if self.kind == SURGE:
            subject = f"a {self.feature} not seen lately"
        if self.kind == EARLY_WARNING:
            return (
                f"Loans with {subject} had {self.observed:,} bad labels where {due} were expected."
            )
        return f"{self.observed:,} applications came with {subject} where {due} were expected."

    def tell_trail(self, times: Array, values: Sequence[str], encodings: Array) -> None:
        """Fill in an entity's values in the order tried, and where their encodings are heading."""
        tries = sorted(zip(times.tolist(), values, encodings.tolist(), strict=True))
        self.values = list(dict.fromkeys(value for _, value, _ in tries))[:_VALUES_IN_A_RECORD]
        known = [encoding for _, _, encoding in tries if encoding == encoding]
        if half := len(known) // 2:
            # A quarter of the range, so that a random order of values seldom counts as a trend.
            fall = (sum(known[:half]) - sum(known[-half:])) / half
            self.toward_safer = fall > (max(known) - min(known)) / 4


@dataclass(slots=True)
class Warned:
    """The open loans of an early warning, by their rows in the ledger."""

    alert: Alert
    rows: Array
    times: Array
    at_application: Array
    now: Array
