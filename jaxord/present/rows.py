"""An account of every row of the input, in the order in which rows are left out."""

from collections.abc import Callable, Iterator

from jaxord.data.samples.summary import SampleSummary


def flow(summary: SampleSummary, shown: Callable[[str], str] = str) -> Iterator[tuple[str, int]]:
    """Each cause, and the rows left out for it. `shown` gives a variable's name."""
    steps = [("Outside the subset", summary.outside)]
    for name, by_label in summary.non_answers.items():
        steps += [(f"{shown(name)}: {label}", rows) for label, rows in by_label.items()]
    steps += [(f"{shown(name)}: missing", rows) for name, rows in summary.missing.items()]
    steps += [
        ("Zero weight", summary.weightless),
        ("The rest of those cases", summary.in_lost_cases),
    ]
    return ((cause, rows) for cause, rows in steps if rows)


def unknown_note(summary: SampleSummary) -> str:
    if not summary.unknown:
        return ""
    return (
        f"{summary.unknown:,} rows are kept in the subset although a value that it uses is missing"
    )


def rows_line(summary: SampleSummary) -> str:
    parts = [f"{summary.rows:,} read"]
    if summary.outside:
        parts.append(f"{summary.outside:,} outside the subset")
    for name, by_label in summary.non_answers.items():
        counts = ", ".join(f"{label} {rows:,}" for label, rows in by_label.items())
        parts.append(f"non-answers to {name}: {counts}")
    if summary.missing:
        parts.append("missing " + ", ".join(f"{name} {n:,}" for name, n in summary.missing.items()))
    if summary.weightless:
        parts.append(f"{summary.weightless:,} with zero weight")
    if summary.in_lost_cases:
        parts.append(f"{summary.in_lost_cases:,} more in the same cases")
    parts.append(f"{summary.used:,} fitted")
    if summary.nobs != summary.used or summary.units != "rows":
        units = "observations" if summary.units == "rows" else summary.units
        parts[-1] += f", as {summary.nobs:,} {units}"
    return ". ".join(filter(None, ["; ".join(parts), unknown_note(summary)]))


def left_out_notes(summary: SampleSummary) -> list[str]:
    """For a descriptive table, which needs only the outcome."""
    notes = [f"Subset: {summary.subset}."] if summary.subset else []
    for name, by_label in summary.non_answers.items():
        counts = ", ".join(f"{label} {rows:,}" for label, rows in by_label.items())
        notes.append(f"Non-answers to {name} are left out: {counts}.")
    return notes + [
        f"{rows:,} rows with no {name} are left out." for name, rows in summary.missing.items()
    ]
