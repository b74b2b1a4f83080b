"""SAS, Stata and SPSS files, with their labels."""

import codecs
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
lazy import pyreadstat

from jaxord.data.files.options import Reading
from jaxord.data.labels.codebook import with_codebooks
from jaxord.data.labels.non_answers import labelled_column
from jaxord.errors import DataError

FORMATS = {
    ".xpt": "read_xport",
    ".sas7bdat": "read_sas7bdat",
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
}
SAS = (".xpt", ".sas7bdat")
_XPT_RECORD, _DAY = 80, 86_400
_Clock = tuple[str, float, str]
"""The display formats that mark a date, the seconds in its unit, and its origin."""
_SAS_CLOCKS: list[_Clock] = [
    (r"(DATETIME|DATEAMPM|MDYAMPM|(E|B|IS)8601DT)[\d.]*", 1, "1960-01-01"),
    (
        r"(DATE|WEEKDATE|WORDDATE|(MMDDYY|DDMMYY|YYMMDD)[BCDNPS]?|(E|B|IS)8601DA)[\d.]*",
        _DAY,
        "1960-01-01",
    ),
]
_STATA_CLOCKS: list[_Clock] = [
    (r"%-?t[cC](?!HH|Hh|hH|hh).*", 1e-3, "1960-01-01"),
    (r"%-?t?d.*", _DAY, "1960-01-01"),
]
_SPSS_CLOCKS: list[_Clock] = [(r"(DATETIME|YMDHMS|[AEJS]?DATE)[\d.]*", 1, "1582-10-14")]


def read_labelled(path: Path, reading: Reading) -> pd.DataFrame:
    try:
        return _read(path, reading, reading.encoding, str)
    except UnicodeDecodeError, pyreadstat.ReadstatError:
        if reading.encoding or path.suffix.lower() == ".por":
            raise
        # These programs cut labels at a count of bytes, and keep text from older code pages.
        return _read(path, reading, "latin1", _mended)


def _mended(text: str) -> str:
    raw = text.encode("latin1")
    # A character that was cut in half is no sign of another encoding.
    decoded = raw.decode("utf-8", "replace")
    cut = not decoded[:-1].isascii() and "\ufffd" not in decoded[:-1]
    return decoded if "\ufffd" not in decoded or cut else raw.decode("cp1252", "replace")


def _read(
    path: Path, reading: Reading, encoding: str | None, mend: Callable[[str], str]
) -> pd.DataFrame:
    suffix = path.suffix.lower()
    reader = getattr(pyreadstat, FORMATS[suffix])
    options = {"encoding": _iconv_name(encoding)} if encoding and suffix != ".por" else {}
    described = reader(path, metadataonly=True, **options)[1]
    if suffix == ".xpt":
        _refuse_cut_short(path, sum(described.variable_storage_width.values()))
    stored = {mend(name): name for name in described.column_names}
    names = reading.pick(list(stored))
    frame, described = reader(
        path, usecols=[stored[name] for name in names], disable_datetime_conversion=True, **options
    )
    value_labels = described.variable_value_labels
    if suffix in SAS:
        value_labels = _catalog_labels(path, reading, described.original_variable_types, options)
    clocks = _SAS_CLOCKS if suffix in SAS else _STATA_CLOCKS if suffix == ".dta" else _SPSS_CLOCKS
    columns, codebooks, labels = {}, {}, {}
    for name in names:
        column = _typed(frame[stored[name]], described.original_variable_types, clocks, mend)
        own = {code: mend(label) for code, label in value_labels.get(stored[name], {}).items()}
        columns[name], codebooks[name] = labelled_column(column, own, reading.non_answers)
        if label := described.column_names_to_labels.get(stored[name]):
            labels[name] = mend(label)
    return with_codebooks(pd.DataFrame(columns, frame.index), codebooks, {"labels": labels})


def _iconv_name(encoding: str) -> str:
    return codecs.lookup(encoding).name.removesuffix("-sig").replace("iso8859", "iso-8859")


def _typed(
    column: pd.Series, formats: Mapping[str, str], clocks: list[_Clock], mend: Callable[[str], str]
) -> pd.Series:
    column = column.infer_objects()
    if column.dtype.kind not in "biuf":
        column = column.astype("str").str.strip().replace("", None)
        return column if mend is str else column.map(mend, na_action="ignore").astype("str")
    for pattern, unit, origin in clocks:
        if re.fullmatch(pattern, formats.get(str(column.name)) or ""):
            return _dates(column * unit, origin)
    return column


def _dates(seconds: pd.Series, origin: str) -> pd.Series:
    """One that lies outside the years 1 to 9999 is a slip or a code, and becomes missing."""
    start = pd.Timestamp(origin).as_unit("ms")
    low, high = (
        (pd.Timestamp(day) - start).total_seconds() for day in ("0001-01-01", "9999-12-31")
    )
    milliseconds = (seconds.where(seconds.between(low, high)) * 1000).round()
    return start + milliseconds.astype("timedelta64[ms]")


def _catalog_labels(
    path: Path, reading: Reading, formats: Mapping[str, str | None], options: dict[str, Any]
) -> dict[str, Mapping[Any, str]]:
    beside = {one.name.lower(): one for one in path.parent.iterdir()}
    catalog = reading.catalog or beside.get(f"{path.stem.lower()}.sas7bcat")
    catalog = catalog or beside.get("formats.sas7bcat")
    if catalog is None:
        return {}
    known = pyreadstat.read_sas7bcat(catalog, **options)[1].value_labels
    known = {name.upper(): labels for name, labels in known.items()}
    # A variable's format may end in a width, which the catalog's name for it does not have.
    return {
        name: known.get((one or "").upper().rstrip("0123456789."), {})
        for name, one in formats.items()
    }


def _refuse_cut_short(path: Path, row_bytes: int) -> None:
    """A transport file states no count of rows, but is padded with blanks to whole records."""
    size = path.stat().st_size
    with open(path, "rb") as file:
        head = file.read(1 << 23)
        marker = re.search(rb"HEADER RECORD\*{7}OBS", head)
        left = (size - marker.start() - _XPT_RECORD) % row_bytes if marker and row_bytes else 0
        file.seek(size - left)
        if size % _XPT_RECORD or file.read().strip(b" \0"):
            raise DataError(f"{path.name!r} ends in the middle of a row. Download it again.")
