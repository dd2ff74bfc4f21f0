"""The Bytewax dataflow.

    read -> decode -> ledger -> features -> assemble -> publish

Reading, the ledger and publishing are on worker 0, because a step is one journal entry and one
transaction. The rest spread over all workers. No step keeps state in Bytewax's snapshots, which
are pickled whole and can be ahead of the source: all state comes back from the journal.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

import bytewax.operators as op
import msgspec
from bytewax.dataflow import Dataflow, Stream
from bytewax.inputs import DynamicSource, StatelessSourcePartition
from bytewax.outputs import DynamicSink, StatelessSinkPartition

from stream_te.config import Config, ConfigSource
from stream_te.formats.messages import CustomDecoder
from stream_te.live.history import History
from stream_te.live.job import Options
from stream_te.live.placement import worker_of
from stream_te.live.rendering import Rendered
from stream_te.live.stages import Item, Routed, Stages


@dataclass(frozen=True)
class LiveFlow:
    """`flow` is for `python -m bytewax.run`. The methods give streams to add your own steps to.

    They carry each message after its commit, so at most once: for exactly once, read the topic.
    """

    flow: Dataflow
    _committed: Stream[Rendered]

    def encodings(self) -> Stream[dict[str, Any]]:
        return self._messages("encodings")

    def alerts(self) -> Stream[dict[str, Any]]:
        return self._messages("alerts")

    def warnings(self) -> Stream[dict[str, Any]]:
        return self._messages("warnings")

    def _messages(self, name: str) -> Stream[dict[str, Any]]:
        def decoded(rendered: Rendered) -> Iterable[dict[str, Any]]:
            return map(msgspec.json.decode, getattr(rendered, name).values)

        return op.flat_map(f"committed_{name}", self._committed, decoded)


def dataflow(
    config: ConfigSource = "te.toml",
    *,
    until_end: bool = False,
    history: str | Path | None = None,
    history_labels: str | Path | None = None,
    decoder: CustomDecoder | None = None,
) -> LiveFlow:
    """The job of `stream-te run`, with the same journal, lock and transactions.

    `decoder` turns a message's bytes into a mapping of fields, for Avro and the like.
    """
    past = (
        History(Path(history), Path(history_labels) if history_labels else None)
        if history
        else None
    )
    stages = Stages(Config.load(config), Options(until_end, past), decoder)
    stages.take_over_process()
    return build(stages)


def build(stages: Stages) -> LiveFlow:
    flow = Dataflow("stream_te")
    items: Stream[Any] = op.input("read", flow, _Source(stages))
    for name, work in (
        ("decode", stages.decode),
        ("ledger", stages.decide),
        ("features", stages.count),
        ("assemble", stages.assemble),
        ("publish", stages.publish),
    ):
        items = _stage(name, items, work)
    op.output("committed", items, _Committed())
    return LiveFlow(flow, items)


def _stage(
    name: str, items: Stream[Routed], work: Callable[[int, list[Item]], list[Any]]
) -> Stream[Any]:
    class Logic(op.StatefulBatchLogic[tuple[str, Item], Any, None]):
        def on_batch(self, values: list[Routed]) -> tuple[Iterable[Any], bool]:
            return work(worker_of(values[0][0]), [item for _, item in values]), self.RETAIN

        def snapshot(self) -> None:
            return None

    keyed = op.key_on(f"to_{name}", items, itemgetter(0))
    return op.key_rm(f"from_{name}", op.stateful_batch(name, keyed, lambda _: Logic()))


class _Source(DynamicSource[Routed]):
    def __init__(self, stages: Stages) -> None:
        self._stages = stages

    def build(self, step_id: str, worker_index: int, worker_count: int) -> "_Partition":
        self._stages.workers = worker_count
        if worker_index:  # the first does so once it has opened the job
            self._stages.warm_up()
        return _Partition(None if worker_index else self._stages)


class _Partition(StatelessSourcePartition[Routed]):
    def __init__(self, stages: Stages | None) -> None:
        self._stages = stages

    def next_batch(self) -> list[Routed]:
        if self._stages is None:
            raise StopIteration
        return self._stages.read()


class _Committed(DynamicSink[Rendered], StatelessSinkPartition[Rendered]):
    """Bytewax wants an output. What gets here is in Kafka already."""

    def build(self, step_id: str, worker_index: int, worker_count: int) -> "_Committed":
        return self

    def write_batch(self, items: list[Rendered]) -> None:
        pass
