"""Spellings of times and windows."""

from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_te import BadRecordError, Config, ConfigError, Encoder, backfill
from stream_te.columns.batches import NO_TIME
from stream_te.columns.text import Text
from stream_te.config.spans import Duration, Window, spell
from stream_te.formats.faults import Faults
from stream_te.formats.times import TimeReader, iso

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
FAR_FUTURE = 2**60
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
instants = st.datetimes(datetime(1000, 1, 2), datetime(9999, 12, 30))


def read(text, **events):
    """The instant in ISO form, or the kind of fault."""
    config, faults = Config({"events": events, "encoding": {"features": ["job"]}}), Faults()
    times, _ = TimeReader(config, of_labels=False).read(Text.of([text]), FAR_FUTURE, faults)
    assert bool(faults) == (times[0] == NO_TIME)
    return faults[0].kind if faults else iso(times[0])


def spelled(instant):
    return iso((instant - EPOCH) // timedelta(microseconds=1))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("28-feb-97", "1997-02-28T00:00:00Z"),
        ("3-May-00", "2000-05-03T00:00:00Z"),
        ("Sep-2016", "2016-09-01T00:00:00Z"),
        ("09/2016", "2016-09-01T00:00:00Z"),
        ("2023/6/15 9:05", "2023-06-15T09:05:00Z"),
        ("2023年6月15日", "2023-06-15T00:00:00Z"),
        ("2023年6月15日 下午3时05分", "2023-06-15T15:05:00Z"),
        ("2023年6月", "2023-06-01T00:00:00Z"),
        ("June 15th, 2023 12:30 AM", "2023-06-15T00:30:00Z"),
        ("20230615T0905+0530", "2023-06-15T03:35:00Z"),
        ("Thu, 15 Jun 2023 09:05:00 GMT", "2023-06-15T09:05:00Z"),
        ("2023-06-15 09:05:00 UTC-3", "2023-06-15T12:05:00Z"),
        ("2023-06-15T09:05:00,1234567891Z", "2023-06-15T09:05:00.123456Z"),
        ("2023-06-15T24:00", "2023-06-16T00:00:00Z"),
        ("2023-W24-4", "2023-06-15T00:00:00Z"),
        ("2023-166", "2023-06-15T00:00:00Z"),
        (" 2023.06.15 ", "2023-06-15T00:00:00Z"),
        *((text, "no_time") for text in ("", " ", "NA", "null", "NaT")),
        *((text, "ambiguous_time") for text in ("03/04/2024", "13/04/2024", "1.2.24")),
        *(
            (text, "bad_time")
            for text in (
                "2023-02-29",
                "2023-13-01",
                "31/31/2024",
                "Sep-16",
                "1700000000",
                "45092",
                "2024.5",
                "Monday",
                "-",
                "2023-06-15 25:00",
                "2023-06-15 09:61",
                "2023-06-15 09:05 EST",
                "2023-06-15 13:00 PM",
                "2023-06-15+02:00",
                "2023-06-15T09:05:00+25:00",
                "2023-06-15T09:05.5",
                "0001-01-01",
                "09:05",
                "2023-06-15 09:05 7",
                "2023-366",
                "2023-06-15-01",
                "2023-06-15 09:00-10:00:00",
            )
        ),
    ],
)
def test_spellings(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "time_format", "expected"),
    [
        ("3/4/2024", "%m/%d/%Y", "2024-03-04T00:00:00Z"),
        ("2024-04-03", "%m/%d/%Y", "2024-04-03T00:00:00Z"),
        ("13/4/2024", "%m/%d/%Y", "bad_time"),
        ("3/4/24", "%m/%d/%Y", "bad_time"),
        ("2024-12-25", "%Y-%d-%m", "bad_time"),
        ("202403", "%Y%m", "2024-03-01T00:00:00Z"),
        ("Sep-16", "%b-%y", "2016-09-01T00:00:00Z"),
        ("03.04.2024 09:05:01.25 +0100", "%d.%m.%Y %H:%M:%S.%f %z", "2024-04-03T08:05:01.250Z"),
        ("1700000000.25", "epoch_s", "2023-11-14T22:13:20.250Z"),
        ("1700000000001", "epoch_ms", "2023-11-14T22:13:20.001Z"),
        ("45092.375", "excel", "2023-06-15T09:00:00Z"),
        ("01/02/2024 10:00:00,500", "%d/%m/%Y %H:%M:%S,%f", "2024-02-01T10:00:00.500Z"),
        ("20240201100000500000", "%Y%m%d%H%M%S%f", "2024-02-01T10:00:00.500Z"),
        ("inf", "epoch_s", "bad_time"),
    ],
)
def test_formats(text, time_format, expected):
    assert read(text, time_format=time_format) == expected


