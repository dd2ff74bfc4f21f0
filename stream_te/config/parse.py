"""Plain mappings to typed sections, with errors that name the key."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import inspect

from stream_te.config.sections import Sections
from stream_te.config.spans import Duration
from stream_te.errors import ConfigError


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a misspelt word."""
    choices = list(choices)
    if nearest := difflib.get_close_matches(word, choices, n=1, cutoff=0.5):
        return f"did you mean {nearest[0]!r}?"
    return "the choices are " + ", ".join(map(repr, choices[:30]))


def parse_sections(settings: Mapping[str, Any]) -> Sections:
    _check(settings, inspect.type_info(Sections), "")
    if "features" not in settings.get("encoding", {}):
        raise ConfigError('encoding.features is required, such as features = ["job", "channel"]')
    try:
        return msgspec.convert(settings, Sections, dec_hook=lambda _, text: Duration.parse(text))
    except msgspec.ValidationError as error:
        cause, _, key = str(error).partition(" - at `$.")
        raise ConfigError(f"{key.rstrip('`')}: {re.sub('`', '', cause)}") from None


def _check(value: object, expected: inspect.Type, path: str) -> None:
    """Find unknown keys and words, of which the converter would not suggest the nearest."""
    if isinstance(expected, inspect.UnionType):
        for member in expected.types:
            _check(value, member, path)
    elif isinstance(expected, inspect.StructType):
        if not isinstance(value, Mapping):
            raise ConfigError(f"{path or 'the configuration'} must be a table")
        fields = {field.name: field.type for field in expected.fields}
        for key, item in value.items():
            where = f"{path}.{key}".lstrip(".")
            if key not in fields:
                raise ConfigError(f"unknown key {where}: {_hint(str(key), fields)}")
            _check(item, fields[key], where)
    elif isinstance(expected, inspect.DictType) and isinstance(value, Mapping):
        for key, item in value.items():
            _check(item, expected.value_type, f"{path}.{key}")
    elif isinstance(expected, inspect.VarTupleType) and isinstance(value, list | tuple):
        for item in value:
            _check(item, expected.item_type, path)
    elif isinstance(expected, inspect.LiteralType) and value not in (*expected.values, None):
        words = [word for word in expected.values if isinstance(word, str)]
        raise ConfigError(f"{path} cannot be {value!r}: {suggestion(str(value), words)}")


def _hint(key: str, fields: Iterable[str]) -> str:
    for table in msgspec.structs.fields(Sections):
        if key in getattr(table.type, "__struct_fields__", ()):
            return f"it belongs under [{table.name}]"
    return suggestion(key, fields)
