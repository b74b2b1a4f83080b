"""Give a column of text cells its type, reading numbers as the file spells them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxord.data.dtypes import EXACT_IN_FLOAT
from jaxord.data.files.ticks import Ticks, are_ticks
from jaxord.data.values import MISSING_WORDS
from jaxord.errors import DataError

ALWAYS_MISSING = ("", "NA", "#N/A", "NaN", "NULL")
_SPACES = " \u00a0\u202f'’"
_NO_TEXT = pa.scalar(None, pa.large_string())
_ALWAYS_MISSING = pa.array(ALWAYS_MISSING, pa.large_string())
_MISSING_WORDS = pa.array(sorted(MISSING_WORDS), pa.large_string())
_TRUTHS = pa.array(["true", "false"], pa.large_string())


def _number(mark: str, groups: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{groups}{_SPACES}][0-9]{{3}})+)"
    return rf"^[-+−]?(?:(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|[Ii]nf)$"


_NUMBER = {".": _number(".", ","), ",": _number(",", ".")}
_ANY_NUMBER = re.compile("|".join(_NUMBER.values()))


def decimal_mark(rows: Sequence[Sequence[str]], delimiter: str) -> str | None:
    """The mark that some number in the file must be using, if they agree."""
    cells = set(chain.from_iterable(rows))
    if any("," in cell for cell in cells):
        columns = zip(*rows, strict=True)
        cells = set().union(
            *(column for column in columns if are_ticks(column, len(rows)) is Ticks.NO)
        )
    marked = pa.array([cell for cell in cells if "." in cell or "," in cell], pa.string())
    point, comma = (pc.match_substring_regex(marked, pattern) for pattern in _NUMBER.values())
    only = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    marks = [mark for mark, fits in only.items() if fits.true_count]
    return marks[0] if len(marks) == 1 or (marks and delimiter == ",") else None


def _is_list(name: str, cells: Any, mark: str | None) -> bool:
    if not pc.any(pc.match_substring(cells, ",")).as_py():
        return False
    distinct = pc.unique(pc.utf8_trim_whitespace(cells)).drop_null().to_pylist()
    ticks = are_ticks(distinct, len(cells))
    if ticks is Ticks.PERHAPS and mark is None:
        example = next(cell for cell in distinct if "," in cell)
        raise DataError(
            f"In the column {name!r}, {example!r} could be a decimal or a list of ticked codes. "
            'Give decimal="," (--decimal) for numbers, or decimal="." to keep lists as text.'
        )
    return ticks is Ticks.SURELY or (ticks is Ticks.PERHAPS and mark == ".")


def typed(name: str, cells: Any, mark: str | None, delimiter: str, may_list: bool = False) -> Any:
    """Numbers, true and false, or text, from Arrow strings. `mark` is the file's, if known."""
    # One word near the top spares a column of text the tests of every cell.
    is_text = any(_is_word(cell.strip()) for cell in cells[:5].to_pylist() if cell)
    numbers = None if is_text else _plain_numbers(cells, mark, delimiter)
    if may_list and not is_text and (numbers is None or mark == ","):
        is_text = _is_list(name, cells, mark)
    if not is_text and numbers is not None:
        return numbers
    cells = pc.utf8_trim_whitespace(cells)
    if not is_text:
        folded = pc.utf8_lower(cells)
        given = pc.if_else(pc.is_in(folded, _MISSING_WORDS), _NO_TEXT, cells)
        numbers = _plain_numbers(given, mark, delimiter)
        numbers = _spelt_numbers(name, given, mark, delimiter) if numbers is None else numbers
        if numbers is not None:
            return numbers
        folded = pc.utf8_lower(given)
        if pc.all(pc.is_in(folded.drop_null(), _TRUTHS)).as_py():
            truth = pc.equal(folded, "true")
            return pd.BooleanDtype().__from_arrow__(truth) if truth.null_count else np.array(truth)
    return pd.array(pc.if_else(pc.is_in(cells, _ALWAYS_MISSING), _NO_TEXT, cells), "str")


def _is_word(cell: str) -> bool:
    return not (_ANY_NUMBER.match(cell) or cell.lower() in (*MISSING_WORDS, "true", "false"))


def _plain_numbers(cells: Any, mark: str | None, delimiter: str) -> Any:
    """Numbers as a program writes them, which need no look at their spelling."""
    if mark == "," or (mark is None and delimiter == ";"):
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".") if mark else cells
    with suppress(pa.ArrowInvalid):
        return _numbers(cells)
    return None


def _spelt_numbers(name: str, given: Any, mark: str | None, delimiter: str) -> Any:
    """With thousands marks, or a decimal comma. None if some cell is no number."""
    values = pc.unique(given).drop_null()
    marks = [
        one
        for one, pattern in _NUMBER.items()
        if pc.all(pc.match_substring_regex(values, pattern), min_count=0).as_py()
    ]
    # Beside decimal points, "1,2" in a file of commas is a list of answers.
    if not marks or (marks == [","] and mark == "." and delimiter == ","):
        return None
    either = values.filter(pc.match_substring_regex(values, "[.,]"))
    if len(marks) == 2 and len(either):
        if mark is None and (delimiter == ";" or pc.match_substring(either, ",").true_count):
            raise DataError(
                f"In the column {name!r}, {either[0].as_py()!r} could be a decimal or a number of "
                'thousands, and nothing else in the file says which. Give decimal="." or '
                'decimal="," (--decimal).'
            )
        marks = [mark or "."]
    groups = "," if marks[0] == "." else "."
    given = pc.replace_substring_regex(given, f"[{_SPACES}{groups}]|^\\+", "")
    return _numbers(pc.replace_substring(pc.replace_substring(given, ",", "."), "−", "-"))


def _numbers(cells: Any) -> Any:
    """Whole numbers stay whole where they can. Identifiers too long for any number stay text."""
    numbers = np.array(cells.cast(pa.float64()))
    largest = np.fmax.reduce(np.abs(numbers), initial=0)
    long = largest >= EXACT_IN_FLOAT
    if (cells.null_count and not long) or (np.trunc(numbers[:20]) < numbers[:20]).any():
        return numbers
    with suppress(pa.ArrowInvalid):
        whole = cells.cast(pa.int64())
        return pd.Int64Dtype().__from_arrow__(whole) if whole.null_count else np.array(whole)
    if long and pc.all(pc.utf8_is_digit(cells)).as_py():
        return pd.array(cells, "str")
    return numbers
