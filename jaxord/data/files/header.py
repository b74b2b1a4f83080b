"""Find the header among a grid's first rows, and the names and labels that it gives."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from jaxord.data.files.options import Reading
from jaxord.errors import DataError

MOST_TITLE_ROWS = 30
_TELLING_CELLS = 50
Row = Sequence[str]
_QUALTRICS = {("startdate", "start date"), ("responseid", "response id"), ("v1", "responseid")}
_WHOLE_QUESTION = ("response", "open-ended response")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")


class Header(NamedTuple):
    """`positions` has each chosen column's place in a row. The data begin at the row `body`."""

    positions: dict[str, int]
    labels: dict[str, str]
    body: int
    first: int
    """The place of the table's first column."""


def find_header(rows: Sequence[Row], numbers: Sequence[int], reading: Reading) -> Header:
    """`rows` are not blank, and are equally long. `numbers` are theirs in the file, from 1."""
    if not rows:
        raise DataError("The file is empty.")
    if reading.header_row is None:
        top = _likeliest(rows[:MOST_TITLE_ROWS])
    elif reading.header_row in numbers:
        top = numbers.index(reading.header_row)
    else:
        raise DataError(f"Row {reading.header_row} is blank or far down, so it is no header.")
    names, texts, depth = _names(rows[top : top + 3])
    body = rows[top + depth :]
    if not body:
        raise DataError("The file has no rows below its header.")
    named = {
        k: name or f"column {k + 1}"
        for k, name in enumerate(names)
        if name or any(row[k] for row in body)
    }
    chosen, times = reading.pick(list(named.values())), Counter(named.values())
    if twice := [name for name in chosen if times[name] > 1]:
        raise DataError(
            f"Several columns are named {twice[0]!r}. Rename all but one, or, if that row is not "
            "the header, give header_row= (--header-row)."
        )
    place = {name: k for k, name in named.items()}
    labels = {name: texts[place[name]] for name in chosen if texts and texts[place[name]] != name}
    positions = {name: place[name] for name in chosen}
    return Header(positions, {k: v for k, v in labels.items() if v}, top + depth, min(named))


def holds_number(row: Row) -> bool:
    return any(_NUMBER.fullmatch(cell) for cell in row)


def _likeliest(rows: Sequence[Row]) -> int:
    """Titles and notes above a table fill few cells; its header fills most, and holds no number."""
    for k in range(len(rows) - 1):
        corner = [row[:_TELLING_CELLS] for row in rows[k : k + 3]]
        if _is_qualtrics(corner) or _is_surveymonkey(corner):
            return k
    filled = [sum(map(bool, row)) for row in rows]
    # A remark beside one row of data does not make it the header.
    enough = max(sorted(filled)[-2:][0], max(filled) // 2 + 1)
    fullest = next(k for k, count in enumerate(filled) if count >= enough)
    for k in range(fullest, -1, -1):
        if filled[k] > max(filled) / 2 and not holds_number(rows[k]):
            # In a file of text alone, a row of data can be fuller than the header above it.
            one_short = k > 0 and filled[k - 1] == filled[k] - 1 > 1 and not rows[k - 1][0]
            return k - 1 if one_short and not holds_number(rows[k - 1]) else k
    return fullest


def _names(rows: Sequence[Row]) -> tuple[Row, Row, int]:
    """The columns' names, their questions if a row holds those, and the header's count of rows."""
    if _is_qualtrics(rows):
        return rows[0], rows[1], 3 if _has_import_ids(rows) else 2
    if _is_surveymonkey(rows):
        names, question = [], ""
        for upper, lower in zip(rows[0], rows[1], strict=True):
            question = upper or question
            whole = lower.casefold() in _WHOLE_QUESTION
            names.append(question if whole else f"{question} - {lower}" if lower else upper)
        return names, (), 2
    return rows[0], (), 1


def _has_import_ids(rows: Sequence[Row]) -> bool:
    return len(rows) > 2 and any(re.match(r"""\{\s*["']ImportId["']""", cell) for cell in rows[2])


def _is_qualtrics(rows: Sequence[Row]) -> bool:
    """Its workbooks have the row of questions but not that of import identifiers."""
    if len(rows) < 2:
        return False
    pairs = ((name.casefold(), text.casefold()) for name, text in zip(*rows[:2], strict=True))
    return _has_import_ids(rows) or not _QUALTRICS.isdisjoint(pairs)


def _is_surveymonkey(rows: Sequence[Row]) -> bool:
    """Under the questions is a row of their parts, which is blank under the respondent's own."""
    if len(rows) < 2 or not rows[0][0] or rows[1][0]:
        return False
    respondent = re.sub(r"[\s_]", "", rows[0][0].casefold()) == "respondentid"
    return respondent or any(cell.casefold() in _WHOLE_QUESTION for cell in rows[1])
