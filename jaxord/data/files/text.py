"""Delimited text. chardet names the encoding, Python decodes it, and pyarrow parses it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
lazy import chardet
lazy import pyarrow
lazy import pyarrow.compute as pc
lazy import pyarrow.csv

from jaxord.data.files.footer import MOST_FOOTER_ROWS, footer_rows
from jaxord.data.files.header import (
    MOST_TITLE_ROWS,
    Header,
    find_header,
    holds_number,
)
from jaxord.data.files.options import Reading
from jaxord.errors import DataError
lazy from jaxord.data.files.cells import decimal_mark, typed

_DELIMITERS = ",;\t|"
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
"""Legacy code pages cannot be told apart in a file that is mostly numbers, so one is assumed."""
_HEAD_ROWS, _HEAD_CHARACTERS, _TELLING_BYTES = 1000, 1 << 18, 1 << 16
_RAGGED = "The file's rows do not all have the same number of fields"
_FROM_R = re.compile(r'"[^"]*"( "[^"]*")+\n')
"""The header that `write.table` gives by default."""
_END, _UNDECODED = "end of the file", "\ufffd"


class _Head(NamedTuple):
    """The first rows that are not blank, with the line on which each starts and their `width`."""

    delimiter: str
    rows: list[list[str]]
    lines: list[int]
    width: int


def read_text(path: Path, reading: Reading) -> pd.DataFrame:
    encoding = reading.encoding or _encoding(path)
    with _decoded(path, encoding) as file:
        head = _best_head(_first_lines(file, reading.header_row or 1), reading.header_row or 1)
    header = find_header(head.rows, head.lines, reading)
    grid = _Grid(path, encoding, head.delimiter, head.width, head.lines[header.body] - 1)
    mark = reading.decimal or decimal_mark(head.rows[header.body :], head.delimiter)
    table = _body(grid, header, mark)
    columns, damaged = {}, []
    for name, place in header.positions.items():
        cells = table[str(place)]
        columns[name] = typed(name, cells, mark, head.delimiter, reading.decimal != ",")
        if _UNDECODED in name or (columns[name].dtype == "str" and _holds_undecoded(cells)):
            damaged.append(name)
    if damaged:
        _refuse_undecodable(path, encoding, damaged[0])
    # Copying joins the columns into blocks, without which pandas warns about a wide frame.
    frame = pd.DataFrame(columns, pd.RangeIndex(len(table)), copy=len(columns) > 50)
    frame.attrs = {"labels": header.labels} if header.labels else {}
    return frame


def _encoding(path: Path) -> str:
    """From the first lines and those that are not ASCII, which may come anywhere."""
    with open(path, "rb") as file:
        sample = file.read(_TELLING_BYTES // 2) + file.readline(_TELLING_BYTES)
        while sample.isascii() and (piece := file.read(1 << 20) + file.readline(_TELLING_BYTES)):
            if not piece.isascii():
                sample += b"\n".join(line for line in piece.splitlines() if not line.isascii())
    encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise DataError(
            f"{path.name!r} is not text in a known encoding, nor named as a format that jaxord "
            "reads. Give encoding=, or its usual extension."
        )
    return encoding


def _decoded(path: Path, encoding: str) -> IO[str]:
    return open(path, encoding=encoding, errors="replace")


def _holds_undecoded(cells: Any) -> bool:
    return bool(pc.any(pc.match_substring(cells, _UNDECODED)).as_py())


def _refuse_undecodable(path: Path, encoding: str, name: str) -> None:
    """Replaced characters could merge two labels. A file may also hold that sign as such."""
    try:
        with open(path, encoding=encoding) as file:
            while file.read(1 << 20):
                pass
    except UnicodeError:
        raise DataError(
            f"The column {name!r} holds bytes that are not {encoding} text. Give the file's "
            "encoding= (--encoding), or leave the column out with columns=."
        ) from None


def _first_lines(file: IO[str], first: int) -> list[str]:
    """From the line `first`: enough for any title, and then as many as are quick to look at."""
    lines = list(islice(file, first - 1, first - 1 + 2 * MOST_TITLE_ROWS))
    if sum(map(len, lines)) < _HEAD_CHARACTERS:
        lines += file.readlines(_HEAD_CHARACTERS)
    if lines and first == 1:
        lines[0] = lines[0].removeprefix("\ufeff")
    return lines if not file.read(1) else [*lines, _END]


def _best_head(lines: list[str], first: int) -> _Head:
    """By the delimiter that makes a table soonest, since a comma also splits decimals."""
    start = "".join(lines[: 2 * MOST_TITLE_ROWS])
    signs = " " if _FROM_R.match(start) else _DELIMITERS
    heads = [_head(lines, sign, first) for sign in signs if sign in start]

    def misfits(head: _Head) -> tuple[int, int]:
        return sum(len(row) != head.width for row in head.rows), -head.width

    # A single column has no delimiter, but its cells may still be quoted.
    head = min((one for one in heads if one.width > 1), key=misfits, default=None)
    head = head or _head(lines, ",", first)
    top = next((k for k, row in enumerate(head.rows) if len(row) == head.width), 0)
    above = head.rows[top - 1] if top else []
    if len(above) == head.width - 1 > 1 and not holds_number(above):
        # R leaves out the name of its row names; other programs end only the data with a separator.
        above.insert(0 if any(row[-1] for row in head.rows[top:]) else len(above), "")
        top -= 1
    if top > MOST_TITLE_ROWS or (top and holds_number(head.rows[top])):
        raise _ragged(head.delimiter.join(head.rows[top]))
    odd = next((row for row in head.rows[top:] if len(row) != head.width), None)
    if odd is not None:
        raise _ragged(head.delimiter.join(odd))
    return head._replace(rows=head.rows[top:], lines=head.lines[top:])


def _head(lines: list[str], delimiter: str, first: int) -> _Head:
    reader, rows, starts, line = csv.reader(lines, delimiter=delimiter), [], [], first
    for row in islice(_until_too_long(reader), _HEAD_ROWS):
        cells = [cell.strip() for cell in row]
        # The last row may have been cut short, with the lines.
        if any(cells) and not (lines[-1] == _END and reader.line_num == len(lines)):
            rows.append(cells)
            starts.append(line)
        line = first + reader.line_num
    widths = Counter(map(len, reversed(rows)))
    return _Head(delimiter, rows, starts, widths.most_common(1)[0][0] if rows else 0)


def _until_too_long(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """Python's reader has a limit on a cell's length, which pyarrow's has not."""
    with suppress(csv.Error):
        yield from rows


