"""`stream-te backup`."""

from argparse import Namespace
from pathlib import Path

from stream_te.config import Config
from stream_te.journal.snapshot import Snapshot


def main(options: Namespace) -> None:
    snapshot = Snapshot(Path(Config.load(options.config).state.dir))
    snapshot.back_up(options.destination)
    print(f"Copied the state, as of step {snapshot.last.step:,}, to {options.destination}.")
