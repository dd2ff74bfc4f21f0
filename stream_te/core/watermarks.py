"""How far the inputs have been read, and so which applications can be answered."""

from collections.abc import Iterable
from dataclasses import dataclass

from stream_te.columns.batches import NEVER, NO_TIME
from stream_te.config import Config


@dataclass(slots=True)
class Progress:
    """One partition: the newest stated time that it has shown, and whether to wait for it.

    Busy partitions are seldom all at their ends at one moment. So `cleared` remembers up to what
    time the applications were read before this one was last at its end.
    """

    holds_labels: bool
    shown: int = NO_TIME
    cleared: int = NO_TIME
    at_end: bool = False
    stalled: bool = False

    def update(self, earliest_new_application: int, *, at_end: bool) -> None:
        self.at_end = at_end
        self.cleared = NEVER if at_end else min(self.cleared, earliest_new_application - 1)

    def answerable_through(self, config: Config) -> int:
        """The newest application time for which this partition has nothing more to bring."""
        # An unread application must not become too old, so there the lag buys nothing.
        lag = config.labels.lag if self.holds_labels else 0
        return max(self.cleared, self.shown - config.events.max_lateness + lag)


@dataclass(frozen=True, slots=True)
class Watermark:
    """Answer applications up to `through`; those after `complete_through` are stale.

    `applications` is the time that every partition of applications has reached, or `NEVER`.
    """

    through: int = NEVER
    complete_through: int = NEVER
    applications: int = NEVER

    @classmethod
    def of(cls, partitions: Iterable[Progress], config: Config) -> "Watermark":
        through = complete_through = applications = NEVER
        for partition in partitions:
            limit = partition.answerable_through(config)
            complete_through = min(complete_through, limit)
            if not partition.stalled:
                through = min(through, limit)
            if not partition.holds_labels and not partition.at_end:
                applications = min(applications, partition.shown)
        return cls(through, complete_through, applications)
