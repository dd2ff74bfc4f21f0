"""Hits, gathered into episodes: one for each suspect, until it has been quiet for a while."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from stream_te.alerts.evidence import HIT
from stream_te.columns.batches import NEVER, NO_TIME
from stream_te.columns.compiled import Array, kernel

# `time` is that of the first hit; `opened`, `end` and `last` are clocks. `observed` and `expected`
# are the first hit's and `most` and `most_expected` the strongest one's. Past the longest allowed
# length only `last` moves. `query` is where the episode opened or closed in the current tape.
EPISODE = np.dtype(
    [
        *((name, "i8") for name in ("key", "query", "time", "opened", "end", "last", "flagged")),
        *(("observed", "i8"), ("expected", "f8"), ("most", "i8"), ("most_expected", "f8")),
    ]
)
NO_EPISODES = np.zeros(0, EPISODE)
_CODE = 0xFFFFFFFF

Subjects = Callable[[int], Array]
"""From a track to each query's code on it."""


@dataclass(slots=True)
class Turns:
    """What happened in one tape."""

    opened: Array
    closed: Array
    flagged_keys: Array
    flagged_queries: Array

    def published(self, live: Array) -> Iterator[tuple[np.void, bool]]:
        """Each episode that opened at a `live` query, in order, and then each that closed."""
        for episodes, closes in ((self.opened, False), (self.closed, True)):
            shown = episodes[live[episodes["query"]]]
            for episode in shown[np.argsort(shown["query"])]:
                yield episode, closes


def track_and_code(key: int) -> tuple[int, int]:
    return int(key) >> 32, int(key) & _CODE


class Episodes:
    """An episode that reaches `longest` is closed, and no other opens until there is quiet.

    So an alert never depends on more than a bounded past. Flags go on regardless.
    """

    def __init__(self, quiet: int, longest: int) -> None:
        self._quiet, self._longest = quiet, longest
        self._running = NO_EPISODES
        self._clock, self._next_turn = NO_TIME, NEVER

    @property
    def any_running(self) -> bool:
        """If not, `follow` may be left out for a tape with no hits."""
        return len(self._running) > 0

    @property
    def codes(self) -> Array:
        codes: Array = self._running["key"] & _CODE
        return codes

    def recode(self, codes: Array, tracks: int) -> None:
        """Give the suspects on the first `tracks` their new codes, which keep their order."""
        keys = self._running["key"]
        own = keys >> 32 < tracks
        keys[own] = keys[own] & ~_CODE | codes[keys[own] & _CODE]

    def follow(
        self, hits: Array, times: Array, clocks: Array, subjects: Subjects | None = None
    ) -> Turns | None:
        """With `subjects`, a suspect's other applications are flagged too."""
        before, self._clock = self._clock, int(clocks[-1])
        if not len(hits) and not self.any_running:
            return None
        events = np.concatenate([hits, *self._followers(hits, subjects)]) if subjects else hits
        if not len(events) and self._clock <= self._next_turn:
            return None
        keys = _keys(events)
        order = np.lexsort((-events["observed"], events["query"], keys))
        events, keys, carried = events[order], keys[order], len(self._running)
        episodes = np.concatenate([self._running, np.zeros(len(hits), EPISODE)])
        flagged = np.zeros(len(events), bool)
        count = _follow(
            events, keys, times, clocks, self._quiet, self._longest, episodes, carried, flagged
        )
        episodes = episodes[:count]
        silent_at = episodes["last"] + self._quiet
        deadlines = np.minimum(silent_at, episodes["opened"] + self._longest)
        closes = (before <= deadlines) & (deadlines < self._clock)
        closed = episodes[closes]
        closed["query"] = clocks.searchsorted(deadlines[closes], side="right")
        running = episodes[silent_at >= self._clock]
        self._running = running[np.argsort(running["key"])]
        turns = np.concatenate([silent_at, deadlines])
        self._next_turn = int(turns[turns >= self._clock].min(initial=NEVER))
        return Turns(episodes[carried:], closed, keys[flagged], events["query"][flagged])

    def _followers(self, hits: Array, subjects: Subjects) -> list[Array]:
        keys, followers = np.concatenate([_keys(hits), self._running["key"]]), []
        for track in np.unique(keys >> 32).tolist():
            codes, suspects = subjects(track), np.unique(keys[keys >> 32 == track] & _CODE)
            queries = np.flatnonzero(np.isin(codes, suspects))
            events = np.zeros(len(queries), HIT)
            events["track"], events["code"], events["query"] = track, codes[queries], queries
            followers.append(events)
        return followers


def _keys(events: Array) -> Array:
    keys: Array = events["track"].astype(np.int64) << 32 | events["code"]
    return keys


@kernel
def _follow(
    events: Array, keys: Array, times: Array, clocks: Array, quiet: int, longest: int,
    episodes: Array, carried: int, flagged: Array,
) -> int:  # fmt: skip
    """Events are by key and query. One with nothing `observed` is no hit, and follows any that is."""
    count, current, candidate = carried, -1, 0
    for index in range(len(events)):
        event, key = events[index], keys[index]
        time, clock = times[event.query], clocks[event.query]
        if index == 0 or key != keys[index - 1]:
            while candidate < carried and episodes[candidate].key < key:
                candidate += 1
            current = candidate if candidate < carried and episodes[candidate].key == key else -1
        elif event.query == events[index - 1].query:
            continue
        if current < 0 or clock > episodes[current].last + quiet:
            if not event.observed:
                continue
            current, new = count, episodes[count]
            count += 1
            new.key, new.query, new.time, new.opened = key, event.query, time, clock
            new.observed = new.most = event.observed
            new.expected = new.most_expected = event.expected
        episode = episodes[current]
        flagged[index] = event.observed > 0 or episode.time < time
        if event.observed:
            episode.last = clock
        if clock <= episode.opened + longest:
            episode.flagged += flagged[index]
            episode.end = episode.last
            if event.observed - event.expected > episode.most - episode.most_expected:
                episode.most, episode.most_expected = event.observed, event.expected
    return count
