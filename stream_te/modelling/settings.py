"""Options by their bare names, to and from the tables of `te.toml`."""

import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from stream_te.config import Config
from stream_te.config.sections import Encoding, Events, Labels
from stream_te.errors import ConfigError

TABLE_OF = {
    key: table
    for table, section in (("events", Events), ("labels", Labels), ("encoding", Encoding))
    for key in section.__struct_fields__
}


def sort_into_tables(options: Mapping[str, Any]) -> dict[str, Any]:
    """Each option that is set, under its table. `feature` is a table already."""
    tables: dict[str, Any] = {}
    for key, value in options.items():
        if value is not None and key == "feature":
            tables[key] = _plain(value)
        elif value is not None and key in TABLE_OF:
            tables.setdefault(TABLE_OF[key], {})[key] = _plain(value)
    return tables


def _plain(value: Any) -> Any:
    """Parameter grids are often NumPy's numbers."""

    def unwrap(item: Any) -> Any:
        if not hasattr(item, "tolist"):
            raise ConfigError(f"a setting cannot be a {type(item).__name__}")
        return item.tolist()

    return msgspec.to_builtins(value, enc_hook=unwrap)


def with_features(config: Config, tables: Mapping[str, Mapping[str, Any]]) -> Config:
    """A copy in which these `[feature.NAME]` tables have more keys, or other values."""
    own = config.settings.get("feature", {})
    return config.replace(feature={n: {**own.get(n, {}), **keys} for n, keys in tables.items()})


def feature_toml(name: str, keys: Mapping[str, Any]) -> str:
    """
    >>> print(feature_toml("job title", {"other": "rest", "merge": {"road": ["driver"]}}), end="")
    [feature."job title"]
    other = "rest"
    [feature."job title".merge]
    road = ["driver"]
    """
    return _table(f"feature.{_key(name)}", keys)


def _table(path: str, keys: Mapping[str, Any]) -> str:
    inner = {key: value for key, value in keys.items() if isinstance(value, Mapping)}
    lines = [f"{_key(key)} = {_value(value)}\n" for key, value in keys.items() if key not in inner]
    tables = [_table(f"{path}.{_key(key)}", value) for key, value in inner.items()]
    return "".join([f"[{path}]\n", *lines, *tables])


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: Any) -> str:
    # JSON's text, numbers and lists are TOML's too, but for one control character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
