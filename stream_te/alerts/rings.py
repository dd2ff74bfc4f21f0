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
        self.columns = np.array([watched.column for watched in recipes.watched])
        self._encodings = [watched.encoding for watched in recipes.watched]
        self.recent = Recent(settings, len(self.columns))
        self._fields = config.events.entity_fields
        rate, fast = config.false_alert_rate / 2, int(settings.fast)  # for each of two spans
        self.bursts = Bursts(self.recent, len(self.columns), fast, _BURST_SHARE * rate / 2)
        self._episodes: dict[Detector, Episodes] = {self.bursts: self._new_episodes()}
        self.probing = None
        if fields := len(self._fields):
            share = _PROBING_SHARE * rate / fields
            self.probing = Probing(self.recent, fields, self.columns, fast, share)
            self._episodes[self.probing] = self._new_episodes()
        self.flags, self.row_count = np.zeros(0, np.uint8), 0

    @property
    def has_suspects(self) -> bool:
        """Whether a category's episode is running."""
        return self._episodes[self.bursts].any_running

    def reserve(self, rows: int, categories: int) -> None:
        """So that no array of the burst detector moves while so many more rows are seen."""
        self._tidy()
        self.flags = with_room(self.flags, self.row_count, self.row_count + rows)
        self.recent.reserve(rows)
        self.bursts.reserve(categories)

    def add(self, new: NewRows, entity_columns: Array) -> None:
        self.flags = with_room(self.flags, self.row_count, self.row_count + len(new.positions))
        self.row_count += len(new.positions)
        self.bursts.reserve(self._categories.size)
        if self.probing:
            self.probing.add(new.categories, entity_columns, new.positions)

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
            entries = self.recent.add(times, rows, codes, self.columns)
            if self.probing:
                self.probing.enter(entries, rows, floats[self._encodings][:, counted])
            alerts = self.follow(self._scan(entries), entries, rows, times, statuses)
        return self.flags[tape.rows], alerts

    def follow(
        self,
        hits: dict[Detector, Array],
        entries: slice,
        rows: Array,
        times: Array,
        statuses: Array,
    ) -> list[Alert]:
        """Gather the hits of the newest entries into episodes, and flag their rows."""
        clocks, alerts = np.ascontiguousarray(self.recent.clocks[entries]), list[Alert]()
        for detector, own in hits.items():
            subjects = partial(detector.subjects, entries=entries)
            if turns := self._episodes[detector].follow(own, times, clocks, subjects):
                self._flag(detector, turns, rows)
                if self._recipes.config.reports_alerts:
                    alerts += self._alerts(detector, turns, entries, statuses)
        return alerts

    def remembered(self) -> Array:
        """The categories whose codes must stay."""
        remembered = self.bursts.remembered(self._categories.size)
        remembered[self.recent["codes"][:, : self.recent.size]] = True
        return remembered

    def retain(self, rows: Array, categories: Array | None) -> None:
        self.flags = self.flags[: self.row_count][rows]
        self.row_count = len(self.flags)
        if self.probing:
            self.probing.retain_rows(rows)
        if categories is not None:
            codes, recent = renumbering(categories), self.recent["codes"][:, : self.recent.size]
            recent[:] = codes[recent]
            self.bursts.retain(categories)
            self._episodes[self.bursts].recode(codes, len(self.columns))

    def _new_episodes(self) -> Episodes:
        return Episodes(int(self._settings.quiet), int(self._settings.baseline))

    def _tidy(self) -> None:
        if self.recent.first > _RENUMBER_AT:
            fall = self.recent.renumber()
            for detector in self._episodes:
                detector.renumber(fall)
        if self.probing and (codes := self.probing.prune()) is not None:
            self._episodes[self.probing].recode(codes, len(self.probing.peaks))

    def _scan(self, entries: slice) -> dict[Detector, Array]:
        found: dict[Detector, list[Array]] = {detector: [] for detector in self._episodes}
        for stretch, blocks_passed in self.recent.stretches(entries):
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
        if detector is self.probing:
            return PROBING
        return BURST if track < len(self.columns) else SURGE

    def _flag(self, detector: Detector, turns: Turns, rows: Array) -> None:
        tracks = turns.flagged_keys >> 32
        for track in np.unique(tracks).tolist():
            bit = 1 << FLAGS.index(self._kind(detector, track))
            self.flags[rows[turns.flagged_queries[tracks == track]]] |= bit

    def _alerts(
        self, detector: Detector, turns: Turns, entries: slice, statuses: Array
    ) -> Iterator[Alert]:
        text = self._categories.text()
        for episode, closes in turns.published(statuses != HISTORY):
            track, code = track_and_code(episode["key"])
            field, feature = divmod(track, len(self.columns))
            kind, entry = self._kind(detector, track), entries.start + episode["query"]
            name, clock = self._recipes.watched[feature].name, self.recent.clocks[entry]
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