def test_clock_changes():
    berlin = {"timezone": "Europe/Berlin"}
    assert (
        read("2023-10-29 02:30", **berlin) == read("2023-03-26 02:30", **berlin) == "ambiguous_time"
    )
    assert read("2023-10-29 02:30", **berlin, repeated_hour="earlier") == "2023-10-29T00:30:00Z"
    assert read("2023-10-29 02:30", **berlin, repeated_hour="later") == "2023-10-29T01:30:00Z"
    assert read("2023-10-29 02:30+01:00", **berlin) == "2023-10-29T01:30:00Z"
    assert (
        read("2023-06-01T10:00Z", **berlin, time_format="%Y-%m-%dT%H:%MZ") == "2023-06-01T10:00:00Z"
    )
    assert read("2018-11-04", timezone="America/Sao_Paulo") == "2018-11-04T03:00:00Z"


@pytest.mark.parametrize(
    ("applied", "matured", "month"),
    [
        (["03/04/2024", "13/04/2024"], [None, None], 4),
        (["03/04/2024", "04/13/2024"], [None, None], 3),
        (["03/04/2024", "03/04/2024"], [None, "25/12/2024"], 4),
        (["03.04.24", "13.04.24"], [None, None], 4),
        (["03/04/2024", "03/04/2024"], [None, None], None),
        (["13/04/2024", "04/13/2024"], [None, None], None),
    ],
)
def test_only_a_whole_file_settles_day_and_month(applied, matured, month):
    table = pl.DataFrame({"applied_at": applied, "matured_at": matured, "job": "x", "is_bad": None})
    config = {"encoding": {"features": ["job"]}}
    if month:
        assert backfill(table, config=config)["applied_at"][0].month == month
    else:
        with pytest.raises(BadRecordError, match="time_format"):
            backfill(table, config=config)
    with pytest.raises(BadRecordError, match="time_format"):
        Encoder(config).encode(table.with_row_index("application_id"))


@seeded
@given(instants, st.integers(-14 * 60, 14 * 60), st.sampled_from("T "))
def test_any_iso_time_reads_as_python_reads_it(instant, minutes, separator):
    zoned = instant.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert read(zoned.isoformat(separator)) == spelled(zoned)


@seeded
@given(
    instants,
    st.sampled_from(
        [
            "%d %B %Y %H:%M",
            "%b %d, %Y %I:%M %p",
            "%Y/%m/%d %H:%M",
            "%Y%m%dT%H%M",
            "%G-W%V-%uT%H:%M",
            "%Y-%jT%H:%M",
        ]
    ),
)
def test_unambiguous_spellings_need_no_format(instant, pattern):
    assert read(instant.strftime(pattern)) == spelled(
        instant.replace(second=0, microsecond=0, tzinfo=UTC)
    )


@seeded
@given(st.from_regex(r"20[0-9]{2}-[01][0-9]-[0-3][0-9]T[0-3][1-35-9]:[0-6][0-9]Z", fullmatch=True))
def test_a_time_is_valid_just_when_python_finds_it_so(text):
    try:
        expected = spelled(datetime.fromisoformat(text))
    except ValueError:
        expected = "bad_time"
    assert read(text) == expected


@seeded
@given(st.text("0123456789-/.:, TZ+aprMw年\x00", max_size=30))
def test_any_text_is_a_time_that_reads_back_or_a_fault(text):
    result = read(text)
    assert result.endswith("_time") or read(result) == result


@seeded
@given(st.integers(1, 300_000), st.sampled_from([("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)]))
def test_windows_and_durations(size, unit):
    length = Duration.parse(f"{size}{unit[0]}")
    assert length == size * unit[1] * 10**6 == Duration.parse(spell(length))
    assert Window.parse(f"{size}{unit[0]}") == Window("span", length)
    assert (Window.parse(f"last{size}"), Window.parse(f"last{size}each")) == (
        Window("last", size),
        Window("each", size),
    )


@seeded
@given(st.text("0123456789dhmslateach. -w٣", max_size=12))
def test_any_text_is_a_window_that_holds_something_or_an_error(text):
    try:
        window = Window.parse(text)
    except ConfigError as error:
        assert repr(text) in str(error)  # noqa: PT017
    else:
        assert window.size > 0 or text == "all"
