"""Read a data file as it was downloaded or saved."""

import bz2
import gzip
import lzma
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd

from jaxord.data.files.labelled import READERS, read_labelled
from jaxord.data.files.sheets import read_excel, read_text
from jaxord.data.source import listed, nearest
from jaxord.errors import DataError

Pick = Callable[[list[str]], list[str]]
"""Given a file's columns, those to read."""

MOST_UNPACKED_BYTES = 8 * 10**9
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")


def read(
    path: str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, Excel, Parquet, SAS (XPT, sas7bdat), Stata or SPSS, compressed or not.

    Columns with value labels become ordered categoricals, in the order of their codes. Declared
    missing codes become missing. Variable labels are kept in `frame.attrs["labels"]`.

    Args:
        path: The file, or a folder of Parquet files.
        columns: The columns to read; all by default.
        encoding: A text file's encoding, if it is neither Unicode nor Western Windows.
        decimal: `"."` or `","`, for a text file whose numbers could be read either way.
        sheet: A workbook's sheet; the first by default.
    """
    wanted = [columns] if isinstance(columns, str) else columns

    def pick(names: list[str]) -> list[str]:
        for name in wanted or ():
            if name not in names:
                raise DataError(
                    f"{os.fspath(path)!r} has no column {name!r}.{nearest(name, names)}"
                )
        return names if wanted is None else list(dict.fromkeys(wanted))

    return read_picked(Path(path), pick, encoding, decimal, sheet)


def read_picked(
    path: Path,
    pick: Pick,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    if not path.exists():
        known = [one.name for one in path.parent.iterdir()] if path.parent.is_dir() else []
        raise DataError(f"There is no file {str(path)!r}.{nearest(path.name, known)}")
    if decimal not in (None, ".", ","):
        raise DataError(f'decimal must be "." or ","; got {decimal!r}.')
    try:
        with _unpacked(path) as plain:
            suffix = plain.suffix.lower()
            if sheet is not None and suffix not in EXCEL:
                raise DataError(f"sheet= is for workbooks, and {path.name!r} is not one.")
            if plain.is_dir() or suffix in PARQUET:
                dataset = open_parquet(plain)
                return dataset.to_table(columns=pick(dataset.schema.names)).to_pandas()
            if suffix in READERS:
                return read_labelled(plain, pick, encoding)
            return (
                read_excel(plain, pick, decimal, sheet)
                if suffix in EXCEL
                else read_text(plain, pick, decimal, encoding)
            )
    except DataError:
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise DataError(
            f"{str(path)!r} cannot be read: "
            f"{str(error).strip().splitlines()[0] if str(error).strip() else repr(error)}"
        ) from error


def open_parquet(path: Path) -> Any:
    import pyarrow.dataset

    return pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [
                n
                for n in archive.namelist()
                if not n.endswith("/")
                and not n.startswith("__MACOSX")
                and not Path(n).name.startswith(".")
            ]
            if len(names) != 1:
                raise DataError(
                    f"{path.name!r} must hold one file, but it holds {listed(names) or 'none'}. "
                    "Unzip it."
                )
            with archive.open(names[0]) as packed, _copied(packed, Path(names[0]).suffix) as plain:
                yield plain
    elif suffix in _OPENERS:
        with _OPENERS[suffix](path) as packed, _copied(packed, Path(path.stem).suffix) as plain:
            yield plain
    else:
        yield path


@contextmanager
def _copied(packed: IO[bytes], suffix: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        with open(plain := Path(folder, f"data{suffix}"), "wb") as file:
            while piece := packed.read(1 << 24):
                if file.write(piece) and file.tell() > MOST_UNPACKED_BYTES:
                    raise DataError(
                        f"The file unpacks to over {MOST_UNPACKED_BYTES / 1e9:.0f} GB. Convert it "
                        "to Parquet."
                    )
        yield plain
