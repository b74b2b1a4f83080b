"""An account of every row of the input, in the order in which rows are left out."""

from collections.abc import Callable, Iterator

from jaxord.data.census import Census


def flow(census: Census, shown: Callable[[str], str] = str) -> Iterator[tuple[str, int]]:
    """Each cause, and the rows left out for it. `shown` gives a variable's name."""
    steps = [("Outside the subset", census.outside)]
    for name, by_label in census.non_answers.items():
        steps += [(f"{shown(name)}: {label}", rows) for label, rows in by_label.items()]
    steps += [(f"{shown(name)}: missing", rows) for name, rows in census.missing.items()]
    steps += [("Zero weight", census.weightless), ("The rest of those cases", census.in_lost_cases)]
    return ((cause, rows) for cause, rows in steps if rows)


def unknown_note(census: Census) -> str:
    if not census.unknown:
        return ""
    return (
        f"{census.unknown:,} rows are kept in the subset although a value that it uses is missing"
    )


def rows_line(census: Census) -> str:
    parts = [f"{census.rows:,} read"]
    if census.outside:
        parts.append(f"{census.outside:,} outside the subset")
    for name, by_label in census.non_answers.items():
        counts = ", ".join(f"{label} {rows:,}" for label, rows in by_label.items())
        parts.append(f"non-answers to {name}: {counts}")
    if census.missing:
        parts.append("missing " + ", ".join(f"{name} {n:,}" for name, n in census.missing.items()))
    if census.weightless:
        parts.append(f"{census.weightless:,} with zero weight")
    if census.in_lost_cases:
        parts.append(f"{census.in_lost_cases:,} more in the same cases")
    parts.append(f"{census.used:,} fitted")
    if census.nobs != census.used or census.units != "rows":
        units = "observations" if census.units == "rows" else census.units
        parts[-1] += f", as {census.nobs:,} {units}"
    return ". ".join(filter(None, ["; ".join(parts), unknown_note(census)]))


def left_out_notes(census: Census) -> list[str]:
    """For a descriptive table, which needs only the outcome."""
    notes = [f"Subset: {census.subset}."] if census.subset else []
    for name, by_label in census.non_answers.items():
        counts = ", ".join(f"{label} {rows:,}" for label, rows in by_label.items())
        notes.append(f"Non-answers to {name} are left out: {counts}.")
    return notes + [
        f"{rows:,} rows with no {name} are left out." for name, rows in census.missing.items()
    ]
