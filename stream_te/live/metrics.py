"""Prometheus metrics, health and readiness, and the job's log lines. None has an applicant's fields."""

import errno
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from stream_te.config import Config
from stream_te.engine.intake import Intake
from stream_te.errors import ConfigError
from stream_te.journal.writer import Journal
from stream_te.live.pacing import Pacing
from stream_te.live.reader import Reader
from stream_te.live.rendering import Rendered

log = logging.getLogger("stream_te")

DEFAULT_PORT = 9464
_STUCK_SECONDS, _UNHEARD_SECONDS, _SUMMARY_SECONDS = 120, 15, 60
_WAIT_BUCKETS = (0.001, 0.005, 0.02, 0.1, 0.5, 2, 10, 30, 120, 600)
_COUNTERS = {
    "applications": "Applications admitted",
    "answers": "Answers committed",
    "alerts": "Records that opened or closed an alert",
    "warnings": "Warnings for open loans",
    "stale_answers": "Answers given without a stalled partition",
    "repeated_applications": "Applications that came again unchanged",
    "late_applications": "Applications that came after a later one was answered",
    "labels": "Labels stored",
    "repeated_labels": "Labels that changed nothing",
    "pending_labels": "Label messages with no outcome yet",
    "late_labels": "Labels that came after an answer that should have counted them",
    "tombstones": "Messages without a value, skipped",
    "steps": "Transactions committed",
}


