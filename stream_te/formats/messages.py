"""JSON messages to a table. One bad message costs only itself."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import compress, repeat
from operator import attrgetter, is_
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from stream_te.columns.compiled import Array
from stream_te.formats.faults import Fault, Faults
from stream_te.formats.tables import Table, TextTable, ValueTable, find, loosely
from stream_te.formats.transposing import transposed

LARGEST_MESSAGE = 1 << 20
DEEPEST_NESTING = 64

CustomDecoder = Callable[[bytes], Any]
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_EMPTY = b"{}"
_MESSAGES_AT_ONCE = 1_000
_JSON_ERRORS = (msgspec.MsgspecError, ValueError, RecursionError)


def _number(literal: str) -> str | float:
    """A number's own digits, which is what the same value in a CSV file has."""
    return float(literal) if "e" in literal or "E" in literal else literal


class MessageReader:
    """Picks the named fields out of messages. `custom` turns bytes into a mapping in JSON's place.

    An object or a list is a fault, except in the fields that are `carried`: there it stays JSON.
    """

    def __init__(
        self,
        names: Iterable[str],
        custom: CustomDecoder | None = None,
        carried: Collection[str] = (),
    ) -> None:
        self._names = list(dict.fromkeys(names))
        self._custom, self._carried = custom, [name for name in self._names if name in carried]
        self._paths = [name for name in self._names if "." in name]
        shape, self._routes = _shape(self._names)
        self._typed: msgspec.json.Decoder[Any] = msgspec.json.Decoder(shape, float_hook=_number)
        self._untyped = msgspec.json.Decoder(float_hook=_number)
        self._keys = msgspec.json.Decoder(dict[str, msgspec.Raw])
        self._known_keys = {*self._names, *(name.partition(".")[0] for name in self._names)}
        self._loose_keys = set(map(loosely, self._known_keys))

    def read(self, messages: list[bytes]) -> TextTable:
        # A few at a time: Python objects cost a third as much while they are in the cache.
        starts = range(0, max(len(messages), 1), _MESSAGES_AT_ONCE)
        pieces = (self._read(messages[start : start + _MESSAGES_AT_ONCE]) for start in starts)
        return TextTable.of(pieces, self._names)

    def _read(self, messages: list[bytes]) -> Table:
        faults = Faults()
        messages = _within_limits(messages, faults, check_nesting=self._custom is None)
        if self._custom:
            records = _decode_each(self._custom, messages, faults, (Exception,), {})
            return ValueTable.of_records(records, self._names, faults)
        structs = _decode_each(
            self._typed.decode, messages, faults, _JSON_ERRORS, self._typed.decode(_EMPTY)
        )
        if not self._paths and (plain := transposed(list(map(astuple, structs)), len(self._names))):
            texts, lacking = plain
            if not self._has_respelled_keys(messages, {*lacking.tolist()} - faults.keys(), {}):
                return TextTable(dict(zip(self._names, texts, strict=True)), len(messages), faults)
        columns = {name: _column(structs, routes) for name, routes in self._routes.items()}
        table = ValueTable(columns, len(messages), faults)
        if self._has_respelled_keys(messages, _rows_with_nulls(columns) - faults.keys(), columns):
            records = _decode_each(self._untyped.decode, messages, faults, _JSON_ERRORS, {})
            table = ValueTable.of_records(records, self._names, faults)
        whole = {name: list(map(_as_json, table.columns[name])) for name in self._carried}
        return ValueTable({**table.columns, **whole}, len(messages), faults)

    def _has_respelled_keys(
        self, messages: list[bytes], lacking: set[int], columns: dict[str, list[Any]]
    ) -> bool:
        """Whether a field that seems absent is there under a name in another case."""
        keys: set[str] = set()
        try:
            keys.update(*map(self._keys.decode, map(messages.__getitem__, lacking)))
            nested = any(
                columns[name][at] is None
                and find(self._untyped.decode(messages[at]), name) is not None
                for name in self._paths
                for at in lacking
            )
        except ValueError:
            return True
        return any(loosely(key) in self._loose_keys for key in keys - self._known_keys) or nested


def _rows_with_nulls(columns: dict[str, list[Any]]) -> set[int]:
    rows: set[int] = set()
    for column in columns.values():
        if not all(column):
            rows.update(compress(range(len(column)), map(is_, column, repeat(None))))
    return rows


