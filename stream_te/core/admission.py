"""The ledger's verdict on each application and label."""

import numpy as np

from stream_te.columns.batches import ABSENT, NEVER, NO_TIME, VOID
from stream_te.columns.compiled import Array, inlined, kernel, prefetch
from stream_te.config import Config
from stream_te.core.store import (
    ASKED,
    ASKED_AGAIN,
    DONE,
    HISTORY,
    PASSED,
    link_id,
    set_label,
)

ACCEPTED = 0
LATE = 1
"""Accepted, though an answer that should have counted it has been given."""
REPEAT = 2
CONFLICT = 3
TOO_OLD = 4
"""An application that becomes evidence but gets no answer."""
FORGOTTEN = 5
RECALLED = 6
"""An application from history that now came on the topic."""
RECALLED_TOO_OLD = 7
NO_APPLICATION = 8
BEFORE_APPLICATION = 9
OVERFLOW = 10
VERDICTS = 11

FOREVER = 2**61

# A label on its way to a row. `known` is as stated and `effective` as derived. It is late if
# that is before `bar`. While it waits for its application, `since` starts its patience.
LABEL = np.dtype(
    [
        *((name, "i8") for name in ("ticket", "known", "effective", "value", "bar", "since")),
        ("id", "i4"),
        ("row", "i4"),
        ("verdict", "i8"),
    ],
    align=True,
)


def label_spans(config: Config) -> tuple[int, int]:
    """`maturity` and `forget_after`, as the kernels take them."""
    forget_after = config.events.forget_after
    return int(config.labels.maturity or 0), FOREVER if forget_after is None else int(forget_after)


@inlined
def known_at(time: int, known: int, value: int, maturity: int) -> int:
    if known != NO_TIME:
        return known
    return time if value == VOID else time + maturity


@inlined
def timing_verdict(time: int, known: int, forget_after: int) -> int:
    if known < time:
        return BEFORE_APPLICATION
    return FORGOTTEN if known > time + forget_after else ACCEPTED


@kernel
def judge_timing(
    times: Array, known: Array, values: Array, maturity: int, forget_after: int, verdicts: Array
) -> None:
    """For labels that lie beside their applications, before either is admitted."""
    for index in range(len(times)):
        effective = known_at(times[index], known[index], values[index], maturity)
        verdicts[index] = timing_verdict(times[index], effective, forget_after)


@kernel
def admit_applications(
    codes: Array, positions: Array, times: Array, digests: Array, status: int,
    forget_after: int, forgotten_before: int, too_old_before: int, late_before: int,
    records: Array, details: Array, marks: Array, newest: Array, size: int,
    verdicts: Array, rows: Array, fresh: Array, counts: Array,
) -> int:  # fmt: skip
    """Add the new ones as rows, and list their positions in `fresh`. Returns how many."""
    first = size
    for index in range(len(positions)):
        time, digest = times[positions[index]], digests[positions[index]]
        row = newest[codes[index]] - 1
        while row >= 0 and (
            abs(time - records[row].time) > forget_after or records[row].time < forgotten_before
        ):
            row = marks[row].earlier
        too_old = time < too_old_before
        if time < forgotten_before:
            verdict = FORGOTTEN
        elif row < 0:
            row, fresh[size - first] = size, positions[index]
            size += 1
            record, detail = records[row], details[row]
            record.time, record.known, record.value = time, NEVER, ABSENT
            record.more, record.hidden = -1, 0
            marks[row].digest, detail.id, detail.status = digest, codes[index], status
            link_id(details, marks, newest, row)
            verdict = LATE if time < late_before else ACCEPTED
            if too_old:
                detail.status = DONE if status == ASKED else PASSED
                verdict = TOO_OLD if status == ASKED else LATE
        elif time != records[row].time or digest != marks[row].digest:
            verdict = CONFLICT
        elif status == ASKED and details[row].status == HISTORY:
            verdict, details[row].status = RECALLED, ASKED
        elif status == ASKED and details[row].status == PASSED:
            verdict = RECALLED_TOO_OLD if too_old else RECALLED
            details[row].status = DONE if too_old else ASKED_AGAIN
        else:
            verdict = REPEAT
        verdicts[index], rows[index] = verdict, row
        counts[verdict] += 1
    return size - first


@inlined
def _application_of(known: int, row: int, records: Array, marks: Array) -> int:
    """Of the rows with one id, the newest at or before `known`; failing that, any."""
    best = row
    while row >= 0:
        time, best_time = records[row].time, records[best].time
        if (time <= known or known == NO_TIME) and (
            time > best_time or best_time > known > NO_TIME
        ):
            best = row
        row = marks[row].earlier
    return best


@kernel
def admit_labels(
    labels: Array, maturity: int, forget_after: int, forgotten_before: int,
    records: Array, marks: Array, newest: Array, links: Array, spare: int,
    times: Array, rows: Array, end: int, counts: Array,
) -> tuple[int, int]:  # fmt: skip
    """Join labels that have no row yet, store them, and list their instants in `times`, `rows`.

    A late label only gets its instant; the sweep reveals its value. Returns `spare` and `end`.
    """
    for index in range(len(labels)):
        if index + 24 < len(labels) and labels[index].row < 0:
            prefetch(newest, labels[index + 24].id)
            prefetch(records, newest[labels[index + 12].id] - 1)
        label = labels[index]
        row = label.row
        if row < 0:
            row = newest[label.id] - 1
            if row >= 0 and forget_after != FOREVER:
                row = _application_of(label.known, row, records, marks)
        verdict = NO_APPLICATION
        if row >= 0:
            time = records[row].time
            known = label.effective = known_at(time, label.known, label.value, maturity)
            verdict = timing_verdict(time, known, forget_after)
            if verdict == ACCEPTED and time < forgotten_before:
                verdict = FORGOTTEN
            if verdict == ACCEPTED:
                late = known < label.bar
                value = ABSENT if late else label.value
                previous, new, spare = set_label(records, links, spare, row, known, value)
                if new:
                    times[end], rows[end] = known, row
                    end += 1
                label.row = row
                verdict = REPEAT if previous >= label.value else LATE if late else ACCEPTED
        label.verdict = verdict
        counts[verdict] += 1
    return spare, end
