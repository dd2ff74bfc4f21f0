"""The shards' values, joined into answers."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from math import isnan
from operator import add, itemgetter
from typing import Any

import numpy as np
import polars as pl

from stream_te.alerts.frames import WORDS, alert_frame, flag_names, flag_series, warning_frame
from stream_te.columns.compiled import Array
from stream_te.columns.text import Text
from stream_te.config import Config
from stream_te.core.formulas import NONE
from stream_te.core.ledger import Ledger
from stream_te.core.recipes import Recipes
from stream_te.core.shard import Values
from stream_te.core.store import HISTORY
from stream_te.core.tape import Tape
from stream_te.formats.faults import Fault, Faults
from stream_te.formats.times import iso, time_series


@dataclass(slots=True)
class Questions:
    """Whom a tape's values are for."""

    ids: Text
    times: Array
    statuses: Array

    @classmethod
    def of(cls, ledger: Ledger, tape: Tape) -> "Questions":
        return cls(ledger.store.ids_of(tape.rows), tape.times, tape.statuses)

    def served(self, refusals: Faults) -> Array:
        """The queries that get an answer."""
        return refusals.others((self.statuses != HISTORY).nonzero()[0])


def _flags(values: Sequence[Values]) -> Array:
    return reduce(np.bitwise_or, [part.flags for part in values if part.flags is not None])


class Assembler:
    def __init__(self, config: Config, shards: Sequence[Recipes]) -> None:
        self._shards, self._events = shards, config.events
        places = {
            name: (shard, is_count, row)
            for shard, recipes in enumerate(shards)
            for is_count, rows in enumerate((recipes.float_rows, recipes.count_rows))
            for name, row in rows.items()
        }
        self._places = [(name, *places[name]) for name in config.output_names if name != "flags"]
        self._has_flags = "flags" in config.outputs
        self._refuses = any(feature.unknown == "error" for feature in config.features)
        self.schema: dict[str, Any] = {
            name: pl.Int32 if count else pl.Float64 for name, _, count, _ in self._places
        }
        if self._has_flags:
            self.schema["flags"] = WORDS
        self.names = [self._events.id_field, self._events.time, *self.schema]
        heights = (height for own in shards for height in (own.float_height, len(own.count_rows)))
        starts = list(accumulate(heights, initial=0))
        order = [starts[2 * shard + is_count] + row for _, shard, is_count, row in self._places]
        self._arrange = itemgetter(*[-3, -2, *order] + [-1] * self._has_flags)

    def frame(self, values: Sequence[Values]) -> pl.DataFrame:
        """The outputs of every query."""
        blocks = [(part.floats, part.counts) for part in values]
        nulls = [np.isnan(part.floats).any() for part in values]
        columns = [
            pl.Series(name, blocks[shard][is_count][row], nan_to_null=bool(nulls[shard]))
            for name, shard, is_count, row in self._places
        ]
        if self._has_flags:
            columns.append(flag_series(_flags(values)))
        return pl.DataFrame(columns)

    def answers(
        self, questions: Questions, values: Sequence[Values], queries: Array
    ) -> pl.DataFrame:
        """The id, the time and the outputs of some queries."""
        ids = questions.ids.to_series(self._events.id_field)
        frame = pl.DataFrame(
            [ids, time_series(self._events.time, questions.times), *self.frame(values)]
        )
        return frame if len(queries) == frame.height else frame[queries]

    def no_answers(self) -> pl.DataFrame:
        head = {self._events.id_field: pl.String(), self._events.time: pl.Datetime("us", "UTC")}
        return pl.DataFrame(schema={**head, **self.schema})

    def records(
        self, questions: Questions, values: Sequence[Values], queries: Array
    ) -> list[dict[str, Any]]:
        """`answers` as their JSON messages read. For a few, this is quicker than a frame."""
        blocks = [block[:, queries].T.tolist() for p in values for block in (p.floats, p.counts)]
        ids, times = questions.ids.take(queries).to_list(), questions.times[queries].tolist()
        flags = _flags(values)[queries].tolist() if self._has_flags else [0] * len(ids)
        numbers = (reduce(add, parts) for parts in zip(*blocks, strict=True))
        return list(map(self.record, ids, times, flags, numbers))

    def record(self, name: str, time: int, flags: int, numbers: list[Any]) -> dict[str, Any]:
        """One answer. `numbers` has each shard's floats and then its counts."""
        if isnan(sum(numbers)):
            numbers = [None if isnan(number) else number for number in numbers]
        cells = self._arrange([*numbers, name, iso(time), flag_names(flags) if flags else []])
        return dict(zip(self.names, cells))  # noqa: B905

    def alerts(self, values: Sequence[Values]) -> pl.DataFrame:
        """The opening and closing records to publish. See `Config.reporting_alerts`."""
        return alert_frame(alert for part in values for alert in part.alerts)

    def warnings(self, values: Sequence[Values], ids_of: Callable[[Array], Text]) -> pl.DataFrame:
        """The warnings to publish. `ids_of` is `Store.id_lookup()` as of the tape."""
        return warning_frame(self._events, (w for part in values for w in part.warned), ids_of)

    def refusals(self, values: Sequence[Values]) -> Faults:
        """The queries that met an unknown category of a feature with `unknown = "error"`."""
        faults = Faults()
        for recipes, part in zip(self._shards, values, strict=True) if self._refuses else ():
            for query in np.flatnonzero(part.refused != NONE).tolist():
                feature, window = recipes.subjects[part.refused[query]]
                cause = (
                    f"this category of {feature.name!r} is unknown: it has no evidence in the "
                    f'window {window.name}, and unknown = "error"'
                )
                faults.setdefault(query, Fault(feature.fields[0], "unknown_category", cause))
        return faults

    def fallbacks(self, values: Sequence[Values]) -> Counter[tuple[str, str]]:
        """By feature and window, how many answers had under `min_samples`."""
        return Counter(
            {
                (feature.name, window.name): int(part.fell_back[index])
                for recipes, part in zip(self._shards, values, strict=True)
                for index, (feature, window) in recipes.subjects.items()
            }
        )
