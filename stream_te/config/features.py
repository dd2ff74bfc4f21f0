"""Features, resolved into the columns of categories that they count."""

from dataclasses import dataclass
from itertools import combinations, pairwise
from math import isfinite

from stream_te.config.parse import suggestion
from stream_te.config.sections import (
    SMOOTHING_PRESETS,
    Encoding,
    FeatureSection,
    Sections,
    Spelling,
    Unknown,
)
from stream_te.config.spans import Window
from stream_te.errors import ConfigError


@dataclass(frozen=True)
class Field:
    """An input field's text."""

    name: str


@dataclass(frozen=True)
class Binned:
    source: Field
    edges: tuple[float, ...]


@dataclass(frozen=True)
class Merged:
    source: "Column"
    groups: tuple[tuple[str, tuple[Spelling, ...]], ...]
    other: str | None


@dataclass(frozen=True)
class Crossed:
    """Several columns joined. It is missing where one of `required` is, or where all are."""

    parts: tuple["Column", ...]
    required: tuple["Column", ...]


Column = Field | Binned | Merged | Crossed


@dataclass(frozen=True)
class Feature:
    name: str
    column: Column
    windows: tuple[Window, ...]
    smoothing: float
    min_samples: int
    unknown: Unknown
    missing: str
    parent: "Feature | None"

    @property
    def fields(self) -> list[str]:
        return field_names(self.column)

    def lineage(self) -> list["Feature"]:
        """This feature and those it shrinks toward, broadest first."""
        return [*(self.parent.lineage() if self.parent else ()), self]


def sources(column: Column) -> tuple[Column, ...]:
    if isinstance(column, Field):
        return ()
    return column.parts if isinstance(column, Crossed) else (column.source,)


def with_sources(column: Column) -> list[Column]:
    """The column, after all that it is made from."""
    return [*(made for source in sources(column) for made in with_sources(source)), column]


def field_names(column: Column) -> list[str]:
    return [part.name for part in with_sources(column) if isinstance(part, Field)]


def own_evidence(column: Column | None, entities: tuple[Field, ...]) -> list[tuple[Column, int]]:
    """Columns and signs that add up to an applicant's own share of a category, or of everyone.

    Evidence that shares any entity field is the applicant's, hence inclusion and exclusion.
    """
    terms: list[tuple[Column, int]] = []
    for size in range(1, len(entities) + 1):
        for shared in combinations(entities, size):
            parts = shared if column is None else (column, *shared)
            terms.append((Crossed(parts, shared), 1 if size % 2 else -1))
    return terms


def parse_windows(names: tuple[str, ...], key: str) -> tuple[Window, ...]:
    try:
        return tuple(Window.parse(name) for name in dict.fromkeys(names))
    except ConfigError as error:
        raise ConfigError(f"{key}: {error}") from None


def resolve_feature(
    sections: Sections, name: str, child: FeatureSection | None = None, path: tuple[str, ...] = ()
) -> Feature:
    """A parent counts in its child's windows, and takes its other settings where it has none."""
    _refuse_loop(name, path)
    own = sections.feature.get(name, FeatureSection())
    shared = sections.encoding
    layers: list[FeatureSection | Encoding] = [own, *([child] if child else []), shared]
    smoothing = next(layer.smoothing for layer in layers if layer.smoothing is not None)
    min_samples = next(layer.min_samples for layer in layers if layer.min_samples is not None)
    windows = (child or own).windows or shared.windows
    if isinstance(smoothing, str):
        if smoothing not in SMOOTHING_PRESETS:
            raise ConfigError(
                f"smoothing of {name!r} must be a number or a preset: "
                + suggestion(smoothing, SMOOTHING_PRESETS)
            )
        smoothing = SMOOTHING_PRESETS[smoothing]
    inherited = FeatureSection(smoothing=smoothing, min_samples=min_samples, windows=windows)
    missing = str(own.missing or shared.missing)
    if child and missing != "category":
        missing = "global"
    return Feature(
        name=name,
        column=_column(sections, name, ()),
        windows=parse_windows(windows, f"windows of {name!r}"),
        smoothing=smoothing,
        min_samples=min_samples,
        unknown="global" if child else own.unknown or shared.unknown,
        missing=missing,
        parent=resolve_feature(sections, own.parent, inherited, (*path, name))
        if own.parent
        else None,
    )


def _column(sections: Sections, name: str, path: tuple[str, ...]) -> Column:
    _refuse_loop(name, path)
    own = sections.feature.get(name, FeatureSection())
    field = Field(own.field or name)
    column: Column = field
    if own.cross:
        if own.field or own.bins or len(set(own.cross)) < 2:
            raise ConfigError(
                f"feature.{name}.cross takes two or more features, and no field or bins beside it"
            )
        parts = tuple(_column(sections, part, (*path, name)) for part in own.cross)
        keeps_missing = (own.missing or sections.encoding.missing) == "category"
        column = Crossed(parts, () if keeps_missing else parts)
    if own.bins:
        if not all(map(isfinite, own.bins)) or any(a >= b for a, b in pairwise(own.bins)):
            raise ConfigError(f"feature.{name}.bins must be finite and rise strictly")
        column = Binned(field, own.bins)
    if own.merge:
        column = Merged(column, tuple(own.merge.items()), own.other)
    elif own.other:
        raise ConfigError(f"feature.{name}.other names what a merge map leaves out; add `merge`")
    return column


def _refuse_loop(name: str, path: tuple[str, ...]) -> None:
    if name in path:
        raise ConfigError("features refer to each other in a loop: " + " > ".join((*path, name)))
