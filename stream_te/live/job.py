"""The coordinator: it reads, keeps the ledger and the journal, and commits. It runs on worker 0.

Work leaves through `next_task`, comes back decoded to `decide`, and comes back rendered to
`publish`. Each task has a number, and the flow hands them back in order.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from stream_te.alerts.frames import warning_frame
from stream_te.columns.batches import NO_TIME
from stream_te.config import Config
from stream_te.core.tape import Order
from stream_te.core.watermarks import Watermark
from stream_te.engine.assembly import Questions
from stream_te.errors import BadRecordError, BrokerError, StateError
from stream_te.formats.decoder import clock
from stream_te.formats.times import iso
from stream_te.journal import coverage
from stream_te.journal.manifest import Commit
from stream_te.journal.replay import Replay
from stream_te.journal.snapshot import Snapshot
from stream_te.journal.writer import Journal
from stream_te.live import startup
from stream_te.live.cluster import Cluster, progress_topic
from stream_te.live.committer import Committer
from stream_te.live.fetch import Decoded, Fetch, Messages
from stream_te.live.history import History
from stream_te.live.metrics import Monitor
from stream_te.live.outbox import Outbox
from stream_te.live.pacing import Pacing
from stream_te.live.publisher import Publisher, committed_steps
from stream_te.live.reader import Reader, positions_of
from stream_te.live.rendering import Rendered
from stream_te.live.stepper import MOST_ANSWERS, Step, Stepper

log = logging.getLogger("stream_te")

_IDLE_SECONDS = 0.05
_ORDERS_PER_TASK = 4


@dataclass(frozen=True)
class Options:
    until_end: bool = False
    history: History | None = None
    accept_loss: bool = False


@dataclass(slots=True)
class Task:
    """Replayed `orders`, a piece of `history`, or a `fetch`; one taken `again` was answered before."""

    orders: list[Order] | None = None
    history: Decoded | None = None
    fetch: Fetch | None = None
    again: Commit | None = None
    clock: int = field(default_factory=clock)
    step: Step | None = None
    watermark: Watermark = field(default_factory=Watermark)
    oldest_needed: int = 0


class Job:
    def __init__(self, config: Config, options: Options) -> None:
        self.config, self._options = config, options
        self.stopping = False
        self._stepper, self._pacing = Stepper(config), Pacing(config)
        self.monitor = Monitor(config, self._stepper.intake, self._pacing)
        self._tasks: dict[int, Task] = {}
        self._count = 0
        self._committing: tuple[Task, Commit, Step, Rendered] | None = None
        self._more_to_release = self._after_gap = self._closed = False
        self._settings = startup.settings_checksum(config)
        self._reported = (0, 0.0)
        self._resources = ExitStack()

    def open(self) -> None:
        """Take the state and the transactional id, or raise without having disturbed either."""
        config, options, kafka = self.config, self._options, self.config.kafka
        with ExitStack() as resources:
            self._journal = journal = Journal(config)
            resources.callback(journal.close)
            startup.check_names(config, journal)
            cluster = Cluster(config)
            known, topics = cluster.topic_names(), cluster.inputs()
            if progress_topic(config) in known:
                # Before fencing, so that a mistaken start does not stop a healthy job.
                startup.check_owner(config, journal, committed_steps(config))
            history = options.history
            if history and history.checksum not in journal.manifest.histories:
                history.check(config)
            outputs = [kafka.encodings, kafka.rejects, progress_topic(config)]
            outputs += [kafka.alerts, kafka.warnings] * config.alerts.enabled
            cluster.create(outputs, topics[kafka.applications].partitions)
            publisher = Publisher(config, lambda: self.stopping)
            publisher.fence(outputs)
            self._committer = Committer(journal, publisher)
            commits = committed_steps(config, journal.snapshot.last.step if journal.snapshot else 0)
            startup.check_owner(config, journal, commits)
            snapshot = journal.recover(
                startup.committed_step(config, journal, commits, accept_loss=options.accept_loss)
            )
            self.last = snapshot.last
            behind = startup.steps_to_catch_up(
                config, self.last, commits, accept_loss=options.accept_loss
            )
            snapshot = self._covering(snapshot)
            self._outbox = Outbox(kafka.warnings, snapshot)
            self._reader = Reader(config, cluster, topics)
            resources.callback(self._reader.close)
            self._after_gap = self._reader.start(self.last, accept_loss=options.accept_loss)
            resources.enter_context(self.monitor.serving(self._reader, journal))
            self._plan = self._tasks_in_turn(snapshot, behind)
            self._resources = resources.pop_all()

    @property
    def in_flight(self) -> int:
        return len(self._tasks)

    @property
    def finished(self) -> bool:
        return self.stopping and not self._tasks and not self._committing

    def next_task(self) -> tuple[int, Task] | None:
        self.monitor.beat()
        if self.stopping:
            # An empty task, to bring the last step's messages out.
            return self.add(Task()) if self._committing and not self._tasks else None
        task = next(self._plan)
        return self.add(task) if task else None

    def add(self, task: Task) -> tuple[int, Task]:
        self._count += 1
        self._tasks[self._count] = task
        return self._count, task

    def decide(self, number: int, decoded: Decoded) -> tuple[list[Order], list[Questions], int]:
        """The shards' orders, whom their tapes are for, and from what time answers are stale."""
        task, stepper = self._tasks[number], self._stepper
        fetch = task.fetch
        if fetch is None:
            return task.orders or [], [], NO_TIME
        if task.history:
            task.step = stepper.step(
                fetch.applications, fetch.labels, task.history, Watermark(NO_TIME), history=True
            )
        elif task.again:
            again = task.again
            task.watermark = Watermark(
                complete_through=again.complete_through, applications=again.applications_read
            )
            task.step = stepper.step(
                fetch.applications, fetch.labels, decoded, task.watermark, limit=again.released
            )
            if task.step.released != again.released:
                raise StateError(
                    f"step {again.step:,} does not come out as it did; the topics have changed"
                )
        else:
            task.watermark = self._pacing.advance(fetch, decoded)
            task.step = stepper.step(fetch.applications, fetch.labels, decoded, task.watermark)
            self._more_to_release = task.step.released == MOST_ANSWERS
            self.monitor.released(task.step.released)
        ledger = stepper.ledger
        task.oldest_needed = int(ledger.serials(np.zeros(1, np.int64))[0])
        return task.step.orders, task.step.questions, task.watermark.complete_through

    def publish(self, number: int, rendered: Rendered) -> list[Rendered]:
        """Returns what is now committed. In a backlog, that is the step before this one."""
        task, went_out = self._tasks[number], self._await_commit()
        if (step := task.step) and (fetch := task.fetch):
            self._stepper.settle_refusals(step, rendered.refusals)
            if rendered.warned:
                warnings = warning_frame(self.config.events, rendered.warned, step.ids_of)
                step.entry.add("warnings", self._outbox.add(warnings))
            if task.again:
                self._outbox.take(task.again.warnings_sent - self._outbox.sent)
                self._journal.append(task.again, step.entry.tables)
                self._committed(task, task.again)
            elif self._has_news(step, fetch):
                rendered.warnings = self._outbox.take()
                commit = self._next_commit(task, fetch, step)
                batches = (*rendered.batches, step.rejects.outgoing)
                self._committer.start(commit, step.entry.tables, batches, wait=not fetch.backlog)
                self._committing, self._after_gap = (task, commit, step, rendered), False
                went_out += [] if fetch.backlog else self._await_commit()
        del self._tasks[number]
        return went_out

    def _has_news(self, step: Step, fetch: Fetch) -> bool:
        moved = self._after_gap or fetch.positions != positions_of(self.last)
        return bool(moved or step.entry.tables or step.rejects.kinds or self._outbox)

    def _await_commit(self) -> list[Rendered]:
        if not self._committing:
            return []
        self._committer.wait()
        (task, commit, step, rendered), self._committing = self._committing, None
        self._committed(task, commit)
        self.monitor.published(rendered, step.rejects.kinds)
        return [rendered]

    def _committed(self, task: Task, commit: Commit) -> None:
        self.last, newest_answered = commit, self._stepper.ledger.newest_answered
        self._journal.committed(self._stepper.intake.newest_application)
        self._journal.retire(newest_answered, task.oldest_needed, commit.warnings_sent)
        self._report(wait=False)

    def close(self, *, clean: bool) -> None:
        if self._closed:
            return
        self._closed = True
        with self._resources:
            self._committer.close()
            if clean:
                self._journal.seal()
                self._report(wait=True)
                self.monitor.log_summary("stopped")

    def _covering(self, snapshot: Snapshot) -> Snapshot:
        config, history = self.config, self._options.history
        coverage.check_labels(config, snapshot)
        coverage.check_retention(config, snapshot)
        gaps = coverage.missing_fields(config, snapshot)
        if gaps and history:
            history.fill(config, self._journal, gaps)
            return Snapshot(snapshot.folder)
        coverage.refuse_gaps(gaps)
        if deleted := snapshot.manifest.deleted:
            log.info("the journal can reproduce answers from %s on", iso(deleted.reproducible_from))
        return snapshot

    def _tasks_in_turn(self, snapshot: Snapshot, behind: list[Commit]) -> Iterator[Task | None]:
        """None means that there is nothing to do just now."""
        replay = Replay(self.config, snapshot, self._stepper.ledger)
        orders = replay.everything()
        while some := list(islice(orders, _ORDERS_PER_TASK)):
            yield Task(orders=some)
        self._stepper.intake.newest_application = replay.newest_application
        if behind:
            for commit, fetch in self._reader.read_again(behind):
                yield Task(fetch=fetch, again=commit, clock=commit.clock)
            self._reader.start(behind[-1])
        yield from self._drained()
        history = self._options.history
        if history and history.checksum not in self._journal.manifest.histories:
            yield from self._history_tasks(history)
            yield from self._drained()
            self._journal.note_history(history.checksum)
        self.monitor.become_ready(self.last.step)
        yield from self._live_tasks()

    def _history_tasks(self, history: History) -> Iterator[Task]:
        # Negative tickets say that a label is from no topic.
        ticket = -((self.last.step + 1) << 32)
        for chunk in history.chunks(self.config):
            if rejects := list(islice(chunk.rejects(), 1)):
                raise BadRecordError(rejects)
            ticket -= chunk.table.height
            labels = Messages(tickets=ticket + np.arange(chunk.table.height))
            fetch = Fetch(Messages(), labels, dict(self._reader.positions))
            yield Task(history=Decoded(chunk.applications, labels=chunk.labels), fetch=fetch)

    def _live_tasks(self) -> Iterator[Task | None]:
        reader, ledger, before = self._reader, self._stepper.ledger, None
        while True:
            reader.hold_back(self._pacing.too_far_ahead(len(ledger.held), len(ledger.waiting)))
            busy = self._tasks or self._has_more
            fetch = reader.poll(0 if busy else _IDLE_SECONDS)
            standing = (fetch.positions, fetch.at_end, fetch.stalled)
            if standing != before or (self._has_more and not self._tasks):
                before = standing
                yield Task(fetch=fetch)
            else:
                self._report(wait=False)
                yield None
            if self._options.until_end and len(fetch.at_end | fetch.stalled) == len(
                fetch.positions
            ):
                yield from self._drained()
                while self._has_more:
                    yield Task(fetch=Fetch(Messages(), Messages(), *standing))
                    yield from self._drained()
                for topic, partition in fetch.stalled:
                    raise BrokerError(
                        f"partition {partition} of {topic!r} made no progress for kafka.max_wait, "
                        "so its end was not reached"
                    )
                self.stopping = True
                yield None

    @property
    def _has_more(self) -> bool:
        """Whether a step has work to do even with nothing new to read."""
        return self._more_to_release or bool(self._outbox or self._committing)

    def _drained(self) -> Iterator[None]:
        while self._tasks:
            yield None

    def _next_commit(self, task: Task, fetch: Fetch, step: Step) -> Commit:
        offsets: dict[str, list[int]] = {}
        for (topic, _), offset in sorted(fetch.positions.items()):
            offsets.setdefault(topic, []).append(offset)
        return Commit(
            state=self.last.state,
            step=self.last.step + 1,
            clock=task.clock,
            settings=self._settings,
            offsets=offsets,
            topic_ids={name: topic.id for name, topic in self._reader.topics.items()},
            complete_through=task.watermark.complete_through,
            applications_read=task.watermark.applications,
            released=step.released,
            warnings_sent=self._outbox.sent,
            repeatable=not task.history and not self._after_gap,
        )

    def _report(self, *, wait: bool) -> None:
        step, when = self._reported
        if wait or (step != self.last.step and time.monotonic() - when > 1):
            self._reader.report(self.last, wait=wait)
            self._reported = (self.last.step, time.monotonic())
