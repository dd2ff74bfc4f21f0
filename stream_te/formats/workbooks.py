"""Workbooks, read as the grid of text that a faithful CSV export would be."""

import io
import re
import zipfile
from collections.abc import Collection, Iterator
from xml.etree import ElementTree

import fastexcel
import polars as pl

from stream_te.errors import InputError
from stream_te.formats.cells import float_strings
from stream_te.formats.faults import Fault, Faults
from stream_te.formats.grids import ROWS_ABOVE_HEADER, grid_source, header_among
from stream_te.formats.sources import Source
from stream_te.formats.tables import loosely

_EXACT_IN_A_CELL = 1e15
# A formula that gave blank text has the type "str".
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+)([0-9]+)"(?![^>]*t="str")[^>]*><f[ >/][^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def read_workbook(name: str, data: bytes, wanted: Collection[str]) -> Source:
    """The sheet whose header has the most of the wanted columns."""
    try:
        workbook = fastexcel.read_excel(data)
        candidates = []
        for sheet in workbook.sheet_names:
            top = _load(workbook, sheet, "string", ROWS_ABOVE_HEADER + 1).to_polars().fill_null("")
            if top.height:
                candidates.append((*header_among(top.rows(), wanted), sheet))
        if not candidates:
            raise InputError(f"{name} is empty: it has no header")
        score, index, sheet = max(candidates, key=lambda candidate: candidate[0])
        if len(rivals := [own for rank, _, own in candidates if rank[0] == score[0] > 0]) > 1:
            raise InputError(
                f"{name}: the sheets {rivals} have the same columns; join them, or keep one"
            )
        frame = _cells(workbook, sheet)
        columns = _load(workbook, sheet, "string", 1).available_columns()
    except fastexcel.FastExcelError as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}") from None
    headers, names, faults = list(frame.row(index)), set(map(loosely, wanted)), Faults()
    used = {
        column.absolute_index: header
        for column, header in zip(columns, headers, strict=True)
        if loosely(header) in names
    }
    for row, column in _uncalculated(data, sheet):
        if index < row < frame.height and column in used:
            cause = "the formula has no saved value; open the file in a spreadsheet and save it"
            faults.setdefault(row - index - 1, Fault(used[column], "not_a_value", cause))
    return grid_source(name, frame[index + 1 :], headers, index + 2, faults)


def _uncalculated(data: bytes, sheet: str) -> Iterator[tuple[int, int]]:
    """The row and column of each formula that a program wrote. The library reads it as blank."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{part}"))
            for part in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        entry = next(own for own in book.iterfind(".//{*}sheet") if own.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(own.attrib["Target"] for own in links if own.get("Id") == link)
        cells = archive.read("xl/" + target.lstrip("/").removeprefix("xl/"))
    for letters, row in _UNCALCULATED.findall(cells) if b"<f" in cells else ():
        column = sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1]))
        yield int(row) - 1, column - 1


def _load(
    workbook: fastexcel.ExcelReader, sheet: str, dtype: fastexcel.DType, rows: int | None = None
) -> fastexcel.ExcelSheet:
    return workbook.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype)


def _cells(workbook: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    """As text, the library rounds numbers and blanks errors, so both are put back."""
    batch, errors = _load(workbook, sheet, "string").to_arrow_with_errors()
    # Only numbers and booleans can be read as booleans, whereas text such as 007 passes for a float.
    truths, floats = (_load(workbook, sheet, dtype).to_polars() for dtype in ("boolean", "float"))
    columns = []
    for text, truth, number in zip(pl.DataFrame(batch), truths, floats, strict=True):
        is_number = truth.is_not_null() & ~text.is_in(["true", "false"])
        columns.append(
            float_strings(number, _EXACT_IN_A_CELL).zip_with(is_number.fill_null(value=False), text)
        )
    broken: dict[int, dict[int, str]] = {}
    for error in errors.errors if errors else ():
        row, column = error.offset_position
        broken.setdefault(column, {})[row] = (
            "#" + re.findall(r"\w+", error.detail)[-1].upper() + "!"
        )
    for column, cells in broken.items():
        columns[column] = columns[column].scatter(list(cells), list(cells.values()))
    return pl.DataFrame(columns).fill_null("")
