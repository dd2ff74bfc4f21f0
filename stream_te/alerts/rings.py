"""The detectors that need no labels, for one shard's features."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from stream_te.alerts.bursts import Bursts
from stream_te.alerts.episodes import Episodes, Turns, track_and_code
from stream_te.alerts.evidence import pass_blocks
from stream_te.alerts.probing import Probing
from stream_te.alerts.recent import Recent
from stream_te.alerts.records import BURST, FLAGS, PROBING, SURGE, Alert
from stream_te.columns.arrays import renumbering, with_room
from stream_te.columns.compiled import Array
from stream_te.columns.dictionary import Dictionary
from stream_te.core.recipes import Recipes
from stream_te.core.store import ASKED_AGAIN, HISTORY
from stream_te.core.tape import NewRows, Tape

_RENUMBER_AT = 1 << 30
# Shares of the allowance of false alerts. Early warnings have a part too, and some is spare.
_BURST_SHARE = 0.3
_PROBING_SHARE = 0.2

Detector = Bursts | Probing


class RingWatch:
    """`categories` is the shard's dictionary."""

    def __init__(self, recipes: Recipes, categories: Dictionary) -> None:
        config, self._recipes, self._categories = recipes.config, recipes, categories
        self._settings = settings = config.alerts
        self._columns = np.array([watched.column for watched in recipes.watched])
        self._encodings = [watched.encoding for watched in recipes.watched]
        self._recent = Recent(settings, len(self._columns))
        self._fields = config.events.entity_fields
        rate, fast = config.false_alert_rate / 2, int(settings.fast)  # for each of two spans
        self._bursts = Bursts(self._recent, len(self._columns), fast, _BURST_SHARE * rate / 2)
        self._episodes: dict[Detector, Episodes] = {self._bursts: self._new_episodes()}
        self._probing = None
        if fields := len(self._fields):
            share = _PROBING_SHARE * rate / fields
            self._probing = Probing(self._recent, fields, self._columns, fast, share)
            self._episodes[self._probing] = self._new_episodes()
        self._flags, self._rows = np.zeros(0, np.uint8), 0

    def add(self, new: NewRows, entity_columns: Array) -> None:
        self._flags = with_room(self._flags, self._rows, self._rows + len(new.positions))
        self._rows += len(new.positions)
        self._bursts.reserve(self._categories.size)
        if self._probing:
            self._probing.add(new.categories, entity_columns, new.positions)

    def see(self, tape: Tape, codes: Array, floats: Array) -> tuple[Array, list[Alert]]:
        """Each query's flags, and the alerts to publish. One asked again keeps its first flags."""
        rows, times, statuses = tape.rows, tape.times, tape.statuses
        counted: Array | slice = slice(None)
        if ASKED_AGAIN in statuses:
            counted = statuses != ASKED_AGAIN
            rows, times, statuses = rows[counted], times[counted], statuses[counted]
        alerts: list[Alert] = []
        if len(rows):
            self._tidy()
            entries = self._recent.add(times, rows, codes, self._columns)
            if self._probing:
                self._probing.enter(entries, rows, floats[self._encodings][:, counted])
            clocks = np.ascontiguousarray(self._recent.clocks[entries])
            for detector, hits in self._scan(entries).items():
                subjects = partial(detector.subjects, entries=entries)
                if turns := self._episodes[detector].follow(hits, times, clocks, subjects):
                    self._flag(detector, turns, rows)
                    if self._recipes.config.reports_alerts:
                        alerts += self._alerts(detector, turns, entries, statuses)
        return self._flags[tape.rows], alerts

    def remembered(self) -> Array:
        """The categories whose codes must stay."""
        remembered = self._bursts.remembered(self._categories.size)
        remembered[self._recent["codes"][:, : self._recent.size]] = True
        return remembered

    def retain(self, rows: Array, categories: Array | None) -> None:
        self._flags = self._flags[: self._rows][rows]
        self._rows = len(self._flags)
        if self._probing:
            self._probing.retain_rows(rows)
        if categories is not None:
            codes, recent = renumbering(categories), self._recent["codes"][:, : self._recent.size]
            recent[:] = codes[recent]
            self._bursts.retain(categories)
            self._episodes[self._bursts].recode(codes, len(self._columns))

    def _new_episodes(self) -> Episodes:
        return Episodes(int(self._settings.quiet), int(self._settings.baseline))

    def _tidy(self) -> None:
        if self._recent.first > _RENUMBER_AT:
            fall = self._recent.renumber()
            for detector in self._episodes:
                detector.renumber(fall)
        if self._probing and (codes := self._probing.prune()) is not None:
            self._episodes[self._probing].recode(codes, len(self._probing.peaks))

    def _scan(self, entries: slice) -> dict[Detector, Array]:
        found: dict[Detector, list[Array]] = {detector: [] for detector in self._episodes}
        for stretch, blocks_passed in self._recent.stretches(entries):
            for detector, parts in found.items():
                parts.append(hits := detector.scan(stretch))
                if len(hits):
                    hits["query"] -= entries.start
                if blocks_passed:
                    pass_blocks(detector.peaks, blocks_passed)
        return {
            detector: np.concatenate(parts) if len(parts) > 1 else parts[0]
            for detector, parts in found.items()
        }

    def _kind(self, detector: Detector, track: int) -> str:
        if detector is self._probing:
            return PROBING
        return BURST if track < len(self._columns) else SURGE

    def _flag(self, detector: Detector, turns: Turns, rows: Array) -> None:
        tracks = turns.flagged_keys >> 32
        for track in np.unique(tracks).tolist():
            bit = 1 << FLAGS.index(self._kind(detector, track))
            self._flags[rows[turns.flagged_queries[tracks == track]]] |= bit

    def _alerts(
        self, detector: Detector, turns: Turns, entries: slice, statuses: Array
    ) -> Iterator[Alert]:
        text = self._categories.text()
        for episode, closes in turns.published(statuses != HISTORY):
            track, code = track_and_code(episode["key"])
            field, feature = divmod(track, len(self._columns))
            kind, entry = self._kind(detector, track), entries.start + episode["query"]
            name, clock = self._recipes.watched[feature].name, self._recent.clocks[entry]
            alert = Alert.of(kind, name, episode, clock, closes=closes)
            if kind == BURST:
                alert.category = text[code] or None
            if isinstance(detector, Probing):
                alert.entity_field, alert.entity = (
                    self._fields[field],
                    detector.entities.text()[code],
                )
                # Of the instant that opens an episode, other applications may be yet to come.
                last, before = (
                    (alert.end, alert.end + 1) if alert.end else (alert.opened, alert.time)
                )
                times, codes, encodings = detector.trail(
                    track, code, last - self._settings.slow, before, entry
                )
                alert.tell_trail(times, text.take(codes).to_list(), encodings)
                alert.observed = max(alert.observed, len(np.unique(codes)))
            yield alert
