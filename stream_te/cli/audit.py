"""`stream-te audit`."""

from argparse import Namespace
from contextlib import ExitStack

from stream_te.cli import printable
from stream_te.cli.outputs import (
    check_paths,
    print_set_aside,
    reject_frame,
    stopping_at_bad_records,
)
from stream_te.errors import InputError, Reject
from stream_te.formats.writers import check_output, whole_file, write_frames
from stream_te.modelling import run_audit


def main(options: Namespace) -> int:
    page, data = options.out, options.json or options.out.with_suffix(".json")
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page}: the report is a web page, so its name must end in .html")
    check_paths(
        [page, data, options.rejects], [options.applications, options.labels, options.config]
    )
    if options.rejects:
        check_output(options.rejects)
    rejects = list[Reject]()
    with stopping_at_bad_records():
        audit = run_audit(
            options.applications,
            options.labels,
            options.config,
            on_reject=rejects.append if options.rejects else None,
            encoding=options.encoding,
        )
    with ExitStack() as files:
        files.enter_context(whole_file(page)).write(audit.to_html().encode())
        files.enter_context(whole_file(data)).write(audit.to_json().encode())
        if options.rejects:
            write_frames(options.rejects, [reject_frame(rejects)], files)
    for own in audit.findings["verdicts"]:
        if own["status"] in ("fail", "warn"):
            subject = own["check"] + (f" of {own['encoding']}" if own["encoding"] else "")
            print(printable(f"{own['status'].upper()} {subject}: {own['summary']}"))
    counts = ", ".join(f"{count} {status}" for status, count in audit.findings["counts"].items())
    print(f"Checks: {counts}. Wrote {page} and {data}.")
    if options.rejects:
        print_set_aside(rejects, audit.findings["data"]["rejected"], options.rejects)
    return int(options.strict and audit.failed)
