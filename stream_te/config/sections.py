"""The tables of `te.toml`, with their types and defaults."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from stream_te.config.spans import Duration

Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0, le=2**31)]
Smoothing = Annotated[float, Meta(ge=0, le=1e12)] | str
Spelling = str | int | float | bool
Unknown = Literal["global", "null", "error", "pessimistic"]
Missing = Literal["category", "global", "null", "-1", -1]
Output = Literal["te", "n", "risk", "woe", "flags"]
AmbiguousComma = Literal["error", "decimal", "thousands"]

SMOOTHING_PRESETS = {"scarce": 20.0, "new_product": 15.0, "ordinary": 10.0, "mass": 5.0}


class Events(Struct, frozen=True):
    id: Name | None = None
    label_id: Name | None = None
    time: Name = "applied_at"
    label: Name = "is_bad"
    label_time: Name | None = None
    entity: Name | tuple[Name, ...] = ()
    timezone: Name = "UTC"
    repeated_hour: Literal["error", "earlier", "later"] = "error"
    time_format: Name | None = None
    label_time_format: Name | None = None
    ambiguous_comma: AmbiguousComma = "error"
    max_lateness: Duration = Duration.parse("7d")
    max_clock_skew: Duration = Duration.parse("5m")
    forget_after: Duration | None = None

    @property
    def id_field(self) -> str:
        return self.id or "application_id"

    @property
    def label_id_field(self) -> str:
        return self.label_id or self.id_field

    @property
    def label_time_field(self) -> str:
        return self.label_time or "matured_at"

    @property
    def entity_fields(self) -> tuple[str, ...]:
        return (self.entity,) if isinstance(self.entity, str) else self.entity


class Labels(Struct, frozen=True):
    kind: Literal["binary", "numeric"] = "binary"
    bad: tuple[Spelling, ...] | None = None
    good: tuple[Spelling, ...] | None = None
    pending: tuple[Spelling, ...] = ()
    void: tuple[Spelling, ...] = ()
    maturity: Duration | None = None
    unlabelled: Literal["pending", "good"] = "pending"
    lag: Duration = Duration(0)
    decimals: Annotated[int, Meta(ge=0, le=12)] = 6
    range: tuple[float, float] | None = None

    @property
    def numeric(self) -> bool:
        return self.kind == "numeric"

    @property
    def scale(self) -> int:
        """How many fixed-point steps make one unit of the label."""
        return int(10**self.decimals) if self.numeric else 1

    @property
    def bounds(self) -> tuple[float, float]:
        return (self.range or (-float("inf"), float("inf"))) if self.numeric else (0.0, 1.0)


class Encoding(Struct, frozen=True):
    features: Annotated[tuple[Name, ...], Meta(min_length=1)]
    windows: Annotated[tuple[str, ...], Meta(min_length=1)] = ("180d",)
    smoothing: Smoothing = 10.0
    min_samples: Count = 50
    prior: float | None = None
    exact: tuple[Name, ...] = ()
    prior_window: str = "180d"
    outputs: Annotated[tuple[Output, ...], Meta(min_length=1)] | None = None
    unknown: Unknown = "global"
    missing: Missing = "category"
    exclude_entity: bool = False
    clock: Literal["label", "application"] = "label"


class FeatureSection(Struct, frozen=True):
    """`[feature.NAME]`: how the category is made, and settings that differ from `[encoding]`."""

    field: Name | None = None
    cross: tuple[Name, ...] = ()
    bins: tuple[float, ...] = ()
    merge: dict[Name, tuple[Spelling, ...]] = {}
    other: Name | None = None
    parent: Name | None = None
    order: tuple[Spelling, ...] = ()
    windows: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    smoothing: Smoothing | None = None
    min_samples: Count | None = None
    unknown: Unknown | None = None
    missing: Missing | None = None


class Alerts(Struct, frozen=True):
    enabled: bool = True
    false_alerts: Annotated[float, Meta(ge=1e-6, le=1e9)] = 1.0
    per_applications: Annotated[int, Meta(ge=1, le=10**12)] = 100_000
    fast: Duration = Duration.parse("1h")
    slow: Duration = Duration.parse("2d")
    quiet: Duration = Duration.parse("6h")
    baseline: Duration = Duration.parse("28d")


class Kafka(Struct, frozen=True):
    brokers: Name = "localhost:9092"
    applications: Name = "applications"
    labels: Name = "labels"
    encodings: Name = "encodings"
    alerts: Name = "alerts"
    warnings: Name = "loan-warnings"
    rejects: Name = "rejects"
    max_wait: Duration = Duration.parse("30s")
    group: Name = "stream-te"
    decoder: Name | None = None
    client: dict[str, Any] = {}


class State(Struct, frozen=True):
    dir: Name = "stream-te-state"
    retention: Duration | None = None


class Metrics(Struct, frozen=True):
    enabled: bool = True
    host: Name = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] | None = None


class Sections(Struct, frozen=True):
    encoding: Encoding
    events: Events = Events()
    labels: Labels = Labels()
    feature: dict[Name, FeatureSection] = {}
    alerts: Alerts = Alerts()
    kafka: Kafka = Kafka()
    state: State = State()
    metrics: Metrics = Metrics()
