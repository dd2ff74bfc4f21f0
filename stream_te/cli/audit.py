"""`stream-te audit`."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from stream_te.cli import printable
from stream_te.cli.backfill import _reject_frame
from stream_te.errors import BadRecordError, InputError, Reject
from stream_te.formats.writers import check_output, whole_file, write_frames
from stream_te.modelling import run_audit


def main(options: Namespace) -> int:
    page, data = options.out, options.json or options.out.with_suffix(".json")
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page}: the report is a web page, so its name must end in .html")
    _check_paths(
        [page, data, options.rejects], [options.applications, options.labels, options.config]
    )
    if options.rejects:
        check_output(options.rejects)
    rejects = list[Reject]()
    try:
        audit = run_audit(
            options.applications,
            options.labels,
            options.config,
            on_reject=rejects.append if options.rejects else None,
            encoding=options.encoding,
        )
    except BadRecordError as error:
        hint = "Nothing was written. To set bad records aside and go on, add --rejects FILE"
        raise InputError(f"{error}\n{hint}") from None
    with ExitStack() as files:
        files.enter_context(whole_file(page)).write(audit.to_html().encode())
        files.enter_context(whole_file(data)).write(audit.to_json().encode())
        if options.rejects:
            write_frames(options.rejects, [_reject_frame(rejects)], files)
    for own in audit.findings["verdicts"]:
        if own["status"] in ("fail", "warn"):
            subject = own["check"] + (f" of {own['encoding']}" if own["encoding"] else "")
            print(printable(f"{own['status'].upper()} {subject}: {own['summary']}"))
    counts = ", ".join(f"{count} {status}" for status, count in audit.findings["counts"].items())
    print(f"Checks: {counts}. Wrote {page} and {data}.")
    if options.rejects:
        print(
            f"{audit.findings['data']['rejected']:,} bad records were set aside in {options.rejects}."
        )
    return int(options.strict and audit.failed)


def _check_paths(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"cannot write {path}: it is a folder, or its folder does not exist")
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice, so writing it would destroy data")
        taken.add(path.resolve())
