"""A commented `te.toml`, guessed from a file's columns."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from stream_te.batch.profile import Profile
from stream_te.columns.batches import NO_TIME
from stream_te.config.spans import DAY
from stream_te.errors import InputError
from stream_te.formats.label_values import DEFAULT_WORDS

_LABEL_NAMES = r"bad|default\w*|label|target|fraud\w*|cancel\w*|outcome|status|y"
_BAD_WORDS = r"^(bad|default|fraud|charge|chg|cancel|fail|writ)"
_GOOD_WORDS = r"^(good|pif|paid|fully|repaid|legit|success|check)"
_ENTITY_NAMES = "phone|mobile|device|email"
_MOST_LABEL_VALUES = 8


def propose(columns: list[Profile], label_columns: list[Profile] | None = None) -> str:
    """`label_columns` are those of a second file, if the labels have their own."""
    others = columns if label_columns is None else label_columns
    time = _application_time(columns)
    label = _label(others)
    known = _label_time(others, None if label_columns else time)
    key = _id(columns, label_columns)
    taken = [time, label, known, key]
    rest = [
        c for c in columns if c.times is None and c.distinct > 1 and not any(c is t for t in taken)
    ]
    lines = [
        "# Proposed from the file's columns. These are guesses: check each one.",
        *_events(key, time, label, known, rest),
        *_labels(label, known, None if label_columns else time),
        *_encoding(rest, None if label_columns else label),
    ]
    return "\n".join(lines) + "\n"


def _toml(value: object) -> str:
    """Whatever a terminal could take for a command is escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)


def _application_time(columns: list[Profile]) -> Profile:
    def rank(column: Profile) -> tuple[int, float]:
        times = column.times[column.times != NO_TIME] if column.times is not None else np.zeros(0)
        return column.values.null_count(), float(np.median(times)) if len(times) else np.inf

    timed = [c for c in columns if c.times is not None and not c.named("birth|born|dob")]
    if not timed:
        raise InputError("no column holds times, and without them nothing can be past-only")
    return min(timed, key=rank)


def _label(columns: list[Profile]) -> Profile:
    def rank(column: Profile) -> tuple[bool, bool]:
        usual = set(column.values.drop_nulls().unique()) <= {
            w for words in DEFAULT_WORDS.values() for w in words
        }
        return column.named(_LABEL_NAMES), usual

    few = [
        c
        for c in columns
        if c.times is None and 1 <= c.distinct <= _MOST_LABEL_VALUES and any(rank(c))
    ]
    if not few:
        raise InputError(
            "no column looks like a label; if the labels have their own file, add --labels"
        )
    return max(few, key=rank)


def _label_time(columns: list[Profile], time: Profile | None) -> Profile | None:
    def follows(column: Profile) -> bool:
        if time is None or time.times is None or column.times is None or column.ambiguous:
            return True
        return bool((column.times + DAY > time.times)[column.times != NO_TIME].mean() > 0.95)

    later = [c for c in columns if c.times is not None and c is not time and follows(c)]
    return max(later, key=lambda c: c.named(rf"{_LABEL_NAMES}|matur\w*|known|charge"), default=None)


def _id(columns: list[Profile], label_columns: list[Profile] | None) -> Profile | None:
    shared = None if label_columns is None else {column.name.casefold() for column in label_columns}
    unique = [
        column
        for column in columns
        if column.times is None
        and column.distinct > 0.98 * len(column.values)
        and (column.name.casefold() in shared if shared else column.named("id|no|number|key|uuid"))
    ]
    if shared and not unique:
        raise InputError("the two files share no column of ids")
    return next(iter(unique), None)


