"""Labels that came before their applications."""

import numpy as np

from stream_te.columns.batches import NEVER, NO_TIME
from stream_te.columns.compiled import Array
from stream_te.core.admission import LABEL, NO_APPLICATION


class WaitingRoom:
    def __init__(self, patience: int) -> None:
        self._patience = patience
        self.labels = np.zeros(0, LABEL)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def patient_through(self) -> int:
        """How far applications can move on before `expire` has anything to do."""
        if not len(self):
            return NEVER
        since = self.labels["since"]
        if (since == NO_TIME).any() or (self.labels["verdict"] != NO_APPLICATION).any():
            return NO_TIME
        return int(since.min()) + self._patience

    def add(self, labels: Array) -> None:
        self.labels = np.concatenate([self.labels, labels])

    def take(self, chosen: Array) -> Array:
        if not chosen.any():
            return self.labels[:0]
        taken, self.labels = self.labels[chosen], self.labels[~chosen]
        return taken

    def expire(self, progress: int, *, caught_up: bool) -> tuple[Array, Array]:
        """Now that applications have reached `progress`: whose wait starts, and whose is over.

        A label with no time says nothing of how far ahead its application may be, so its wait
        starts only once the applications are read to their end.
        """
        known, since = self.labels["known"], self.labels["since"]
        starts = (since == NO_TIME) & (caught_up | (known != NO_TIME)) & (progress > NO_TIME)
        since[starts] = np.maximum(known[starts], progress)
        expired = (since != NO_TIME) & (since + self._patience < progress)
        # These fit no application with their id, and wait only for a reuse of it that is unread.
        misfits = self.labels["verdict"] != NO_APPLICATION
        expired |= misfits & (caught_up | (known + self._patience < progress))
        return self.labels[starts & ~expired], self.take(expired)
