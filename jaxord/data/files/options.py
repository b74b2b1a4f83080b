"""What every reader is told."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from jaxord.data.labels.non_answers import PHRASES, Phrases

Pick = Callable[[list[str]], list[str]]
"""Given a file's columns, those to read."""


@dataclass(frozen=True)
class Reading:
    """`read`'s options. Each reader uses those that its format has."""

    pick: Pick
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    non_answers: Phrases = PHRASES
    catalog: Path | None = None