class Monitor(Collector):
    def __init__(self, config: Config, intake: Intake, pacing: Pacing) -> None:
        self._config, self._intake, self._pacing = config, intake, pacing
        self._rejects: Counter[str] = Counter(orphan_label=0)
        self._fell_back: Counter[tuple[str, str]] = Counter()
        self._ready = False
        self._started = self._beat = self._summarised = time.monotonic()
        self._held: deque[tuple[float, int]] = deque()
        self._held_count = 0
        self._registry = CollectorRegistry(auto_describe=False)
        self._waits = Histogram(
            "stream_te_wait_seconds", "How long the longest-held application of a step had waited",
            buckets=_WAIT_BUCKETS, registry=self._registry,
        )  # fmt: skip

    @contextmanager
    def serving(self, reader: Reader, journal: Journal) -> Iterator[None]:
        self._reader, self._journal = reader, journal
        if not self._config.metrics.enabled:
            yield
            return
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        with self._server() as server:
            log.info(
                "metrics and health at http://%s:%d", self._config.metrics.host, server.server_port
            )
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()

    def beat(self) -> None:
        self._beat = time.monotonic()
        if self._ready and self._beat - self._summarised > _SUMMARY_SECONDS:
            self.log_summary("running")

    def become_ready(self, step: int) -> None:
        self._ready = True
        log.info(
            "ready after %.1f s, at step %d with %d applications in memory",
            time.monotonic() - self._started, step, self._intake.ledger.store.size,
        )  # fmt: skip

    def released(self, count: int) -> None:
        """Follow how long applications are held, taking them to leave in the order they came."""
        now, held = time.monotonic(), len(self._intake.ledger.held)
        if (arrived := held + count - self._held_count) > 0:
            self._held.append((now, arrived))
        self._held_count = held
        if count:
            self._waits.observe(now - self._held[0][0])
        while count > 0:
            since, size = self._held.popleft()
            if size > count:
                self._held.appendleft((since, size - count))
            count -= size

    def published(self, rendered: Rendered, rejects: Counter[str]) -> None:
        self._intake.counts.update(
            steps=1,
            answers=len(rendered.encodings.values),
            alerts=len(rendered.alerts.values),
            warnings=len(rendered.warnings.values),
        )
        self._fell_back.update(rendered.fell_back)
        for kind in rejects:
            if not self._rejects[kind]:
                log.warning(
                    "the first reject of the kind %s went to %s", kind, self._config.kafka.rejects
                )
        self._rejects.update(rejects)

    def log_summary(self, state: str) -> None:
        self._summarised = time.monotonic()
        counts = {name: self._intake.counts[name] for name in _COUNTERS}
        counts["waiting_labels"] = len(self._intake.ledger.waiting)
        counts |= {f"rejects ({kind})": count for kind, count in self._rejects.items()}
        parts = [
            f"{n:,} {name.replace('_', ' ')}"
            for name, n in counts.items()
            if n or name == "answers"
        ]
        log.info("%s: %s", state, ", ".join(parts))

    def collect(self) -> Iterator[Metric]:
        counts, ledger = self._intake.counts, self._intake.ledger
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"stream_te_{name}", meaning, counts[name])
        rejects = {(kind,): count for kind, count in dict(self._rejects).items()}
        yield _family(CounterMetricFamily, "rejects", "Rejected records", ["cause"], rejects)
        fell_back, by_window = dict(self._fell_back), ["feature", "window"]
        yield _family(
            CounterMetricFamily, "fallbacks", "Answers under min_samples", by_window, fell_back
        )
        shares = {key: count / max(counts["answers"], 1) for key, count in fell_back.items()}
        yield _family(
            GaugeMetricFamily, "fallback_share", "The same, of all answers", by_window, shares
        )
        positions, ends = dict(self._reader.positions), dict(self._reader.ends)
        oldest = next(iter(self._held.copy()), None)
        waited = time.monotonic() - oldest[0] if oldest else 0.0
        slowest, partitions = self._pacing.slowest(), self._pacing.partitions
        by_partition: list[tuple[str, str, Mapping[tuple[str, int], float]]] = [
            (
                "lag",
                "Messages not yet read",
                {k: max(ends.get(k, 0) - at, 0) for k, at in positions.items()},
            ),
            (
                "waiting_for_seconds",
                "How long applications have been held for this partition",
                {k: waited * (k == slowest) for k in partitions},
            ),
            (
                "stalled",
                "Whether answers go out without this partition",
                {k: p.stalled for k, p in partitions.items()},
            ),
        ]
        for name, meaning, values in by_partition:
            yield _family(GaugeMetricFamily, name, meaning, ["topic", "partition"], values)
        gauges: list[tuple[str, str, float]] = [
            ("held_applications", "Applications waiting for their turn", len(ledger.held)),
            ("orphan_labels", "Labels waiting for their applications", len(ledger.waiting)),
            ("state_applications", "Applications in memory", ledger.store.size),
            ("state_bytes", "The size of the journal on disk", self._journal.size()),
        ]
        if deleted := self._journal.manifest.deleted:
            start = deleted.reproducible_from / 1e6
            gauges.append(
                ("reproducible_from_seconds", "The earliest time that can be reproduced", start)
            )
        for name, meaning, value in gauges:
            yield GaugeMetricFamily(f"stream_te_{name}", meaning, value)

    def page(self, path: str) -> tuple[HTTPStatus, bytes]:
        now = time.monotonic()
        problem = "stuck" if now - self._beat > _STUCK_SECONDS else ""
        if path == "/metrics":
            return HTTPStatus.OK, generate_latest(self._registry)
        if path in ("/readyz", "/ready") and not problem:
            unheard = (
                "the broker does not answer" if now - self._reader.heard > _UNHEARD_SECONDS else ""
            )
            problem = unheard if self._ready else "recovering"
        elif path not in ("/healthz", "/health", "/readyz", "/ready"):
            return HTTPStatus.NOT_FOUND, b"try /metrics, /healthz or /readyz\n"
        return (
            HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK,
            f"{problem or 'ok'}\n".encode(),
        )

    def _server(self) -> ThreadingHTTPServer:
        page, settings = self.page, self._config.metrics

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                status, body = page(self.path.partition("?")[0])
                self.send_response(status)
                self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: object) -> None:
                pass

        try:
            return ThreadingHTTPServer(
                (settings.host, DEFAULT_PORT if settings.port is None else settings.port), Handler
            )
        except OSError as error:
            if settings.port is None and error.errno == errno.EADDRINUSE:
                return ThreadingHTTPServer(
                    (settings.host, 0), Handler
                )  # a second job on the machine
            raise ConfigError(
                f"cannot serve metrics on {settings.host}:{settings.port}: {error.strerror}"
            ) from None


def _family(
    kind: type[CounterMetricFamily] | type[GaugeMetricFamily],
    name: str,
    meaning: str,
    labels: list[str],
    values: Mapping[Any, float],
) -> Metric:
    family = kind(f"stream_te_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(list(map(str, key)), value)
    return family
