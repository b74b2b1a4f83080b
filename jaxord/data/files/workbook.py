"""Excel and OpenDocument workbooks, whose cells already have types."""

import datetime
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import pyarrow
lazy from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from jaxord.data.dtypes import EXACT_IN_FLOAT
from jaxord.data.files.footer import MOST_FOOTER_ROWS, footer_rows
from jaxord.data.files.header import find_header
from jaxord.data.files.options import Reading
from jaxord.data.values import MISSING_WORDS, native
from jaxord.errors import DataError
from jaxord.messages import listed, nearest
lazy from jaxord.data.files.cells import ALWAYS_MISSING, typed

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_HEAD_ROWS = 200


def read_workbook(path: Path, reading: Reading) -> pd.DataFrame:
    grid = _sheet(path, reading.sheet)
    numbers = [k for k, row in enumerate(grid, 1) if any(str(cell).strip() for cell in row)]
    rows = [grid[k - 1] for k in numbers]
    reach = _HEAD_ROWS + (reading.header_row or 0)
    header = find_header([list(map(_text, row)) for row in rows[:reach]], numbers[:reach], reading)
    body = rows[header.body :]
    firsts = [row[header.first] for row in body]

    def others() -> Iterator[Any]:
        cells = list(zip(*body, strict=True))[header.first + 1 :]
        return (_column("", own, reading.decimal or ".") for own in cells)

    body = body[: len(body) - footer_rows(lambda: firsts, firsts[-MOST_FOOTER_ROWS:], others)]
    columns = {
        name: _column(name, [row[place] for row in body], reading.decimal)
        for name, place in header.positions.items()
    }
    frame = pd.DataFrame(columns, pd.RangeIndex(len(body)))
    frame.attrs = {"labels": header.labels} if header.labels else {}
    return frame


def _sheet(path: Path, wanted: str | None) -> list[list[Any]]:
    with CalamineWorkbook.from_path(path) as book:
        sheets = [one for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
        names = [one.name for one in sheets]
        visible = [one.name for one in sheets if one.visible == SheetVisibleEnum.Visible]
        if wanted is not None and wanted not in names:
            raise DataError(
                f"There is no sheet {wanted!r}; there are {listed(names)}.{nearest(wanted, names)}"
            )
        sheet = book.get_sheet_by_name(wanted or (visible or names)[0], load_merged_cells=False)
        return sheet.to_python(skip_empty_area=False)


def _text(cell: Any) -> str:
    return str(native(cell)).strip()


def _column(name: str, cells: Sequence[Any], mark: str | None) -> Any:
    """A column of text stays text. Among numbers, a text may be a number too, or say "missing"."""
    cells = [cell.strip() if isinstance(cell, str) else cell for cell in cells]
    kinds = set(map(type, cells)) - {str}
    texts = list({cell for cell in cells if isinstance(cell, str)})
    words = [text for text in texts if text.lower() not in MISSING_WORDS]
    if kinds and kinds <= {int, float}:
        spelt = typed(name, pyarrow.array(words, pyarrow.large_string()), mark, "")
        if isinstance(spelt, np.ndarray) and spelt.dtype.kind in "if":
            meaning = dict.fromkeys(texts, np.nan) | dict(zip(words, spelt, strict=True))
            numbers = np.array([meaning.get(cell, cell) for cell in cells], float)
            whole = (np.trunc(numbers) == numbers) & (np.abs(numbers) < EXACT_IN_FLOAT)
            return numbers.astype(int) if whole.all() else numbers
    values = [None if isinstance(cell, str) else cell for cell in cells]
    if kinds == {bool} and not words:
        return pd.array(values, "boolean") if texts else np.array(values)
    if kinds and kinds <= {datetime.date, datetime.datetime} and not words:
        return np.array(values, "datetime64[us]")
    if not kinds and texts == [""]:
        return np.full(len(cells), np.nan)
    return pd.array([None if cell in ALWAYS_MISSING else _text(cell) for cell in cells], "str")
