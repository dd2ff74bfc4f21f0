"""Run the dataflow in this process, and in more on this machine if asked."""

import logging
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from bytewax.run import cli_main

from stream_te.config import Config
from stream_te.errors import StreamTEError
from stream_te.live.flow import build
from stream_te.live.job import Options
from stream_te.live.stages import Stages

log = logging.getLogger("stream_te")

_CHILD = "STREAM_TE_ENDS_WITH_PARENT"


def run(
    config: Config,
    options: Options,
    addresses: Sequence[str] = (),
    process: int = 0,
    config_file: Path | None = None,
) -> None:
    """Be process number `process` of those at `addresses`.

    With `config_file`, start the others too.
    """
    stages = Stages(config, options, quiet=True)
    stages.take_over_process()
    if _CHILD in os.environ:
        threading.Thread(target=_end_with_parent, daemon=True).start()
    with ExitStack() as stack:
        stack.callback(stages.close)
        if process == 0:
            stages.coordinate()
        for other in range(1, len(addresses)):
            place = ["--addresses", ";".join(addresses), "--process-id", str(other)]
            if config_file:
                stack.enter_context(_watched(start_job(config_file, *place)))
        cluster = (
            {"addresses": list(addresses), "process_id": process} if len(addresses) > 1 else {}
        )
        try:
            cli_main(build(stages).flow, **cluster)  # type: ignore[no-untyped-call]
        except BaseException as error:
            # Bytewax's panics have no class to import, and are no `Exception`.
            if not (cluster and "thread panic" in str(error)):
                raise
            raise stages.failure or StreamTEError(
                "another process of the cluster has gone; nothing is lost, start them all again"
            ) from None
    if stages.failure:
        raise stages.failure


def loopback_addresses(count: int) -> list[str]:
    """Workers exchange unauthenticated pickles, so by default nothing else can reach them."""
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{own.getsockname()[1]}" for own in sockets]


def start_job(
    config: Path, *arguments: str, output: IO[bytes] | None = None
) -> subprocess.Popen[bytes]:
    """`stream-te run` in a process that ends when this one does, however it ends."""
    command = [sys.executable, "-P", "-m", "stream_te", "run", "--config", str(config), *arguments]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=os.environ | {_CHILD: "1"}
    )


@contextmanager
def _watched(child: subprocess.Popen[bytes]) -> Iterator[None]:
    """Bytewax waits for ever for a process that dies before it has connected, so watch it."""
    ending = threading.Event()

    def watch() -> None:
        if child.wait() and not ending.is_set():
            log.error("the worker process %d died; nothing is lost, start again", child.pid)
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    with child:
        try:
            yield
        finally:
            ending.set()


def _end_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(0)
