"""Every subcommand's arguments."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from stream_te import __version__


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="stream-te",
        description="Past-only target encodings, the same live and from files.",
    )
    parser.add_argument("--version", action="version", version=f"stream-te {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *, config: bool = True) -> ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        if config:
            sub.add_argument("--config", type=Path, default="te.toml", help="default: te.toml")
        return sub

    def encoding(sub: ArgumentParser) -> None:
        sub.add_argument("--encoding", help="of text files that are not Unicode, such as gb18030")

    def files(sub: ArgumentParser, what: str = "CSV, Parquet, JSON Lines or Excel") -> None:
        sub.add_argument("applications", type=Path, metavar="APPLICATIONS", help=what)
        sub.add_argument("--labels", type=Path, metavar="FILE", help="if not beside applications")
        encoding(sub)

    demo = command("demo", "Run the live job on simulated loans.", config=False)
    demo.add_argument("--brokers", help="a real cluster, in place of the embedded broker")

    files(command("init", "Propose a config from a file's columns."))

    backfill = command("backfill", "Encode files, or reproduce what a live job served.")
    files(backfill, "CSV, Parquet, JSON Lines or Excel; or a live job's state folder")
    backfill.add_argument("--out", type=Path, required=True, metavar="FILE")
    backfill.add_argument("--keep", type=_names, default=[], metavar="A,B", help="columns to copy")
    backfill.add_argument("--rejects", type=Path, metavar="FILE", help="set bad records aside here")
    backfill.add_argument("--alerts", type=Path, metavar="FILE", help="write one row per episode")
    backfill.add_argument(
        "--recompute",
        action="store_true",
        help="for a state folder: use this config's settings, not those in force at the time",
    )

    run = command("run", "Encode live, from Kafka to Kafka.")
    run.add_argument("--until-end", action="store_true", help="exit once the topics are read")
    run.add_argument("--history", type=Path, metavar="APPLICATIONS", help="start with these")
    run.add_argument("--history-labels", type=Path, metavar="FILE")
    encoding(run)
    run.add_argument(
        "--accept-loss",
        action="store_true",
        help="go on after expired offsets or a recreated topic",
    )
    run.add_argument("--processes", type=_positive, default=1, metavar="N", help="on this machine")
    run.add_argument("--addresses", metavar="HOST:PORT;...", help="all processes of a cluster")
    run.add_argument("--process-id", type=int, metavar="I", help="this one's place among them")

    explain = command("explain", "Show where an application's values came from.")
    explain.add_argument("id", metavar="ID")
    explain.add_argument("--json", action="store_true", help="as JSON, with every label")

    audit = command("audit", "Check features and their encodings, for a model review.")
    files(audit)
    audit.add_argument("--out", type=Path, required=True, metavar="REPORT.html")
    audit.add_argument("--json", type=Path, metavar="FILE", help="default: beside the report")
    audit.add_argument("--rejects", type=Path, metavar="FILE", help="set bad records aside here")
    audit.add_argument("--strict", action="store_true", help="exit with 1 if a check fails")

    backup = command("backup", "Copy a live job's state, while it runs or not.")
    backup.add_argument("destination", type=Path, metavar="FOLDER", help="a new folder")

    simulate = command("simulate", "Send simulated loans and labels to the config's topics.")
    simulate.add_argument("--days", type=_positive, default=360, help="of history, up to now")
    simulate.add_argument("--per-day", type=_positive, default=200, metavar="N")
    simulate.add_argument(
        "--seconds", type=_positive, default=60, help="to spread the sending over"
    )
    return parser
