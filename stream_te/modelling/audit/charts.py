"""The geometry of the page's charts. The template turns it into SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

WIDTH, HEIGHT = 520, 200
LEFT, RIGHT, TOP, BOTTOM = 48, 496, 10, 176

Numbers = Sequence[float | None]
Tick = tuple[float, str]

_MOST_LABELS = 6


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> list[Tick]:
        step = _round_step(self.high - self.low)
        steps = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return [(self(count * step), f"{count * step:,.6g}") for count in steps]


@dataclass
class Chart:
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    paths: list[str] = field(default_factory=list)
    bars: list[tuple[float, float, float, float]] = field(default_factory=list)
    """Left, top, width and height."""
    limits: list[str] = field(default_factory=list)


def lines(labels: Sequence[str], series: Sequence[Numbers], limits: Sequence[float] = ()) -> Chart:
    """One line for each series, over evenly spaced labels. A null is a gap."""
    x, every = Scale(0, len(labels) - 1, LEFT, RIGHT), math.ceil(len(labels) / _MOST_LABELS)
    y = _upward([*limits, *(value for values in series for value in values if value is not None)])
    return Chart(
        [(x(at), label) for at, label in list(enumerate(labels))[::every]],
        y.ticks(),
        paths=[_path(range(len(labels)), values, x, y) for values in series],
        limits=[f"M{LEFT} {y(limit)}H{RIGHT}" for limit in limits],
    )


def curves(series: Sequence[Sequence[float]], shares: Sequence[float]) -> Chart:
    """The share reached by each x."""
    x, y = Scale(0, max(map(max, series)) or 1, LEFT, RIGHT), _upward(shares)
    return Chart(x.ticks(), y.ticks(), paths=[_path(own, shares, x, y) for own in series])


def histogram(edges: Sequence[float], heights: Sequence[int], limits: Sequence[float]) -> Chart:
    """A bar of one category stays visible beside bars of thousands."""
    x, y = Scale(edges[0], edges[-1], LEFT, RIGHT), _upward([*heights, 4])
    width = round((RIGHT - LEFT) / len(heights) - 1, 1)
    tops = [(edge, min(y(h), BOTTOM - 2)) for edge, h in zip(edges, heights, strict=False) if h]
    return Chart(
        x.ticks(),
        y.ticks(),
        bars=[(x(edge), top, width, round(BOTTOM - top, 1)) for edge, top in tops],
        limits=[f"M{x(limit)} {TOP}V{BOTTOM}" for limit in limits if x.low <= limit <= x.high],
    )


def _upward(values: Sequence[float]) -> Scale:
    high = max(values, default=0) or 1
    step = _round_step(high)
    return Scale(0, math.ceil(high / step - 1e-9) * step, BOTTOM, TOP)


def _round_step(span: float) -> float:
    rough = (span or 1) / 5
    unit = 10.0 ** math.floor(math.log10(rough))
    return next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * (1 - 1e-9))


def _path(xs: Sequence[float], ys: Numbers, x: Scale, y: Scale) -> str:
    steps, drawing = [], False
    for left, value in zip(xs, ys, strict=True):
        if value is not None:
            # With round caps, a stroke of no length shows a lone point as a dot.
            steps.append(f"L{x(left)} {y(value)}" if drawing else f"M{x(left)} {y(value)}h0")
        drawing = value is not None
    return "".join(steps)
