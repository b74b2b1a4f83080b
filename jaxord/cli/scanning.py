"""What `jaxord scan` takes and shows."""

import io
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import pandas as pd

from jaxord.api.fit import Fit
from jaxord.data.files.writing import write_atomically
from jaxord.errors import DataError
from jaxord.present.table import with_notes
from jaxord.present.text import aligned, interval, number, p_value, printable
lazy from jaxord.present.plot import scan

_PICTURES = ("png", "svg", "pdf")


def matching(patterns: Sequence[str], fit: Fit, keeps_outcome: bool) -> list[str]:
    """With each pattern replaced by the columns that it matches, other than the model's own."""
    assert fit._call is not None
    request, columns = fit.estimate.problem.sample.request, fit._call.source.columns
    design = request.design.columns(columns) if request.design else []
    own = {*request.needed, *design} - {*(request.outcome.variables if keeps_outcome else ())}
    names = []
    for pattern in patterns:
        matched = [name for name in columns if fnmatchcase(name, pattern) and name not in own]
        names += [pattern] if pattern in columns or not matched else matched
    return list(dict.fromkeys(names))


def lines(table: pd.DataFrame) -> list[str]:
    header = ["variable", "term", "estimate", "95% interval", "p", "q", "n"]
    if "measure" in table and table.measure.notna().any():
        header[2] = table.measure.dropna().iloc[0]
        table = table.assign(
            term=table.term.where(table.measure.notna(), table.term + ", no ratio")
        )
    rows = [
        [
            printable(row.variable),
            printable(row.term if pd.isna(row.level) else f"{row.level}: {row.term}"),
            number(row.estimate),
            interval(row.conf_low, row.conf_high),
            p_value(row.p_value),
            p_value(row.q_value),
            f"{row.nobs:,}",
        ]
        for row in table[table.term.notna()].itertuples()
    ]
    noted = table[table.note != ""].drop_duplicates("variable")
    notes = [printable(f"{row.variable}: {row.note}") for row in noted.itertuples()]
    return [*(aligned(header, rows) if rows else ()), *([""] if notes else ()), *notes]


def check_outputs(output: Path | None, plot: Path | None) -> None:
    """Before the work, which may be long."""
    if output is not None and output.suffix.lower() not in (".csv", ".xlsx"):
        raise DataError("--output must end in .csv or .xlsx.")
    if plot is not None and plot.suffix.lower()[1:] not in _PICTURES:
        raise DataError("--plot must end in .png, .svg or .pdf.")
    for path in filter(None, (output, plot)):
        if not path.absolute().parent.is_dir():
            raise DataError(f"There is no folder {str(path.parent)!r} to write in.")


def write(table: pd.DataFrame, output: Path | None, plot: Path | None) -> None:
    if output is not None:
        with_notes(pd.DataFrame(table), ()).save(output)
    if plot is not None:
        buffer = io.BytesIO()
        scan(table).figure.figure.savefig(buffer, format=plot.suffix.lower()[1:], dpi=150)
        write_atomically(plot, buffer.getvalue())
