"""What each step of the dataflow does in one process. Every item is (task number, payload)."""

import logging
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

from stream_te.config import Config
from stream_te.core.recipes import Recipes, share_out
from stream_te.core.shard import Shard
from stream_te.core.tape import NewRows, Order
from stream_te.engine.assembly import Assembler
from stream_te.engine.warm_up import warm_up_live
from stream_te.errors import StateError, StreamTEError
from stream_te.formats.messages import CustomDecoder
from stream_te.live.fetch import FetchDecoder
from stream_te.live.job import Job, Options, Task
from stream_te.live.placement import key_for
from stream_te.live.rendering import Rendered, render
from stream_te.memory import Trimmer, collect_seldom, reuse_freed_memory

Item = tuple[int, Any]
Routed = tuple[str, Item]
_STOP = 0
"""In place of a task's number: another process was told to stop."""
_HEARTBEAT_SECONDS = 0.1
"""An idle cluster passes empty tasks around, on which such news can travel."""


class InOrder:
    """Items may overtake each other between workers. This gives them back by number."""

    def __init__(self) -> None:
        self._next, self._early = 1, dict[int, Any]()

    def __call__(self, items: Iterable[Item]) -> Iterator[Item]:
        self._early.update(items)
        while self._next in self._early:
            self._next += 1
            yield self._next - 1, self._early.pop(self._next - 1)


class Stages:
    """A failure that has a plain cause ends the flow in good order, and is kept in `failure`.

    It is also raised inside the flow, unless `quiet` says that the caller will look.
    """

    def __init__(
        self,
        config: Config,
        options: Options,
        decoder: CustomDecoder | None = None,
        *,
        quiet: bool = False,
    ) -> None:
        self._config = config.reporting_alerts() if config.alerts.enabled else config
        self._options, self._quiet = options, quiet
        self._last_task, self._trimmer = 0.0, Trimmer()
        self._decoder = FetchDecoder(config, decoder)
        self.workers = 1
        self.failure: StreamTEError | None = None
        self._stop_asked = False
        self._job: Job | None = None
        self._decoded, self._rendered = InOrder(), InOrder()
        self._shards: dict[int, tuple[Shard, InOrder]] = {}
        self._parts: dict[int, dict[int, Any]] = defaultdict(dict)

    def take_over_process(self) -> None:
        """Log unless logging is set up, and on a signal let the steps under way finish first."""
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
        collect_seldom()
        reuse_freed_memory()

        def ask(*_: object) -> None:
            self._stop_asked = True
            if self._job:
                self._job.stopping = True

        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, ask)

    def coordinate(self) -> Job:
        """Open the job in this process, if it is not open yet."""
        if self._job is None:
            job = Job(self._config, self._options)
            try:
                job.open()
            except OSError as error:
                raise _disk_failure(error) from None
            job.stopping, self._job = self._stop_asked, job
            self.warm_up()
        return self._job

    def warm_up(self) -> None:
        warm_up_live(self._config)

    def read(self) -> list[Routed]:
        """Raises `StopIteration` at the end. Little is in flight, so a slow stage slows reading."""
        job = self.coordinate()
        numbered = self._guarded(job.next_task) if job.in_flight <= self.workers else None
        if self.failure or job.finished:
            self.close()
            raise self.failure if self.failure and not self._quiet else StopIteration
        if (
            numbered is None
            and self.workers > 1
            and not job.in_flight
            and time.monotonic() - self._last_task > _HEARTBEAT_SECONDS
        ):
            numbered = job.add(Task())
        if numbered is None:
            self._trimmer.now_and_then()
            return []
        (number, task), self._last_task = numbered, time.monotonic()
        fetch = None if task.history else task.fetch
        raw = (fetch.applications.values, fetch.labels.values) if fetch else ([], [])
        return [self._to(number, number, (*raw, task.clock))]

    def decode(self, _: int, items: list[Item]) -> list[Routed]:
        decoded = [self._to(0, number, self._decoder.decode(*raw)) for number, raw in items]
        return decoded + [self._to(0, _STOP, None)] * self._stop_asked

    def decide(self, _: int, items: list[Item]) -> list[Routed]:
        routed = []
        job = self._coordinator()
        job.stopping |= any(number == _STOP for number, _ in items)
        for number, decoded in self._decoded(item for item in items if item[0] != _STOP):
            if decision := self._guarded(job.decide, number, decoded):
                orders, *for_rendering = decision
                for index, recipes in enumerate(self._recipes):
                    own = [self._for_shard(order, recipes) for order in orders]
                    # Counted from the last worker, so that the first has the least beside its ledger.
                    worker = self.workers - 1 - index
                    routed.append(
                        self._to(
                            worker,
                            number,
                            (own, bool(for_rendering[0]), None if index else for_rendering),
                        )
                    )
        return routed

    def count(self, worker: int, items: list[Item]) -> list[Routed]:
        index, routed = self.workers - 1 - worker, []
        if index not in self._shards:
            self._shards[index] = Shard(self._recipes[index]), InOrder()
        shard, in_order = self._shards[index]
        for number, (orders, published, for_rendering) in in_order(items):
            values = [values for values in map(shard.obey, orders) if values is not None]
            values = values if published else []  # a replay only rebuilds state
            routed.append(self._to(number + 1, number, (index, values, for_rendering)))
        self._trimmer.now_and_then()
        return routed

    def assemble(self, _: int, items: list[Item]) -> list[Routed]:
        routed = []
        for number, (index, *part) in items:
            self._parts[number][index] = part
            if len(self._parts[number]) == len(self._recipes):
                parts = [part for _, part in sorted(self._parts.pop(number).items())]
                questions, complete_through = parts[0][1]
                by_tape = list(zip(*(values for values, _ in parts), strict=True))
                topics = self._config.kafka
                rendered = render(self._assembler, topics, questions, by_tape, complete_through)
                routed.append(self._to(0, number, rendered))
        return routed

    def publish(self, _: int, items: list[Item]) -> list[Rendered]:
        """Returns what is now committed."""
        publish = self._coordinator().publish
        return [
            out for item in self._rendered(items) for out in self._guarded(publish, *item) or ()
        ]

    def close(self) -> None:
        if job := self._job:
            try:
                job.close(clean=job.finished and not self.failure)
            except OSError as error:
                self.failure = self.failure or _disk_failure(error)

    @cached_property
    def _recipes(self) -> list[Recipes]:
        return share_out(self._config, self.workers)

    @cached_property
    def _assembler(self) -> Assembler:
        return Assembler(self._config, self._recipes)

    def _coordinator(self) -> Job:
        if self._job is None:
            raise RuntimeError("Bytewax no longer routes keys as stream_te.live.placement expects")
        return self._job

    def _for_shard(self, order: Order, recipes: Recipes) -> Order:
        return (
            order.narrow(recipes.sources)
            if isinstance(order, NewRows) and self.workers > 1
            else order
        )

    def _to(self, worker: int, number: int, payload: Any) -> Routed:
        return key_for(worker % self.workers, self.workers), (number, payload)

    def _guarded(self, work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return None if self.failure else work(*arguments)
        except StreamTEError as error:
            self.failure = error
        except OSError as error:
            self.failure = _disk_failure(error)
        return None


def _disk_failure(error: OSError) -> StateError:
    where = error.filename or "the state folder"
    return StateError(
        f"cannot use {where}: {error.strerror}. Nothing is lost: mend the cause and start again"
    )
