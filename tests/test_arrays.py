import numpy as np
import pytest

from stream_te.columns.arrays import with_room
from stream_te.core.store import RECORD, Store
from stream_te.core.timeline import Timeline


def test_arrays_of_one_length_grow_to_one_length():
    for length in (1 << power for power in range(25)):
        grown = {
            len(with_room(np.zeros(length, dtype), 0, length + 1))
            for dtype in (np.uint8, np.int32, np.int64, RECORD)
        }
        assert len(grown) == 1, length


@pytest.mark.parametrize("step", [999, 39_236, 70_000])
def test_a_timeline_keeps_every_entry_as_it_grows(step):
    timeline, entries = Timeline(Store()), np.arange(1_000_000)
    for start in range(0, len(entries), step):
        timeline.add(entries[start : start + step], entries[start : start + step])
    assert np.array_equal(timeline.times[: timeline.end], entries)
    assert np.array_equal(timeline.rows[: timeline.end], entries)
