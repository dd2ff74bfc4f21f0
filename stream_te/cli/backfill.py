"""`stream-te backfill`."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import polars as pl
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from stream_te.batch.backfill import Backfill
from stream_te.batch.inputs import Inputs
from stream_te.batch.summary import Summary
from stream_te.cli.outputs import (
    check_paths,
    print_set_aside,
    reject_frame,
    stopping_at_bad_records,
)
from stream_te.config import Config
from stream_te.engine.threads import in_background
from stream_te.errors import InputError, Reject
from stream_te.formats.readers import file_format
from stream_te.formats.writers import check_output, write_frames

_MOSTLY = 0.75


def main(options: Namespace) -> None:
    outputs = [path for path in (options.out, options.rejects, options.alerts) if path]
    check_paths(outputs, [options.applications, options.labels])
    for path in outputs:
        check_output(path)
    if options.applications.is_dir():
        _from_state(options)
        return
    config, rejects = Config.load(options.config), list[Reject]()
    if options.alerts:
        config = config.reporting_alerts()
    inputs = Inputs(
        config, options.applications, options.labels, keep=options.keep, encoding=options.encoding
    )
    check_output(options.out, inputs.applications.height)
    # From text to text, kept columns stay as they were spelled.
    inputs.applications.typed |= file_format(options.out)[0] == "csv"
    with _progress_bar(inputs.rows + inputs.applications.height) as advance, ExitStack() as files:
        on_reject = rejects.append if options.rejects else None
        job = Backfill(
            config, inputs, keep=options.keep,
            on_reject=on_reject, on_progress=advance, counts_spellings=True,
        )  # fmt: skip
        with stopping_at_bad_records():
            write_frames(options.out, in_background(job.frames()), files)
        if options.rejects:
            write_frames(options.rejects, [reject_frame(rejects)], files)
        if options.alerts:
            write_frames(options.alerts, [episodes := job.episodes()], files)
    _print_counts(job.summary, options.out)
    if options.rejects:
        print_set_aside(rejects, job.summary.rejected, options.rejects)
    _print_features(config, job.summary)
    if options.alerts:
        _print_alerts(episodes, options.alerts)


def _from_state(options: Namespace) -> None:
    from stream_te.journal.reproduce import Reproduction

    if options.labels or options.rejects:
        raise InputError(
            "a state folder has its own labels and no bad records; drop --labels and --rejects"
        )
    if options.alerts:
        raise InputError("a live job's alerts are on its alerts topic; --alerts is for files")
    config = Config.load(options.config) if options.recompute else None
    served = Reproduction(options.applications, config, options.keep)
    with ExitStack() as files:
        check_output(options.out, served.answers)
        with _progress_bar(served.answers) as advance:
            write_frames(options.out, in_background(_counted(served.frames(), advance)), files)
    print(f"Wrote {served.written:,} rows to {options.out}.", *served.notes, sep="\n")


def _counted(
    frames: Iterable[pl.DataFrame], advance: Callable[[int], None]
) -> Iterator[pl.DataFrame]:
    for frame in frames:
        advance(frame.height)
        yield frame


@contextmanager
def _progress_bar(total: int) -> Iterator[Callable[[int], None]]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Encoding", total=total)
        yield lambda rows: progress.advance(task, rows)


def _print_alerts(episodes: pl.DataFrame, path: Path) -> None:
    kinds = episodes["kind"].value_counts().sort("kind").iter_rows()
    counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds)
    print(f"Wrote {episodes.height:,} alerts to {path}" + (f": {counts}." if counts else "."))


def _print_counts(summary: Summary, out: Path) -> None:
    print(f"Wrote {summary.rows:,} rows to {out}.")
    print(
        f"{summary.applications:,} applications, {summary.labels:,} labels used, "
        f"{summary.pending:,} pending (no label)."
    )
    if summary.orphan_labels:
        print(f"{summary.orphan_labels:,} labels have no application, and were left out.")


def _print_features(config: Config, summary: Summary) -> None:
    shares = defaultdict[str, list[float]](list)
    table = Table("feature", "window", "fell back", "spellings merged", box=None, pad_edge=False)
    for feature in config.features:
        merged = sum(summary.merged_spellings.get(name, 0) for name in feature.fields)
        for window in feature.windows:
            share = summary.fell_back[feature.name, window.name] / max(summary.applications, 1)
            shares[window.name].append(share)
            table.add_row(feature.name, window.name, f"{share:.1%}", f"{merged:,}")
    Console(markup=False, emoji=False, highlight=False).print(table)
    for name, own in shares.items():
        if median(own) > _MOSTLY:
            minutes = " (m is for minutes)" * name.endswith("m")
            print(
                f"The window {name}{minutes} holds too few labels for most categories. A longer "
                "one, merged categories or a lower min_samples would give more their own value."
            )
