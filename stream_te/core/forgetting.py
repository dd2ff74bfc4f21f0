"""Which rows can no longer bear on any answer."""

import numpy as np

from stream_te.columns.compiled import Array
from stream_te.core.layout import Layout
from stream_te.core.store import PASSED, Store
from stream_te.core.sweep import Sweep


def rows_to_keep(
    layout: Layout, store: Store, sweep: Sweep, forgotten_before: int, earliest_cutoff: int
) -> Array:
    """A row can go once it takes no more labels and is beyond every edge for good."""
    times = store.records["time"][: store.size]
    settled = (times < forgotten_before) & (store.details["status"][: store.size] >= PASSED)
    standings = store.standings(earliest_cutoff, sweep.ripening)
    keep: Array = ~settled
    for edge in layout.edges:
        places = times if edge.by_application else standings["first"]
        if edge.counted:
            # Unsettled rows may yet lose their slots, so only settled ones push a row out.
            slots = places[settled & (standings["slot"] > 0)]
            if len(slots) > edge.size:
                keep |= places >= np.partition(slots, -edge.size)[-edge.size]
            else:
                keep |= standings["slot"] > 0
        else:
            keep |= places >= earliest_cutoff - edge.size
    return keep
