"""Errors whose message alone tells a user the cause and the way forward."""

from typing import Any, NamedTuple


class StreamTEError(Exception):
    """Base of every error that stream-te raises on purpose."""


class ConfigError(StreamTEError, ValueError):
    """The settings are wrong, or contradict each other."""


class InputError(StreamTEError, ValueError):
    """A file or table cannot be used as a whole."""


class BrokerError(StreamTEError):
    """Kafka cannot be reached, read or written."""


class StateError(StreamTEError):
    """The state folder is damaged, missing, in use or unfit for the settings."""


class Reject(NamedTuple):
    """A record that was set aside. `row` counts as the source does: a file's line, say."""

    source: str
    row: int | None
    column: str | None
    kind: str
    cause: str
    record: Any = None

    def __str__(self) -> str:
        row = "" if self.row is None else f", row {self.row}"
        column = "" if self.column is None else f", column {self.column!r}"
        return f"{self.source}{row}{column}: {self.cause}"


class BadRecordError(InputError):
    """Some records are bad. `answers` holds what the good ones of the same call gave."""

    def __init__(self, rejects: list[Reject], answers: Any = None) -> None:
        super().__init__(rejects, answers)
        self.rejects = rejects
        self.answers = answers

    def __str__(self) -> str:
        return str(self.rejects[0])
