"""What the commands that write files share."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from stream_te.cli import printable
from stream_te.errors import BadRecordError, InputError, Reject

_REJECT_COLUMNS = dict.fromkeys(Reject._fields, pl.String) | {"row": pl.Int64}


def check_paths(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, what could not be written or must not be."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"cannot write {path}: it is a folder, or its folder does not exist")
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice, so writing it would destroy data")
        taken.add(path.resolve())


@contextmanager
def stopping_at_bad_records() -> Iterator[None]:
    try:
        yield
    except BadRecordError as error:
        hint = " To set bad records aside and go on, add --rejects FILE"
        if error.rejects[0].kind == "ambiguous_time" and "time_format" in error.rejects[0].cause:
            hint = ""  # a setting mends that, and the other rows need it too
        raise InputError(f"{error}\nNothing was written.{hint}") from None


def print_set_aside(rejects: list[Reject], count: int, path: Path) -> None:
    print(f"{count:,} bad records were set aside in {path}.")
    if count:
        kind, times = Counter(reject.kind for reject in rejects).most_common(1)[0]
        example = next(reject for reject in rejects if reject.kind == kind)
        print(printable(f"{times:,} of its rows are of the kind {kind}, such as {example}"))


def reject_frame(rejects: list[Reject]) -> pl.DataFrame:
    rows = [(*r[:-1], json.dumps(r.record, ensure_ascii=False, default=str)) for r in rejects]
    return pl.DataFrame(rows, _REJECT_COLUMNS, orient="row")
