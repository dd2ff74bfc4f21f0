"""Which running totals a configuration needs.

Every category has one total per *lane*. Lane 0 counts all evidence. Each *edge* has a lane that
counts what lies beyond it, so a window is lane 0 less the lane of its far edge. The edges of
`risk` come last, and two lanes of theirs that count pending applications. Per-category windows
follow, each with a lane that holds the window itself.
"""

from dataclasses import dataclass

from stream_te.columns.compiled import Array, inlined
from stream_te.config import Config
from stream_te.config.spans import Window

NO_LANE = -1


@dataclass(frozen=True)
class Edge:
    """A boundary `size` microseconds behind the cutoff or, if `counted`, that many slots behind.

    `by_application` goes by the application's time and not by its first label's. The lane of a
    `cohort` edge counts applications, labelled or not, and their known bads; its `pending_lane`
    counts those with no label, and takes the place of its own lane if it is that one.
    """

    size: int
    by_application: bool
    counted: bool = False
    cohort: bool = False
    pending_lane: int = NO_LANE


class Layout:
    def __init__(self, config: Config) -> None:
        self.by_application = config.encoding.clock == "application"
        bounded = [window for window in config.population_windows if window.kind != "all"]
        self.edges = list(dict.fromkeys(map(self._edge, bounded)))
        self.risk_lane = self.shared_lanes = 1 + len(self.edges)
        if "risk" in config.outputs:
            pending = (self.risk_lane, NO_LANE, self.risk_lane + 4, self.risk_lane + 5)
            for age, lane in zip(config.risk_ages, pending, strict=True):
                self.edges.append(Edge(age, by_application=True, cohort=True, pending_lane=lane))
            self.shared_lanes += 6
        self.each = sorted({window.size for window in config.windows if window.kind == "each"})
        self.keeps_categories = any(
            window.kind in ("all", "each") for window in config.windows + config.population_windows
        )
        # A count and a sum of zeros and ones share a word; a sum of amounts needs its own.
        self.width = 2 if config.labels.numeric else 1
        self.lanes = self.shared_lanes + len(self.each)

    def lane(self, edge: Edge) -> int:
        return 1 + self.edges.index(edge)

    def window_lanes(self, window: Window) -> tuple[int, int]:
        """The lane to take, and the lane to subtract from it."""
        if window.kind == "each":
            return self.shared_lanes + self.each.index(window.size), NO_LANE
        return 0, NO_LANE if window.kind == "all" else self.lane(self._edge(window))

    def _edge(self, window: Window) -> Edge:
        return Edge(window.size, self.by_application, counted=window.kind == "last")


@inlined
def pack(count: int, total: int) -> int:
    return count + (total << 32)


@inlined
def window_tally(words: Array, at: int, plus: int, minus: int, width: int) -> tuple[int, int]:
    """The count and the sum in one lane of `words[:, at]` less another."""
    # A mask in place of a branch lets the loops around this vectorise.
    taken, mask = max(minus, 0), -1 if minus != NO_LANE else 0
    first = words[plus * width, at] - (words[taken * width, at] & mask)
    if width == 1:
        return first & 0xFFFFFFFF, first >> 32
    return first, words[plus * 2 + 1, at] - (words[taken * 2 + 1, at] & mask)
