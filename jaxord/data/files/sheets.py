"""Text files and workbooks: a grid of cells, in which the header and the numbers must be found."""

import re
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from jaxord.data.files.cells import decimal_mark, typed
from jaxord.errors import DataError

MOST_TEXT_BYTES = 2 * 10**9
_HEAD_ROWS, _MOST_TITLE_ROWS = 1000, 30
_RAGGED = (
    "The file's rows do not all have the same number of fields. Look for a stray separator or "
    "quote."
)
_DELIMITERS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
"""Legacy code pages cannot be told apart in a file that is mostly numbers, so one is assumed."""
Pick = Callable[[list[str]], list[str]]


def read_text(path: Path, pick: Pick, decimal: str | None, encoding: str | None) -> pd.DataFrame:
    import duckdb
    from charset_normalizer import from_path

    if path.stat().st_size > MOST_TEXT_BYTES:
        raise DataError(
            f"A text file may hold at most {MOST_TEXT_BYTES / 1e9:.0f} GB. Convert it to Parquet."
        )
    text = from_path(
        path,
        cp_isolation=[encoding] if encoding else _ENCODINGS,
        threshold=1.0,
        preemptive_behaviour=False,
    ).best()
    if text is None or "\0" in str(text)[:4096]:
        raise DataError(
            f"{path.name!r} is not text in a known encoding, nor named as a format that jaxord "
            "reads. Give encoding=, or its usual extension."
        )
    settings: Any = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=settings) as database:
        lines = re.sub(r"(?m)^[ \t]+$", "", str(text).replace("\r\n", "\n").replace("\r", "\n"))
        (copy := Path(folder, "data.csv")).write_text(lines, "utf-8", newline="")
        delimiter, skipped = _dialect(
            database, copy, [sign for sign in _DELIMITERS if sign in lines[:100_000]]
        )
        try:
            grid = database.read_csv(
                str(copy), sep=delimiter, header=False, all_varchar=True, comment=""
            )
        except duckdb.InvalidInputException:
            raise DataError(_RAGGED) from None
        grid = grid.filter(f"trim(concat({', '.join(grid.columns)})) <> ''")

        def cells(positions: Sequence[int]) -> pd.DataFrame:
            return grid.select(*(grid.columns[k] for k in positions)).to_arrow_table().to_pandas()

        head = grid.limit(_HEAD_ROWS).to_arrow_table().to_pandas()
        first = head.head(1).fillna("").to_numpy().ravel()
        unsplit = len(first) == 1 and any(sign in first[0] for sign in _DELIMITERS)
        if unsplit or skipped > _MOST_TITLE_ROWS or (skipped and _holds_number(first)):
            raise DataError(_RAGGED)
        return _table(head, cells, pick, decimal, delimiter)


def _dialect(database: Any, path: Path, candidates: list[str]) -> tuple[str, int]:
    """The delimiter, and how many lines lie above the table that it makes.

    Left to itself DuckDB prefers more columns, and would split decimal commas and skip the header.
    """
    import duckdb

    found = []
    for delimiter in candidates:
        query = (
            "SELECT SkipRows, len(Columns) FROM sniff_csv(?, delim=?, header=false, "
            "all_varchar=true, comment='')"
        )
        with suppress(duckdb.InvalidInputException):
            skipped, columns = database.execute(query, [str(path), delimiter]).fetchall()[0]
            found += [(skipped, -columns, delimiter)] if columns > 1 else []
    return (min(found)[2], min(found)[0]) if found else (_DELIMITERS[0], 0)


def read_excel(path: Path, pick: Pick, decimal: str | None, sheet: str | None) -> pd.DataFrame:
    grid = pd.read_excel(
        path, sheet or 0, header=None, dtype=str, engine="calamine", keep_default_na=False
    )
    grid = grid[grid.apply(lambda column: column.str.strip().fillna("") != "").any(axis=1)]
    return _table(
        grid.head(_HEAD_ROWS), lambda positions: grid.iloc[:, list(positions)], pick, decimal, ""
    )


def _table(
    head: pd.DataFrame,
    cells: Callable[[Sequence[int]], pd.DataFrame],
    pick: Pick,
    decimal: str | None,
    delimiter: str,
) -> pd.DataFrame:
    """The table in a grid that has no blank rows. `cells` fetches whole columns by position."""
    head = head.astype("str").fillna("").apply(lambda column: column.str.strip())
    if len(head) < 2:
        raise DataError(
            "The file has no rows below its header." if len(head) else "The file is empty."
        )
    top = _header_row(head.head(_MOST_TITLE_ROWS).to_numpy(object))
    body = head.iloc[top + 1 :]
    names = {
        k: name or f"column {k + 1}"
        for k, name in enumerate(head.iloc[top])
        if name or body.iloc[:, k].any()
    }
    chosen = pick(list(names.values()))
    if twice := [name for name in chosen if list(names.values()).count(name) > 1]:
        raise DataError(f"Several columns are named {twice[0]!r}. Rename all but one.")
    position = {name: k for k, name in names.items()}
    positions = list(dict.fromkeys([min(names), *(position[name] for name in chosen)]))
    grid = (
        _without_total(cells(positions))
        .iloc[top + 1 :]
        .reset_index(drop=True)
        .set_axis(positions, axis=1)
    )
    mark = decimal or decimal_mark(body.to_numpy(object).ravel())
    columns: dict[str, Any] = {
        name: typed(name, grid[position[name]], mark, delimiter) for name in chosen
    }
    return pd.DataFrame(columns, grid.index)


def _holds_number(cells: Any) -> bool:
    return any(re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", cell.strip()) for cell in cells)


def _without_total(grid: pd.DataFrame) -> pd.DataFrame:
    """A last row that alone is headed "Total" sums the others, and is no observation."""
    is_total = grid.iloc[:, 0].str.fullmatch(r"\s*(grand )?totals?:?\s*", case=False, na=False)
    return grid.iloc[:-1] if is_total.iloc[-1] and is_total.sum() == 1 else grid


def _header_row(rows: Any) -> int:
    """Titles and notes above a table fill few cells; its header fills most, and holds no number."""
    filled = (rows != "").sum(1)
    fullest = int(filled.argmax())
    for k in range(fullest, -1, -1):
        if filled[k] > filled.max() / 2 and not _holds_number(rows[k]):
            return k
    return fullest
