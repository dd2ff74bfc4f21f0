"""What to say when the libraries of the `modelling` extra are not there."""

from collections.abc import Sequence

from stream_te.errors import StreamTEError


class MissingExtraError(StreamTEError, ImportError):
    def __init__(self, modules: Sequence[str]) -> None:
        super().__init__(
            f"this needs the modelling extra ({', '.join(modules)} cannot be imported). "
            'In a clone of stream-te, run: pip install ".[modelling]"'
        )
