"""Tell the answers to "tick all that apply", such as 2 and 1,3, from numbers with a comma."""

import re
from collections.abc import Collection
from enum import Enum

from jaxord.data.values import MISSING_WORDS

_CODES = re.compile(r"[1-9][0-9]?(,[1-9][0-9]?)*")
_NO_ANSWER = re.compile(r"0|-[0-9]+|[789]{2,}")
_MOST_OPTIONS = 20


class Ticks(Enum):
    NO, PERHAPS, SURELY = range(3)


def are_ticks(cells: Collection[str], rows: int) -> Ticks:
    """For a column's values. Ticked codes are small, mostly rise, and are also given alone."""
    distinct = {cell for cell in set(cells) if cell.lower() not in MISSING_WORDS}
    given = [cell for cell in distinct if cell and not _NO_ANSWER.fullmatch(cell)]
    if not all(map(_CODES.fullmatch, given)):
        return Ticks.NO
    lists = [list(map(int, cell.split(","))) for cell in given if "," in cell]
    alone = [int(cell) for cell in given if "," not in cell]
    if any(len(codes) > 2 for codes in lists):
        return Ticks.SURELY
    ends = {last for _, last in lists}
    possible = all(first != last and max(first, last) <= _MOST_OPTIONS for first, last in lists)
    rising = sum(first < last for first, last in lists)
    recur = bool(alone) or rows > 2 * len(distinct)
    if not (possible and recur and ends - {5} and rising >= 0.6 * len(lists)):
        return Ticks.NO
    tidy = rising == len(lists) and min(len(ends), len(alone)) > 1 and max(ends) <= max(alone) + 1
    return Ticks.SURELY if tidy else Ticks.PERHAPS
