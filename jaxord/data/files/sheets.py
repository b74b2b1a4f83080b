"""Text files and workbooks: a grid of cells, in which the header and the numbers must be found."""

import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from jaxord.data.files.cells import decimal_mark, typed
from jaxord.errors import DataError

MOST_TEXT_BYTES = 2 * 10**9
_HEAD_ROWS = 1000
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
            f"{path.name!r} is not text in a known encoding, nor named as a format that jaxord reads. Give encoding=, or its usual extension."
        )
    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=settings) as database:
        (copy := Path(folder, "data.csv")).write_text(
            re.sub("\r\n?", "\n", str(text)), "utf-8", newline=""
        )
        grid = database.read_csv(
            str(copy),
            header=False,
            all_varchar=True,
            comment="",
            sample_size=-1 if len(text.raw) < 1e6 else 20480,
        )
        delimiter = database.execute("SELECT Delimiter FROM sniff_csv(?)", [str(copy)]).fetchall()[
            0
        ][0]
        grid = grid.filter(f"trim(concat({', '.join(grid.columns)})) <> ''")

        def cells(positions: Sequence[int]) -> pd.DataFrame:
            return grid.select(*(grid.columns[k] for k in positions)).to_arrow_table().to_pandas()

        return _table(
            grid.limit(_HEAD_ROWS).to_arrow_table().to_pandas(), cells, pick, decimal, delimiter
        )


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
    top = _header_row(head.head(30).to_numpy(object))
    body = head.iloc[top + 1 :]
    names = {
        k: name or f"column {k + 1}"
        for k, name in enumerate(head.iloc[top])
        if name or body.iloc[:, k].any()
    }
    if (
        len(names) == 1
        and re.search("[,;\t]", name := next(iter(names.values())))
        and body.iloc[:, 0].str.contains("[,;\t]").all()
    ):
        raise DataError(
            f"The rows under {name[:60]!r} do not all have the same number of fields. Look for a stray separator or quote."
        )
    chosen = pick(list(names.values()))
    if twice := [name for name in chosen if list(names.values()).count(name) > 1]:
        raise DataError(f"Several columns are named {twice[0]!r}. Rename all but one.")
    position = {name: k for k, name in names.items()}
    grid = cells([position[name] for name in chosen] or [0]).iloc[top + 1 :].reset_index(drop=True)
    mark = decimal or decimal_mark(body.to_numpy(object).ravel())
    columns: dict[str, Any] = {
        name: typed(name, grid.iloc[:, k], mark, delimiter) for k, name in enumerate(chosen)
    }
    return pd.DataFrame(columns, grid.index)


def _header_row(rows: Any) -> int:
    """Titles and notes above a table fill few cells; its header fills most, and holds no number."""
    filled = (rows != "").sum(1)
    fullest = int(filled.argmax())
    for k in range(fullest, -1, -1):
        if filled[k] > filled.max() / 2 and not any(
            re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in rows[k]
        ):
            return k
    return fullest