def _events(
    key: Profile | None, time: Profile, label: Profile, known: Profile | None, rest: list[Profile]
) -> Iterator[str]:
    yield "\n[events]"
    yield (
        f"id = {_toml(key.name)}"
        if key
        else '# id = "..."  # none found: rows are numbered. A live job needs one'
    )
    yield f"time = {_toml(time.name)}  # when the application was made"
    yield f"label = {_toml(label.name)}"
    if known:
        yield f"label_time = {_toml(known.name)}  # when the outcome became known"
    for setting, column in (("time_format", time), ("label_time_format", known)):
        if column and column.time_format:
            yield f"{setting} = {_toml(column.time_format)}"
        elif column and column.ambiguous:
            yield f'# {setting} = "%d/%m/%Y"  # needed: the file does not show if day or month is first'
    yield 'timezone = "UTC"  # of times that name no zone'
    entities = [column.name for column in rest if column.named(_ENTITY_NAMES)]
    yield f"# entity = {_toml(entities or 'phone')}  # who is applying, for alerts on probing"


def _labels(label: Profile, known: Profile | None, time: Profile | None) -> Iterator[str]:
    yield "\n[labels]"
    values = label.values.drop_nulls().value_counts(sort=True).to_series()
    bad, good = (values.filter(values.is_in(DEFAULT_WORDS[name])) for name in ("bad", "good"))
    pending: list[str] = []
    if len(bad) + len(good) < len(values):
        bad = bad.append(values.filter(values.str.contains(_BAD_WORDS)))
        good = good.append(values.filter(values.str.contains(_GOOD_WORDS)))
        unplaced = [value for value in values if value not in bad and value not in good]
        lists = {"good": good.to_list() or unplaced[:1], "bad": bad.to_list() or unplaced[-1:]}
        lists["bad"] = [value for value in lists["bad"] if value not in lists["good"]]
        lists["pending"] = pending = [v for v in unplaced if v not in lists["good"] + lists["bad"]]
        yield from (f"{name} = {_toml(words)}" for name, words in lists.items())
    untimed = ~label.values.is_in(pending).fill_null(value=True) & (
        known.values.is_null() if known else True
    )
    if not untimed.any():
        yield "# Every label has its time, so nothing more is needed here."
    elif (
        known
        and time
        and known.times is not None
        and time.times is not None
        and not (known.ambiguous or time.ambiguous)
    ):
        days = max(
            1, round(float(np.median((known.times - time.times)[known.times != NO_TIME])) / DAY)
        )
        yield f'maturity = "{days}d"  # some labels have no time; half of the others came by this age'
        yield 'unlabelled = "good"  # from then on a loan is good, until a label says otherwise'
    else:
        yield '# maturity = "90d"  # needed: labels lack times, so say how long an outcome takes'


def _encoding(columns: Sequence[Profile], label: Profile | None) -> Iterator[str]:
    features, notes, tables = [], [], []
    for column in columns:
        name = _toml(column.name)
        amounts = None if column.named(_ENTITY_NAMES) else column.numbers
        if column.distinct > 0.5 * len(column.values) > 25 and amounts is None:
            notes.append(f"# {name} is left out: its values hardly ever come again")
        elif label and _gives_away(column, label):
            notes.append(
                f"# {name} is left out: it gives the label away, so it is probably set later"
            )
        elif (
            amounts is not None
            and column.distinct > 30
            and not column.named("id|code|agent|company|zip")
        ):
            edges = np.unique(
                np.nanquantile(amounts.to_numpy(), [0.2, 0.4, 0.6, 0.8], method="nearest")
            )
            tables += [
                f"\n# To use {name}, add it to the features, with bins:",
                f"# [feature.{name}]",
                f"# bins = {edges.tolist()}",
            ]
        else:
            features.append(f"    {name},  # {column.distinct:,} values")
    if not features:
        raise InputError("no column looks like a category")
    yield from (
        "\n[encoding]",
        "# Keep only what is known when the application is made.",
        "features = [",
        *features,
        "]",
        *notes,
    )
    yield 'windows = ["180d"]  # or "last50000", "last500each", "all"; several at once'
    yield from (
        "smoothing = 10",
        "min_samples = 50  # under this, a category gets the global mean",
        *tables,
    )


def _gives_away(column: Profile, label: Profile) -> bool:
    pairs = pl.DataFrame({"value": column.values, "label": label.values}).drop_nulls("label")
    return bool(
        pairs.height > 50 * column.distinct
        and pairs.n_unique() == pairs["value"].n_unique()
        and label.distinct > 1
    )
