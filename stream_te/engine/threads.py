"""Overlap the stages of a backfill. Kernels and Polars release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from stream_te.config import Config
from stream_te.core.recipes import share_out
from stream_te.core.shard import Shard, Values
from stream_te.core.tape import Order, Tape

Item = TypeVar("Item")
Result = TypeVar("Result")

_LOOKAHEAD = 3
_WORTH_A_THREAD = 20_000


def cores_for(rows: int) -> int:
    if rows < _WORTH_A_THREAD:
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ahead(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """`map`, running a few items ahead of the consumer."""
    if threads == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def in_background(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, the next being made while the consumer has this one."""
    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(next, items, None)
        while (item := following.result()) is not None:
            following = pool.submit(next, items, None)
            yield item


class Shards:
    """All features, dealt out to one shard for each thread."""

    def __init__(self, config: Config, threads: int, rows: int = 0) -> None:
        self.recipes = share_out(config, threads)
        self.shards = [Shard(recipes) for recipes in self.recipes]
        for shard in self.shards:
            shard.totals.reserve(rows)
        self._threaded = threads > 1

    def obey(self, orders: Iterable[Order]) -> Iterator[tuple[Tape, Sequence[Values]]]:
        """Carry out orders, and yield each tape with its values."""
        for order, results in self._in_threads(orders) if self._threaded else self._in_turn(orders):
            if isinstance(order, Tape):
                yield order, [values for values in results if values is not None]

    def _in_turn(self, orders: Iterable[Order]) -> Iterator[tuple[Order, list[Values | None]]]:
        return ((order, [shard.obey(order) for shard in self.shards]) for order in orders)

    def _in_threads(self, orders: Iterable[Order]) -> Iterator[tuple[Order, list[Values | None]]]:
        lanes = [(ThreadPoolExecutor(1), shard) for shard in self.shards]
        running: deque[tuple[Order, list[Future[Values | None]]]] = deque()

        def finished(leave: int) -> Iterator[tuple[Order, list[Values | None]]]:
            while len(running) > leave:
                order, futures = running.popleft()
                yield order, [future.result() for future in futures]

        try:
            for order in orders:
                running.append((order, [lane.submit(shard.obey, order) for lane, shard in lanes]))
                yield from finished(_LOOKAHEAD)
            yield from finished(0)
        finally:
            for lane, _ in lanes:
                lane.shutdown(cancel_futures=True)
