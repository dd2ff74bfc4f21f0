"""Make a step durable, and then visible. One step is under way at a time."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from stream_te.journal.manifest import Commit
from stream_te.journal.tables import Packed
from stream_te.journal.writer import Journal
from stream_te.live.publisher import Outgoing, Publisher


class Committer:
    def __init__(self, journal: Journal, publisher: Publisher) -> None:
        self._journal, self._publisher = journal, publisher
        self._thread = ThreadPoolExecutor(1)
        self._running: Future[None] | None = None
        self._in_step = False

    def start(
        self, commit: Commit, tables: dict[str, Packed], batches: Iterable[Outgoing], *, wait: bool
    ) -> None:
        """Unless told to `wait`, the disk and the broker work while the caller reads on."""
        self._in_step = True
        self._publisher.send(batches, commit)
        if wait:
            self._complete(commit, tables)
        else:
            self._running = self._thread.submit(self._complete, commit, tables)

    def wait(self) -> None:
        """Return once the step is committed, or raise what kept it from that."""
        running, self._running = self._running, None
        if running:
            running.result()

    def close(self) -> None:
        self._thread.shutdown()
        if self._in_step:
            self._publisher.abort()

    def _complete(self, commit: Commit, tables: dict[str, Packed]) -> None:
        # Durable before it is visible: whatever a consumer has seen, the journal has.
        self._journal.append(commit, tables)
        self._publisher.commit()
        self._in_step = False
