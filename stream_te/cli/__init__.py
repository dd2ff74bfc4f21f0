"""The `stream-te` command. Each subcommand's module is imported only when it runs."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from stream_te.cli.arguments import build_parser
from stream_te.errors import StreamTEError
from stream_te.memory import collect_seldom

_INTERRUPTED = 130


def run_command(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    options = build_parser().parse_args(arguments)
    try:
        return int(import_module(f"stream_te.cli.{options.command}").main(options) or 0)
    except (StreamTEError, OSError) as error:
        print(f"stream-te: error: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED


def main() -> None:
    # No command does linear algebra, and the library's idle threads would spin on every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    collect_seldom()
    status = run_command()
    gc.freeze()  # spares the exit a walk over every object
    sys.exit(status)


def printable(text: str) -> str:
    """Users' text, made unable to steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
