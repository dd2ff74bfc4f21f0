"""Past-only target encodings: the value served is the value trained on, and neither saw the future."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stream_te.errors import (
    BadRecordError,
    BrokerError,
    ConfigError,
    InputError,
    Reject,
    StateError,
    StreamTEError,
)

if TYPE_CHECKING:
    from stream_te.batch.api import backfill
    from stream_te.config import Config
    from stream_te.encoder import Encoder

__version__ = "0.1.0"
__all__ = [
    "BadRecordError",
    "BrokerError",
    "Config",
    "ConfigError",
    "Encoder",
    "InputError",
    "Reject",
    "StateError",
    "StreamTEError",
    "backfill",
]

# Imported on first use, so that `stream-te --help` does not wait for Numba.
_LAZY = {"backfill": "batch.api", "Config": "config", "Encoder": "encoder"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'stream_te' has no attribute {name!r}")
    return getattr(import_module(f"stream_te.{_LAZY[name]}"), name)
