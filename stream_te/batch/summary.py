"""What a backfill did, in numbers."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Summary:
    rows: int = 0
    """Rows written."""
    applications: int = 0
    rejected: int = 0
    labels: int = 0
    """Labels used: first ones and corrections, not repeats."""
    pending: int = 0
    """Applications without a label."""
    orphan_labels: int = 0
    fell_back: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By feature and window, the applications whose category was under `min_samples`."""
    merged_spellings: dict[str, int] = field(default_factory=dict)
