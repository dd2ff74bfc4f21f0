"""`stream-te init`."""

import sys
from argparse import Namespace

from stream_te.batch.profile import profile_columns
from stream_te.batch.proposal import propose
from stream_te.formats.readers import open_source


def main(options: Namespace) -> None:
    paths = filter(None, (options.applications, options.labels))
    applications, *labels = (
        profile_columns(open_source(path, "", (), options.encoding)) for path in paths
    )
    text = propose(applications, *labels)
    print(text, flush=True)
    try:
        with options.config.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        print(f"{options.config} exists already, and was left as it is.", file=sys.stderr)
    else:
        labels_option = f" --labels {options.labels}" if options.labels else ""
        print(f"Saved as {options.config}. Check it, then try:", file=sys.stderr)
        print(
            f"  stream-te backfill {options.applications}{labels_option}",
            f"--config {options.config} --out encoded.csv",
            file=sys.stderr,
        )
