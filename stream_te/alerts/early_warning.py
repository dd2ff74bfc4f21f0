"""Early warnings for one shard's features, and the open loans that they concern."""

from dataclasses import dataclass, field, replace

import numpy as np

from stream_te.alerts.episodes import Episodes, track_and_code
from stream_te.alerts.loans import OpenLoans
from stream_te.alerts.outcomes import Outcomes
from stream_te.alerts.records import EARLY_WARNING, Alert, Warned
from stream_te.columns.arrays import renumbering
from stream_te.columns.batches import NO_ROWS
from stream_te.columns.compiled import Array
from stream_te.columns.dictionary import Dictionary
from stream_te.core.admission import FOREVER
from stream_te.core.recipes import Recipes
from stream_te.core.store import ASKED_AGAIN, HISTORY
from stream_te.core.tape import Tape

_SHARE_OF_FALSE_ALERTS = 0.3


@dataclass(slots=True)
class _Inquiry:
    """An alert's open loans. Loan `i` has the encoding that row `samples[alike[i]]` has."""

    alert: Alert
    track: int
    query: int
    loans: Array
    samples: Array
    alike: Array


@dataclass(slots=True)
class Review:
    """A tape with more queries, at `extra`, that ask what warned loans would be given now."""

    tape: Tape
    loans: slice
    counted: Array
    extra: Array = field(default_factory=lambda: NO_ROWS)
    alerts: list[Alert] = field(default_factory=list)
    inquiries: list[_Inquiry] = field(default_factory=list)


class LoanWatch:
    """Call `review` before a tape is played, play the review's tape, then call `warn`."""

    def __init__(self, recipes: Recipes, categories: Dictionary) -> None:
        config, self._watched, self._categories = recipes.config, recipes.watched, categories
        self._encodings = [watched.encoding for watched in self._watched]
        self._outcomes = Outcomes(
            np.array([watched.column for watched in self._watched]),
            np.array([watched.edge for watched in self._watched]),
            config.span // 2,
            _SHARE_OF_FALSE_ALERTS * config.false_alert_rate,
        )
        self._episodes = Episodes(quiet=config.span // 18, longest=config.span)
        forget_after = config.events.forget_after
        open_for = FOREVER if forget_after is None else forget_after + config.labels.lag
        self._loans = OpenLoans(len(self._watched), open_for)

    def review(self, tape: Tape, codes: Array) -> Review:
        counted, before = (tape.statuses != ASKED_AGAIN).nonzero()[0], self._outcomes.clock
        added = self._loans.add(tape.rows[counted], tape.times[counted], before, len(codes))
        review = Review(tape, added, counted)
        labels = (tape.ops["word"] == 0).nonzero()[0]
        hits, clocks = self._outcomes.scan(tape, codes, self._categories.size)
        turns = self._episodes.follow(hits, tape.times, clocks) if len(clocks) else None
        for episode, closes in turns.published(tape.statuses != HISTORY) if turns else ():
            (track, code), query = track_and_code(episode["key"]), int(episode["query"])
            watched = self._watched[track]
            alert = Alert.of(EARLY_WARNING, watched.name, episode, clocks[query], closes=closes)
            alert.category = self._categories.text()[code] or None
            review.alerts.append(alert)
            if not closes:
                earlier = added.start + int(counted.searchsorted(query))
                self._loans.close(tape.ops["row"][labels[labels < tape.ends[query]]])
                loans = self._loans.in_category(
                    codes[:, watched.column], code, earlier, alert.clock
                )
                samples = _samples(self._loans.rows[loans], codes, watched.other_columns)
                review.inquiries.append(_Inquiry(alert, track, query, loans, *samples))
        self._loans.close(tape.ops["row"][labels])
        if review.inquiries:
            _add_queries(review)
        return review

    def warn(self, review: Review, floats: Array) -> list[Warned]:
        """`floats` are the values for the review's tape."""
        loans, warned, used = self._loans, [], 0
        own = review.counted + (review.extra - np.arange(len(review.extra))).searchsorted(
            review.counted, "right"
        )
        for track, row in enumerate(self._encodings):
            loans.encodings[review.loans, track] = floats[row].take(own)
        for inquiry in review.inquiries:
            now = floats[
                self._encodings[inquiry.track], review.extra[used : used + len(inquiry.samples)]
            ]
            used += len(inquiry.samples)
            rows, times = loans.rows[inquiry.loans], loans.times[inquiry.loans]
            then = loans.encodings[inquiry.loans, inquiry.track]
            warned.append(Warned(inquiry.alert, rows, times, then, now[inquiry.alike]))
        return warned

    def remembered(self) -> Array:
        """The categories whose codes must stay."""
        remembered = self._outcomes.remembered(self._categories.size)
        remembered[self._episodes.codes] = True
        return remembered

    def retain(self, rows: Array, categories: Array | None) -> None:
        self._loans.retain_rows(rows)
        if categories is not None:
            codes = renumbering(categories)
            self._outcomes.retain(categories, codes)
            self._episodes.recode(codes, len(self._watched))


def _samples(rows: Array, codes: Array, columns: list[int]) -> tuple[Array, Array]:
    """One row for each combination of codes in `columns`, and which one stands for each row."""
    first, alike = np.arange(min(len(rows), 1)), np.zeros(len(rows), np.int64)
    for column in columns:
        keys = alike << 32 | codes[rows, column]
        _, first, alike = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first], alike


def _add_queries(review: Review) -> None:
    """Ask for the samples just before their alerts' queries, as history, which is not served."""
    tape, inquiries = review.tape, review.inquiries
    places = np.repeat([i.query for i in inquiries], [len(i.samples) for i in inquiries])
    review.extra = places + np.arange(len(places))
    source = np.insert(np.arange(len(tape.rows)), places, places)
    rows, statuses = tape.rows[source], tape.statuses[source]
    rows[review.extra] = np.concatenate([inquiry.samples for inquiry in inquiries])
    statuses[review.extra] = HISTORY
    review.tape = replace(
        tape, ends=tape.ends[source], slot_ends=tape.slot_ends[source], rows=rows,
        times=tape.times[source], statuses=statuses, population=tape.population[source],
    )  # fmt: skip
