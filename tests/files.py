"""Settings and events as files."""

import json
import sys

COMMAND = [sys.executable, "-m", "stream_te"]


def toml(tables):
    def spell(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{json.dumps(k)} = {spell(v)}" for k, v in value.items()) + "}"
        return json.dumps(value, ensure_ascii=False)

    return "".join(
        f"[{name}]\n"
        + "".join(f"{json.dumps(key)} = {spell(value)}\n" for key, value in keys.items())
        for name, keys in tables.items()
    )


def merged(settings, **tables):
    return settings | {name: settings.get(name, {}) | keys for name, keys in tables.items()}
