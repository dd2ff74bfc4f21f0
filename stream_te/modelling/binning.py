"""`WoeBinner`."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.utils import ClassifierTags
from sklearn.utils.validation import check_is_fitted

from stream_te.columns.compiled import Array
from stream_te.columns.text import Text
from stream_te.config import Config
from stream_te.config.parse import suggestion
from stream_te.errors import ConfigError, InputError
from stream_te.formats.amounts import read_amounts
from stream_te.formats.categories import Categories, bin_names, bin_numbers
from stream_te.formats.cells import series_strings
from stream_te.formats.faults import Faults
from stream_te.modelling import edges as cutting
from stream_te.modelling.frames import Frame, raise_faults
from stream_te.modelling.settings import feature_toml, sort_into_tables
from stream_te.modelling.targets import Evidence, bads_and_goods
from stream_te.modelling.transformer import Transformer
from stream_te.modelling.woe import counts, table_of

_METHODS = ("equal_frequency", "equal_width", "tree")
_DIRECTIONS = ("auto", "ascending", "descending")
_USUAL_BINS = 10


@dataclass(eq=False, repr=False)
class WoeBinner(Transformer):
    """Cut numeric columns into bins, and replace each value by its bin's weight of evidence.

    The output agrees with `tables_`, so unlike `SafeTargetEncoder` it is in-sample: keep bins few
    and large. WOE is positive for safer bins. Missing values are the last bin.

    `cols` defaults to the numeric columns; the rest pass through. `bins` is the most bins to
    make by `method`, or a list of edges, or either of those by column. `min_share` is the
    smallest bin of a tree. `monotonic` merges neighbours until the bad rate is "ascending" or
    "descending"; True takes whichever keeps more IV. `bad` and `good` list spellings of y.

    >>> binner = WoeBinner(bins=[30]).fit([[20], [25], [40], [None]], [1, 1, 0, 0])
    >>> binner.tables_["x0"].select("bin", "n", "bads").rows()
    [('[-inf, 30)', 2, 2), ('[30, inf)', 1, 0), (None, 1, 0)]
    """

    cols: Any = None
    method: str = "equal_frequency"
    bins: Any = _USUAL_BINS
    _: KW_ONLY
    monotonic: bool | str = False
    min_share: float = 0.05
    bad: Any = None
    good: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        frame = self._first_frame(X, y)
        self._check_options()
        given = self.bins if isinstance(self.bins, Mapping) else {}
        by_column = {frame.name_of(column): own for column, own in given.items()}
        names = self._columns(frame, list(by_column))
        columns = {name: read_numbers(frame.series(name)) for name in names}
        evidence = bads_and_goods(y, frame.height, self.bad, self.good)
        self.edges_: dict[str, list[float]] = {}
        self.tables_: dict[str, pl.DataFrame] = {}
        for name, values in columns.items():
            bins = by_column.get(name, _USUAL_BINS) if by_column else self.bins
            edges = self._edges(name, values, evidence, bins)
            if self.monotonic:
                direction = self.monotonic if isinstance(self.monotonic, str) else "auto"
                edges = cutting.monotonic(edges, *_counts(values, edges, evidence), direction)
            self.edges_[name] = edges
            self.tables_[name] = table_of(
                [*bin_names(edges), None], *_counts(values, edges, evidence)
            )
        self.iv_ = {name: float(table["iv"].sum()) for name, table in self.tables_.items()}
        self._names_out = frame.names
        return self

    def transform(self, X: Any) -> Any:
        frame, made = self._later_frame(X), {}
        for name, edges in self.edges_.items():
            bins = bin_numbers(read_numbers(frame.series(name)), edges)
            made[name] = self.tables_[name]["woe"].to_numpy()[bins]
        return frame.answer(self._names_out, made)

    def to_toml(self) -> str:
        """A `[feature.NAME]` table for each column, to paste into `te.toml`."""
        check_is_fitted(self)
        return "\n".join(
            feature_toml(name, {"bins": edges})
            if edges
            else f"# {name!a} has one bin only: leave it out of encoding.features\n"
            for name, edges in self.edges_.items()
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def _check_options(self) -> None:
        if self.method not in _METHODS:
            hint = suggestion(str(self.method), _METHODS)
            raise ConfigError(f"method cannot be {self.method!r}: {hint}")
        if self.monotonic not in (True, False, None, *_DIRECTIONS):
            hint = suggestion(str(self.monotonic), _DIRECTIONS)
            raise ConfigError(f"monotonic cannot be {self.monotonic!r}: {hint}")
        if not 0 <= self.min_share <= 0.5:
            raise ConfigError(f"min_share must be from 0 to 0.5, not {self.min_share!r}")

    def _columns(self, frame: Frame, with_bins: list[str]) -> list[str]:
        frame.require(with_bins)
        if self.cols is None:
            numeric = [n for n in frame.names if frame.holds_numbers(n) or n in with_bins]
            return numeric or frame.names
        names = frame.names_of(self.cols)
        for name in set(with_bins) - set(names):
            raise ConfigError(f"bins has an entry for {name!r}, which is not in cols")
        return names

    def _edges(self, name: str, values: Array, evidence: Evidence, bins: Any) -> list[float]:
        if not isinstance(bins, Integral):
            settings = sort_into_tables({"features": ["x"], "feature": {"x": {"bins": bins}}})
            try:
                return list(Config(settings).sections.feature["x"].bins)
            except ConfigError:
                raise ConfigError(
                    f"bins of {name!r} must be a whole number, or edges that are finite and rise "
                    f"strictly, not {bins!r}"
                ) from None
        if int(bins) < 2:
            raise ConfigError(f"bins of {name!r} must be 2 or more, not {bins}")
        rows = np.flatnonzero(~np.isnan(values) & (evidence.n > 0))
        if not len(rows):
            return []
        if self.method == "tree":
            labelled = Evidence(evidence.n[rows], evidence.s[rows])
            return cutting.by_tree(values[rows], labelled, int(bins), self.min_share)
        cut = cutting.equal_width if self.method == "equal_width" else cutting.equal_frequency
        return cut(values[rows], int(bins))


def _counts(values: Array, edges: list[float], evidence: Evidence) -> tuple[Array, Array]:
    return counts(bin_numbers(values, edges), evidence, len(edges) + 2)


def read_numbers(series: pl.Series) -> Array:
    """The numbers that the live job would bin, with NaN for missing."""
    if series.dtype.is_integer() or (series.dtype == pl.Float64 and not series.is_infinite().any()):
        return series.cast(pl.Float64).to_numpy()
    text, faults = Text.from_series(series_strings(series)), Faults()
    binned = Config({"encoding": {"features": ["x"]}, "feature": {"x": {"bins": [0]}}})
    cells, _ = Categories(binned).read([text], len(text), faults)
    try:
        raise_faults("X", Faults({at: f._replace(column=series.name) for at, f in faults.items()}))
    except InputError as error:
        error.add_note('For the WOE of categories, use SafeTargetEncoder(outputs=["woe"]).')
        raise
    return read_amounts(cells.column(0))