def _as_json(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value


def array_items(text: bytes) -> list[bytes]:
    """The items of a text that is one JSON array; none if it is anything else."""
    try:
        return list(map(bytes, msgspec.json.decode(text, type=list[msgspec.Raw])))
    except _JSON_ERRORS:
        return []


def field_names(messages: list[bytes]) -> list[str]:
    """The fields at the top of these messages that hold single values."""
    records = _decode_each(msgspec.json.decode, messages, Faults(), _JSON_ERRORS, {})
    fields = (field for record in records if isinstance(record, dict) for field in record.items())
    return list({name: None for name, value in fields if not isinstance(value, dict | list)})


def _shape(names: Sequence[str]) -> tuple[type, dict[str, list[list[str]]]]:
    """A struct type with these fields, and the routes of attributes to each.

    A dotted name has two: a key with a dot in it, and a path.
    """
    keys = {name: f"f{index}" for index, name in enumerate(names)}
    fields: list[tuple[str, Any, None]] = [(attribute, Any, None) for attribute in keys.values()]
    routes = {name: [[attribute]] for name, attribute in keys.items()}
    for head in dict.fromkeys(name.partition(".")[0] for name in names if "." in name):
        if head not in keys:
            rests = [name.partition(".")[2] for name in names if name.startswith(head + ".")]
            inner, inner_routes = _shape(rests)
            keys[head] = f"f{len(keys)}"
            fields.append((keys[head], inner | None, None))
            for rest, ways in inner_routes.items():
                routes[f"{head}.{rest}"] += [[keys[head], *way] for way in ways]
    rename = {attribute: key for key, attribute in keys.items()}
    return msgspec.defstruct("Message", fields, rename=rename, gc=False), routes


def _column(structs: list[Any], routes: list[list[str]]) -> list[Any]:
    column: list[Any] = []
    for first, *rest in routes:
        values = list(map(attrgetter(first), structs))
        for attribute in rest:
            values = list(map(getattr, values, repeat(attribute), repeat(None)))
        if column.count(None) < len(column):
            values = [new if old is None else old for old, new in zip(column, values, strict=True)]
        column = values
    return column


def _decode_each(
    decode: CustomDecoder,
    messages: list[bytes],
    faults: Faults,
    errors: tuple[type[Exception], ...],
    blank: Any,
) -> list[Any]:
    decoded: list[Any] = []
    remaining = map(decode, messages)
    while len(decoded) < len(messages):
        try:
            decoded.extend(remaining)
        except errors as error:
            cause = f"the message cannot be decoded: {error}"
            faults.setdefault(len(decoded), Fault(None, "undecodable", cause))
            decoded.append(blank)
    return decoded


def _within_limits(messages: list[bytes], faults: Faults, *, check_nesting: bool) -> list[bytes]:
    """The messages, with an empty one in place of each that is past a limit."""
    lengths = np.fromiter(map(len, messages), np.int64, len(messages))
    faults.add(
        np.flatnonzero(lengths > LARGEST_MESSAGE),
        None, "too_large", lambda _: f"the message is over the limit of {LARGEST_MESSAGE} bytes",
    )  # fmt: skip
    if check_nesting:
        suspects = _with_many_brackets(messages, lengths)
        faults.add(
            (at for at in suspects if at not in faults and _too_deep(messages[at])),
            None, "too_deep", lambda _: f"the message nests deeper than the limit of {DEEPEST_NESTING}",
        )  # fmt: skip
    if not faults:
        return messages
    return [_EMPTY if at in faults else message for at, message in enumerate(messages)]


def _with_many_brackets(messages: list[bytes], lengths: Array) -> list[int]:
    # "[" and "{" differ by one bit.
    opening = np.flatnonzero(np.frombuffer(b"".join(messages), np.uint8) | 32 == ord("{"))
    if len(opening) <= DEEPEST_NESTING:
        return []
    counts = np.diff(opening.searchsorted(lengths.cumsum()), prepend=0)
    return np.flatnonzero(counts > DEEPEST_NESTING).tolist()


def _too_deep(message: bytes) -> bool:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(message):
        depth += (token[0] in (b"[", b"{")) - (token[0] in (b"]", b"}"))
        if depth > DEEPEST_NESTING:
            return True
    return False