def _ragged(row: str) -> DataError:
    return DataError(f"{_RAGGED}: see {row[:80]!r}. Look for a stray separator or quote.")


class _Utf8(io.RawIOBase):
    """Decoded text as pyarrow takes it, and then a `last` line."""

    def __init__(self, file: IO[str], last: str) -> None:
        self.file, self.last = file, last

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        text = self.file.read(size // 4)  # a character takes up to four bytes
        if not text:
            text, self.last = self.last, ""
        return text.encode()


@dataclass(frozen=True)
class _Grid:
    """The rows below the header, which follow so many `skipped` lines."""

    path: Path
    encoding: str
    delimiter: str
    width: int
    skipped: int

    def batches(self, places: Sequence[int]) -> Iterator[Any]:
        """These columns as text. A line is added at the end, which an open quote would swallow."""
        last, odd, names = _END + self.delimiter * self.width, [], list(map(str, places))

        def on_odd_row(row: Any) -> str:
            if row.text.strip(f' \t"{self.delimiter}'):
                odd.append(row.text)
            return "error" if odd and odd != [last] else "skip"

        reading = pyarrow.csv.ReadOptions(
            column_names=list(map(str, range(self.width))),
            block_size=max(1 << 22, self.width << 13),
            use_threads=False,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=on_odd_row
        )
        converting = pyarrow.csv.ConvertOptions(
            include_columns=names,
            column_types=dict.fromkeys(names, pyarrow.large_string()),
            null_values=[""],
            strings_can_be_null=True,
        )
        with _decoded(self.path, self.encoding) as file:
            for _ in range(self.skipped):
                file.readline()
            try:
                yield from pyarrow.csv.open_csv(
                    _Utf8(file, f"\n{last}\n"), reading, parsing, converting
                )
            except pyarrow.ArrowInvalid:
                odd = odd or [""]
        if odd != [last]:
            raise _ragged(odd[0]) if any(odd) else DataError("A quote in the file is never closed.")


def _body(grid: _Grid, header: Header, mark: str | None) -> Any:
    """The chosen columns, without blank rows or a row of totals."""
    places = list(dict.fromkeys([header.first, *header.positions.values()]))
    table = pyarrow.Table.from_batches(grid.batches(places))
    blank = _blank_rows(table)
    if blank.any() and len(places) < grid.width:
        blank = np.concatenate([_blank_rows(one) for one in grid.batches(range(grid.width))])
    table = table.filter(~blank) if blank.any() else table

    def others() -> Iterator[Any]:
        if header.first + 1 == grid.width:
            return iter(())
        whole = pyarrow.Table.from_batches(grid.batches(range(header.first + 1, grid.width)))
        whole = whole.filter(~blank)
        return (typed("", cells, mark or ".", grid.delimiter) for cells in whole.columns)

    last = table[0][-MOST_FOOTER_ROWS:].to_pylist()
    return table[: len(table) - footer_rows(table[0].to_pylist, last, others)]


def _blank_rows(table: Any) -> np.ndarray:
    blank = np.ones(len(table), bool)
    for column in table.columns:
        blank &= np.array(pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True))
        if not blank.any():
            break
    return blank
