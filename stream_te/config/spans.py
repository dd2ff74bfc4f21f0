"""Durations and windows as users spell them."""

import re
from dataclasses import dataclass, field
from typing import Literal

from stream_te.errors import ConfigError

SECOND = 1_000_000
HOUR = 3_600 * SECOND
DAY = 24 * HOUR
_UNITS = {"d": DAY, "h": HOUR, "m": 60 * SECOND, "s": SECOND}
_LONGEST_DAYS = 365_000
_MOST_EVIDENCE = 2**31 - 1


class Duration(int):
    """Microseconds, written as a whole number and one of the units s, m, h, d.

    >>> Duration.parse("2m")
    120000000
    """

    @classmethod
    def parse(cls, text: object) -> "Duration":
        match = re.fullmatch(r"([0-9]{1,15})([smhd])", text) if isinstance(text, str) else None
        if match is None:
            raise ConfigError(
                f"{text!r} is not a duration: write a whole number and one of the units "
                's, m, h, d, such as "90d"'
            )
        length = int(match[1]) * _UNITS[match[2]]
        if length > _LONGEST_DAYS * DAY:
            raise ConfigError(f"{text!r} is over the limit of {_LONGEST_DAYS}d")
        return cls(length)


def spell(length: int) -> str:
    """A duration in its largest whole unit, rounded up to a second.

    >>> spell(36 * 3600 * SECOND)
    '36h'
    """
    length = -(-length // SECOND) * SECOND
    unit, size = next(item for item in _UNITS.items() if length % item[1] == 0)
    return f"{length // size}{unit}"


@dataclass(frozen=True)
class Window:
    """Which evidence counts. `size` is microseconds for a span, else a number of pieces."""

    kind: Literal["span", "last", "each", "all"]
    size: int
    name: str = field(default="", compare=False)

    @classmethod
    def parse(cls, text: object) -> "Window":
        """
        >>> Window.parse("last500each")
        Window(kind='each', size=500, name='last500each')
        """
        name = text if isinstance(text, str) else ""
        if name == "all":
            return cls("all", 0, name)
        if match := re.fullmatch(r"last([0-9]{1,15})(each)?", name):
            window = cls("each" if match[2] else "last", int(match[1]), name)
            if window.size > _MOST_EVIDENCE:
                raise ConfigError(f"{text!r} is over the limit of last{_MOST_EVIDENCE}")
        elif re.fullmatch(r"[0-9]+[smhd]", name):
            window = cls("span", Duration.parse(name), name)
        else:
            raise ConfigError(
                f'{text!r} is not a window: write a duration such as "180d" (units s, m, h, d), '
                '"last50000", "last500each" or "all"'
            )
        if window.size == 0:
            raise ConfigError(f"the window {text!r} could never hold a label")
        return window
