"""Read the ways that people spell a time, in one pass and without guessing.

Date libraries either take one format or guess, and none says what was *stated*: a month, a time
with no zone, or digits whose order is open. Those decide when a label counts as known.
"""

import numpy as np

from stream_te.columns.batches import NO_TIME
from stream_te.columns.compiled import Array, inlined, kernel, unsigned

# What a cell turned out to be, as bits so that a batch can say what it holds.
BLANK, ZONED, LOCAL, MONTH, OPEN_ORDER, UNREADABLE = (1 << bit for bit in range(6))
# Orders of an all-digit date. A cell of OPEN_ORDER has, in place of a time, those that fit it.
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = 1, 2, 4

_CLOCK, _UTC, _AM, _PM, _WEEK, _NOISE, _NULL = range(13, 20)
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday tues thur thurs"
_MEANINGS = {
    "t": _CLOCK,
    "z": _UTC,
    "utc": _UTC,
    "gmt": _UTC,
    "am": _AM,
    "pm": _PM,
    "w": _WEEK,
    **dict.fromkeys(("na", "null", "nat"), _NULL),
    **{name[:size]: i for size in (3, 9) for i, name in enumerate(_MONTHS.split(), 1)},
    "sept": 9,
    **{name[:size]: _NOISE for size in (3, 9) for name in _WEEKDAYS.split()},
    **dict.fromkeys(("st", "nd", "rd", "th", "at"), _NOISE),
}
_WORDS = np.array(
    [
        (sum((ord(letter) - 96) << 5 * i for i, letter in enumerate(word[::-1])), meaning)
        for word, meaning in _MEANINGS.items()
    ]
)
_DAYS_IN = np.array([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_NO_DAY = -(2**40)
_SPACE, _PLUS, _COMMA, _MINUS, _POINT, _SLASH, _COLON, _LETTER_T = b" +,-./:T"


@inlined
def _day_number(year: int, month: int, day: int) -> int:
    """Days since 1970, or _NO_DAY if there is no such date."""
    if not (1000 <= year <= 9999 and 1 <= month <= 12):
        return _NO_DAY
    leap = month == 2 and year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not 1 <= day <= _DAYS_IN[month] + leap:
        return _NO_DAY
    year -= month <= 2
    march_days = (153 * ((month + 9) % 12) + 2) // 5 + day - 1
    return year * 365 + year // 4 - year // 100 + year // 400 + march_days - 719_468


@inlined
def _full_year(value: int, digits: int) -> int:
    if digits == 2:
        return value + (1900 if value >= 69 else 2000)
    return value if digits == 4 else 0


@inlined
def _date(parts: Array, count: int, week: bool, order: int, this_year: int) -> tuple[int, int]:
    """The kind and the day of the date in `parts`: rows of (value, digits), 0 digits for a name."""
    a, b, c = parts[0, 0], parts[1, 0], parts[2, 0]
    a_digits, b_digits, c_digits = parts[0, 1], parts[1, 1], parts[2, 1]
    year, month, day, kind = 0, 0, 1, LOCAL
    if week:
        fourth = _day_number(a, 1, 4)
        number = fourth - (fourth + 3) % 7 + 7 * (b - 1) + c - 1
        fits = count == 3 and b >= 1 and 1 <= c <= 7 and number - c + 4 <= _day_number(a, 12, 31)
        return LOCAL, number if fits and fourth != _NO_DAY else _NO_DAY
    if count == 2 and a_digits == 4 and b_digits == 3:
        number = _day_number(a, 1, 1) + b - 1
        return LOCAL, number if b >= 1 and _NO_DAY // 2 < number <= _day_number(
            a, 12, 31
        ) else _NO_DAY
    if count == 2 and a_digits + b_digits <= 6 and max(a_digits, b_digits) == 4:
        year, month, kind = max(a, b), min(a, b), MONTH
    elif count != 3 or c_digits == 0 or b_digits > 2 or a_digits + b_digits == 0:
        return UNREADABLE, _NO_DAY
    elif a_digits == 4 and c_digits <= 2:
        year, month, day = a, b, c
    elif a_digits <= 2:
        year = _full_year(c, c_digits)
        if a_digits == 0 or (b_digits != 0 and order == MONTH_FIRST):
            month, day = a, b
        elif b_digits == 0 or order == DAY_FIRST:
            month, day = b, a
        elif order == YEAR_FIRST:
            year, month, day = _full_year(a, a_digits), b, c
        else:
            fits = DAY_FIRST * (_day_number(year, b, a) != _NO_DAY)
            fits += MONTH_FIRST * (_day_number(year, a, b) != _NO_DAY)
            first_year = _full_year(a, a_digits)
            if first_year <= this_year and _day_number(first_year, b, c) != _NO_DAY:
                fits += YEAR_FIRST
            return OPEN_ORDER, fits if fits else _NO_DAY
    return kind, _day_number(year, month, day)


@inlined
def _scan(data: Array, at: int, stop: int, order: int, year: int, parts: Array) -> tuple[int, int]:
    count = clock_parts = seconds = micros = hour = half = zone_parts = offset = 0
    sign, before, week, null, dotted, noise = 1, _SPACE, False, False, False, False
    while at < stop:
        byte, start = data[unsigned(at)], at
        if 48 <= byte <= 57:
            value = 0
            while at < stop and 48 <= data[unsigned(at)] <= 57:
                value = value * 10 + (data[unsigned(at)] - 48) if at - start < 9 else value
                at += 1
            digits = at - start
            if clock_parts and zone_parts == 0 and before == _COLON:
                if digits != 2 or clock_parts > 2 or value > 59:
                    return UNREADABLE, 0
                seconds += value * (60 if clock_parts == 1 else 1)
                clock_parts += 1
            elif clock_parts == 3 and zone_parts == 0 and (before == _POINT or before == _COMMA):
                micros, clock_parts = value * 10 ** (9 - min(digits, 9)) // 1000, 4
            elif clock_parts and zone_parts <= 1 and (before == _PLUS or before == _MINUS):
                sign, zone_parts = -1 if before == _MINUS else 1, 3 if digits == 4 else 2
                offset = value // 100 * 60 + value % 100 if digits == 4 else value * 60
                if digits == 3 or digits > 4 or offset > 18 * 60 or value % 100 > 59:
                    return UNREADABLE, 0
            elif zone_parts == 2 and before == _COLON and digits == 2 and value <= 59:
                offset, zone_parts = offset + value, 3
            elif before == _PLUS or before == _COLON or (count == 0 and before != _SPACE):
                return UNREADABLE, 0
            elif clock_parts == 0 and (
                count == 3 or before == _LETTER_T or (at < stop and data[unsigned(at)] == _COLON)
            ):
                if _MINUS <= before <= _SLASH or digits == 3 or digits == 5 or digits > 6:
                    return UNREADABLE, 0
                clock_parts = (digits + 1) // 2
                value *= 100 ** (3 - clock_parts)
                hour, seconds = value // 10_000, value // 100 % 100 * 60 + value % 100
                if value % 100 > 59 or seconds >= 3600:
                    return UNREADABLE, 0
            elif count == 0 and digits == 8:
                parts[0, 0], parts[1, 0], parts[2, 0] = (
                    value // 10_000,
                    value // 100 % 100,
                    value % 100,
                )
                parts[0, 1], parts[1, 1], parts[2, 1], count = 4, 2, 2, 3
            elif count < 3:
                parts[count, 0], parts[count, 1] = value, digits
                count, dotted = count + 1, before == _POINT
            else:
                return UNREADABLE, 0
            before = _SPACE
        elif 97 <= byte | 32 <= 122:
            word = meaning = 0
            while at < stop and 97 <= data[unsigned(at)] | 32 <= 122 and at - start < 12:
                word = (word << 5) + (data[unsigned(at)] & 31)
                at += 1
            for index in range(len(_WORDS)):
                if _WORDS[index, 0] == word:
                    meaning = _WORDS[index, 1]
                    break
            before = _LETTER_T if meaning == _CLOCK else _SPACE
            if (
                meaning == 0
                or (meaning <= 12 and count == 3)
                or (meaning == _UTC and not clock_parts)
            ):
                return UNREADABLE, 0
            if meaning <= 12:
                parts[count, 0], parts[count, 1] = meaning, 0
                count += 1
            elif meaning == _UTC:
                zone_parts = max(zone_parts, 1)
            half = meaning if meaning == _AM or meaning == _PM else half
            week, null = week or meaning == _WEEK, null or meaning == _NULL
            noise = noise or meaning != _NULL
        elif _PLUS <= byte <= _SLASH or byte == _COLON or byte <= _SPACE:
            # A space cancels a separator, so "5 Jan - 09:00" and "Jan 5, 2024" read plainly.
            before, noise = max(byte, _SPACE), noise or byte > _SPACE
            at += 1
        else:
            return UNREADABLE, 0
    if count == 0 and clock_parts == 0 and not noise:
        return BLANK, NO_TIME
    # Nobody writes a year first with points and two digits, nor a month as "2024.5".
    kind, day = _date(parts, count, week, order, 0 if dotted else year)
    if half:
        hour = hour % 12 + 12 * (half == _PM) if 1 <= hour <= 12 else 99
    seconds += 3600 * hour
    if day == _NO_DAY or null or (kind == MONTH and (clock_parts or dotted)):
        return UNREADABLE, 0
    if seconds * 1_000_000 + micros > 86_400_000_000:
        return UNREADABLE, 0
    if kind == OPEN_ORDER:
        return kind, day
    time = (day * 86_400 + seconds - sign * offset * 60) * 1_000_000 + micros
    return ZONED if zone_parts else kind, time


@kernel
def scan_times(
    data: Array,
    offsets: Array,
    order: int,
    this_year: int,
    parts: Array,
    kinds: Array,
    times: Array,
) -> int:
    """Fill `kinds` and `times`, and return all kinds seen. Only ZONED times are in UTC yet."""
    seen = 0
    for cell in range(len(times)):
        kind, times[cell] = _scan(data, offsets[cell], offsets[cell + 1], order, this_year, parts)
        kinds[cell] = kind
        seen |= kind
    return seen
