"""`Table`: a data frame for people to read, whose labels stay text in every format."""

import io
import os
import re
from collections.abc import Callable, Sequence
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from jaxord.console import for_console
from jaxord.data.files.writing import write_atomically
from jaxord.errors import DataError
from jaxord.present.text import number, printable

Target = str | os.PathLike[str] | None
_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        **{sign: f"{{{sign}}}" for sign in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "χ": r"$\chi$",
        "²": "$^2$",
        "−": "$-$",
    }
)
_FIGURES = re.compile(r"-[\d.]+(e[-+]\d+)?( \((-?[\d.]+(e[-+]\d+)?( to )?)+\))?")


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", escape(text, quote=False))


def _no_formula(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return (
        f"'{text}"
        if text.lstrip().startswith(("=", "+", "-", "@")) and not _FIGURES.fullmatch(text)
        else text
    )


class Table(pd.DataFrame):
    """A data frame with notes. Each `to_` method writes to a path if given one, or returns text."""

    @property
    def notes(self) -> list[str]:
        """The sentences beneath the table."""
        return list(self.attrs.get("notes", ()))

    def _cells(self, safe: Callable[[str], str], rounded: bool = True) -> pd.DataFrame:
        def cell(value: Any) -> Any:
            if isinstance(value, str):
                return safe(printable(value))
            return (
                value
                if not rounded
                else number(value, 2)
                if isinstance(value, float)
                else str(value)
            )

        return (
            pd.DataFrame(self)
            .astype(object)
            .map(cell)
            .rename(columns=lambda name: safe(printable(name)))
        )

    def to_html(self, path: Target = None) -> str | None:
        """An HTML table, with its notes."""
        notes = "".join(f'<p class="note">{escape(note)}</p>' for note in self.notes)
        return _deliver(
            self._cells(escape).to_html(index=False, escape=False, border=0) + notes, path
        )

    def to_latex(self, path: Target = None) -> str | None:
        """A `tabular`, for the booktabs package."""
        body = self._cells(lambda text: text.translate(_LATEX)).to_latex(index=False, escape=False)
        return _deliver(
            "\n".join([body, *(f"{note.translate(_LATEX)}\n" for note in self.notes)]), path
        )

    def to_markdown(self, path: Target = None) -> str | None:
        """A pipe table, with its notes."""
        body = self._cells(_markdown).to_markdown(index=False, disable_numparse=True)
        return _deliver("\n\n".join([body, *map(_markdown, self.notes)]) + "\n", path)

    def to_csv(
        self, path: Target = None, encoding: str = "utf-8-sig", **options: Any
    ) -> str | None:
        """CSV, unrounded and without the notes. The `options` are pandas'."""
        options = {"index": False, "lineterminator": "\n", **options}
        cells = self._cells(_no_formula, rounded=False).infer_objects()
        return _deliver(cells.to_csv(**options), path, encoding)

    def to_excel(self, path: str | os.PathLike[str], index: bool = False) -> None:
        """A workbook of one sheet, in which no text becomes a formula or a link."""
        buffer = io.BytesIO()
        options = {"strings_to_formulas": False, "strings_to_urls": False}
        with pd.ExcelWriter(
            buffer, engine="xlsxwriter", engine_kwargs={"options": options}
        ) as writer:
            sheet = writer.book.add_worksheet("Table")
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
            self._cells(str, rounded=False).to_excel(writer, sheet_name="Table", index=index)
            sheet.autofit()
            sheet.write_column(len(self) + 2, 0, self.notes)
        write_atomically(path, buffer.getvalue())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the format that the extension names: .html, .tex, .md, .csv or .xlsx."""
        writers: dict[str, Callable[..., Any]] = {
            ".html": self.to_html,
            ".tex": self.to_latex,
            ".md": self.to_markdown,
            ".csv": self.to_csv,
            ".xlsx": self.to_excel,
        }
        if (suffix := Path(path).suffix.lower()) not in writers:
            raise DataError(f"A table is saved as {', '.join(writers)}; got {suffix!r}.")
        writers[suffix](path)

    def __repr__(self) -> str:
        lines = [self._cells(str).to_string(index=False), *map(printable, self.notes)]
        return for_console("\n".join(lines))

    def _repr_html_(self) -> str:
        return f'<div class="tex2jax_ignore mathjax_ignore">{self.to_html()}</div>'


def _deliver(text: str, path: Target, encoding: str = "utf-8") -> str | None:
    if path is None:
        return text
    write_atomically(path, text.encode(encoding))
    return None


def with_notes(frame: pd.DataFrame, notes: Sequence[str]) -> Table:
    table = Table(frame.reset_index(drop=True))
    table.attrs = {"notes": list(notes)}
    return table
