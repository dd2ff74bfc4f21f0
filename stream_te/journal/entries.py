"""What a step adds to the journal: the ledger's decisions, so that replay need not make them."""

import numpy as np

from stream_te.columns.batches import Applications, Cells
from stream_te.columns.compiled import Array
from stream_te.config import Config
from stream_te.core.admission import RECALLED
from stream_te.core.ledger import Admitted, Ledger
from stream_te.engine.intake import LabelNews
from stream_te.journal.tables import FIELD_PREFIX, Columns, Packed, pack


class Entry:
    """Call each method before the ledger moves on, since it reads the ledger as it stands."""

    def __init__(self, config: Config, ledger: Ledger) -> None:
        self._config, self._ledger = config, ledger
        self.tables: dict[str, Packed] = {}

    def add(self, table: str, columns: Columns) -> None:
        self.tables[table] = pack(table, columns)

    def applications(self, batch: Applications, admitted: Admitted) -> None:
        ledger, fresh, height = self._ledger, admitted.new.positions, len(batch.ids)
        if len(fresh):
            rows = np.arange(ledger.store.size - len(fresh), ledger.store.size)
            fields = (
                Cells(block, height).column(i)
                for block in batch.fields
                for i in range(len(block) // height)
            )
            names = ("id", *(FIELD_PREFIX + name for name in self._config.fields))
            texts = zip(names, (batch.ids, *fields), strict=True)
            columns: Columns = {
                name: text if len(fresh) == height else text.take(fresh) for name, text in texts
            }
            columns["number"], columns["time"] = ledger.serials(rows), batch.times[fresh]
            self.add("applications", columns | {"status": ledger.store.details["status"][rows]})
        if admitted.counts[RECALLED]:
            rows = admitted.rows[admitted.verdicts == RECALLED]
            self.add("recalls", {"application": ledger.serials(rows)})

    def labels(self, news: LabelNews) -> None:
        if news.stored and len(stored := np.concatenate(news.stored)):
            serials = self._ledger.serials(stored["row"])
            self.add(
                "labels",
                {"application": serials, "known": stored["known"], "value": stored["value"]},
            )
        if news.waits:
            waits = np.concatenate([labels for labels, _ in news.waits])
            columns: Columns = {
                name: waits[name] for name in ("ticket", "known", "value", "since", "verdict")
            }
            columns["over"] = np.concatenate(
                [np.full(len(labels), over) for labels, over in news.waits]
            )
            self.add("waits", columns | {"id": self._ledger.store.ids.text().take(waits["id"])})

    def answers(self, rows: Array, statuses: Array, stale: Array) -> None:
        if len(rows):
            serials = self._ledger.serials(rows)
            self.add("answers", {"application": serials, "status": statuses, "stale": stale})
