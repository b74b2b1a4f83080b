"""Give a column of text cells its type, reading numbers as the file spells them."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.values import MISSING_WORDS
from jaxord.errors import DataError

_ALWAYS_MISSING = ["", "NA", "#N/A", "NaN", "NULL"]
_SPACES = " \u00a0\u202f'’"


def _number(mark: str, groups: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{groups}{_SPACES}][0-9]{{3}})+)"
    return rf"[-+−]?(?:(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|[Ii]nf)"


_NUMBER = {".": _number(".", ","), ",": _number(",", ".")}


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that some number in the file must be using, if they agree."""
    marked = {cell for cell in cells if "." in cell or "," in cell}
    fits = (
        [mark for mark, pattern in _NUMBER.items() if re.fullmatch(pattern, cell)]
        for cell in marked
    )
    found = {marks[0] for marks in fits if len(marks) == 1}
    return found.pop() if len(found) == 1 else None


def typed(name: str, cells: pd.Series, mark: str | None, delimiter: str) -> Any:
    """Numbers, true and false, or text. `mark` is the file's decimal mark, if that is known."""
    codes, found = pd.factorize(cells.astype("str"))
    values = pd.Series(
        [*found, ""] if len(found) < 64 else found.append(pd.Index([""], dtype="str")), dtype="str"
    ).str.strip()
    folded = values.str.lower()
    absent = folded.isin(MISSING_WORDS).to_numpy()
    given = values[~absent]
    marks = [
        one
        for one, pattern in _NUMBER.items()
        if given.head(50).str.fullmatch(pattern).all() and given.str.fullmatch(pattern).all()
    ]
    if len(marks) == 2 and len(either := given[given.str.contains("[.,]")]):
        if mark is None and (delimiter == ";" or either.str.contains(",").any()):
            raise DataError(
                f"In the column {name!r}, {either.iloc[0]!r} could be a decimal or a number of "
                "thousands, and nothing "
                'else in the file says which. Give decimal="." or decimal="," (--decimal).'
            )
        marks = [mark or "."]
    if marks:
        plain = (
            given.str.replace(f"[{_SPACES}{',' if marks[0] == '.' else '.'}]", "", regex=True)
            .str.replace(",", ".")
            .str.replace("−", "-")
        )
        whole = not absent[codes].any() and plain.str.fullmatch(r"-?[0-9]{1,18}").all()
        numbers = np.zeros(len(values), int) if whole else np.full(len(values), np.nan)
        numbers[~absent] = plain.astype("int64[pyarrow]" if whole else "float64[pyarrow]")
        return numbers[codes]
    if folded[~absent].isin(["true", "false"]).all():
        truth = (folded == "true").to_numpy()[codes]
        return pd.arrays.BooleanArray(truth, absent[codes]) if absent[codes].any() else truth
    return values.mask(values.isin(_ALWAYS_MISSING)).array.take(codes)
