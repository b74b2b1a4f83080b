"""SAS, Stata and SPSS files, with their labels."""

from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from jaxord.data.values import native

READERS = {
    ".xpt": "read_xport",
    ".sas7bdat": "read_sas7bdat",
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
}


def read_labelled(
    path: Path, pick: Callable[[list[str]], list[str]], encoding: str | None
) -> pd.DataFrame:
    import pyreadstat

    reader = getattr(pyreadstat, READERS[path.suffix.lower()])
    names = pick(reader(path, metadataonly=True, encoding=encoding)[1].column_names)
    frame, described = reader(path, usecols=names, encoding=encoding)
    columns, codes = {}, {}
    for name in names:
        column = frame[name].infer_objects()
        if pd.api.types.is_string_dtype(column):
            column = column.str.strip().replace("", None).astype("str")
        labels = _labels(column, described.variable_value_labels.get(name, {}))
        if labels:
            column = pd.Categorical(column.map(labels), list(labels.values()), ordered=True)
            codes[name] = labels
        columns[name] = column
    frame = pd.DataFrame(columns, frame.index)
    frame.attrs = {
        "labels": {
            name: label for name, label in described.column_names_to_labels.items() if label
        },
        "codes": codes,
    }
    return frame


def _labels(column: pd.Series, labels: Mapping[Any, str]) -> dict[Any, str]:
    """The labels over the range of codes present, in order; none unless every code has one.

    A number whose only labels are for missing or top codes, like "89 or older", so stays a number.
    """
    present = column.dropna().unique().tolist()
    if not present or not all(code in labels for code in present):
        return {}
    low, high = min(present), max(present)
    codes = sorted(
        code
        for code in labels
        if isinstance(code, str) == isinstance(low, str) and low <= code <= high
    )
    times = Counter(labels[code].strip() for code in codes)
    return {
        native(code): labels[code].strip()
        + (f" ({native(code)})" if times[labels[code].strip()] > 1 else "")
        for code in codes
    }
