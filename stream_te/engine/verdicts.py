"""The ledger's verdicts in words."""

from typing import Any

import numpy as np

from stream_te.columns.batches import NO_TIME, VOID, Applications
from stream_te.config import Config
from stream_te.core import admission as verdict
from stream_te.core.ledger import Admitted
from stream_te.formats.faults import Fault, Faults, quote
from stream_te.formats.times import iso

_TOO_OLD = "is more than events.max_lateness behind the newest one answered, so it gets no answer"
_APPLICATION_FAULTS = {
    verdict.CONFLICT: ("conflict", "came before with another time or other values"),
    verdict.TOO_OLD: ("too_old", _TOO_OLD + "; it still counts as evidence"),
    verdict.RECALLED_TOO_OLD: ("too_old", _TOO_OLD + "; the history already holds it"),
    verdict.FORGOTTEN: ("forgotten", "is older than events.forget_after and max_lateness together"),
}


def blame_applications(
    config: Config, batch: Applications, admitted: Admitted, faults: Faults
) -> None:
    for code, (kind, words) in _APPLICATION_FAULTS.items():
        if admitted.counts[code]:
            column = config.events.id_field if code == verdict.CONFLICT else config.events.time
            for position in batch.usable[admitted.verdicts == code].tolist():
                cause = f"the application {quote(batch.ids[position])} {words}"
                faults[position] = Fault(column, kind, cause)


def label_fault(config: Config, code: int | np.integer, label_id: str, known: int) -> Fault:
    events = config.events
    label = f"the label of {quote(label_id)}" + (
        "" if known == NO_TIME else f", known {iso(known)},"
    )
    if code == verdict.NO_APPLICATION:
        return Fault(events.label_id_field, "orphan_label", f"{label} has no application")
    if code == verdict.BEFORE_APPLICATION:
        return Fault(events.label_time_field, "early_label", f"{label} is before its application")
    if code == verdict.FORGOTTEN:
        cause = f"{label} comes after events.forget_after has ended its application"
        return Fault(events.label_time_field, "forgotten", cause)
    cause = f"{label} would overflow the fixed-point sums; lower labels.decimals"
    return Fault(events.label, "overflow", cause)


def label_record(config: Config, label: np.void, label_id: str) -> dict[str, Any]:
    """A waiting label, spelled so that it can be sent again."""
    labels, events, value = config.labels, config.events, int(label["value"])
    spelled: Any = value / labels.scale if labels.numeric else value
    if value == VOID:
        spelled = labels.void[0] if labels.void else None
    elif not labels.numeric:
        spelled = ((labels.bad if value else labels.good) or (value,))[0]
    known = None if label["known"] == NO_TIME else iso(label["known"])
    return {events.label_id_field: label_id, events.label: spelled, events.label_time_field: known}
