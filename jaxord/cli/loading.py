"""Read, join and recode the files that the flags name."""

import re
from collections.abc import Sequence
from dataclasses import astuple, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pandas as pd

from jaxord.cli.flags import Flags, assignments, groups, items
from jaxord.data.files import read_file
from jaxord.data.files.options import Reading
from jaxord.data.files.parquet import PARQUET, open_parquet
from jaxord.data.labels.codebook import ATTRIBUTE
from jaxord.data.labels.non_answers import checked_phrases
from jaxord.data.recode import recode
from jaxord.data.source import Source
from jaxord.errors import DataError
from jaxord.messages import listed

STREAM_BEYOND_ROWS = 5_000_000


def load_data(flags: Flags, may_stream: bool, also: Sequence[str] = ()) -> Any:
    """The columns that the flags mention or `also` match, or a dataset if large and untouched."""
    if (
        may_stream
        and not (flags.join or flags.missing or flags.recode or flags.reverse or flags.non_answers)
        and (flags.file.is_dir() or (flags.file.suffix.lower() in PARQUET and flags.file.is_file()))
    ):
        dataset = open_parquet(flags.file)
        if dataset.count_rows() > STREAM_BEYOND_ROWS:
            return dataset
    if bool(flags.join) != bool(flags.on):
        raise DataError(
            "--join and --on go together: the other file, and the column that both files share."
        )
    frame = _read(flags.file, flags, also, first=True)
    for path in flags.join or ():
        frame = _joined(frame, _read(path, flags, also, first=False), items(flags.on or ""), path)
    everywhere = [code for text in flags.missing or [] if "=" not in text for code in items(text)]
    if everywhere:
        frame = _without_everywhere(frame, everywhere, flags)
    named = assignments("--missing", [text for text in flags.missing or [] if "=" in text])
    values = {
        name: groups("--recode", text)
        for name, text in assignments("--recode", flags.recode or []).items()
    }
    missing = {name: items(codes) for name, codes in named.items()}
    return recode(frame, missing, values, items(flags.reverse or ""))


def _without_everywhere(frame: pd.DataFrame, codes: list[str], flags: Flags) -> pd.DataFrame:
    """A stratum, a cluster or a weight of 9 is not an answer, so those columns keep theirs."""
    units = (flags.strata, flags.psu, flags.fpc, flags.cluster, flags.random_intercept, flags.case)
    others = (flags.freq_weights, flags.sampling_weights, flags.panel, flags.alternative, flags.on)
    spared = {
        name for text in (*units, *others, flags.replicate_weights) for name in items(text or "")
    }
    kept = [
        name
        for name in frame
        if name in spared or name.rstrip("0123456789") == flags.replicate_weights
    ]
    return recode(frame, codes).assign(**{name: frame[name] for name in kept})


def _read(path: Path, flags: Flags, also: Sequence[str], first: bool) -> pd.DataFrame:
    """The flags that describe a file's layout are for the `first` file."""
    text = " ".join(
        str(part)
        for value in (*astuple(flags)[1:], *flags.others.values(), *also)
        for part in (value if isinstance(value, list) else [value])
        if isinstance(part, str)
    )
    words = set(re.findall(r"[\w.]+", text.casefold()))
    everything = re.search(r"(?<![\w.])\.(?![\w.])", flags.formula)

    def pick(names: list[str]) -> list[str]:
        def mentioned(name: str) -> bool:
            replicate = name.rstrip("0123456789") == flags.replicate_weights
            # Near misses are read too, so that a misspelling is met with the right name.
            return bool(
                everything
                or replicate
                or any(fnmatchcase(name, pattern) for pattern in also)
                or re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)
                or get_close_matches(name.casefold(), words, 1, 0.75)
            )

        return list(filter(mentioned, names))

    given = flags.non_answers
    phrases = checked_phrases(True if given is None else given != "none" and items(given))
    reading = Reading(pick, flags.encoding, flags.decimal, non_answers=phrases)
    if first:
        reading = replace(
            reading, sheet=flags.sheet, header_row=flags.header_row, catalog=flags.catalog
        )
    return read_file(path, reading)


def _joined(left: pd.DataFrame, right: pd.DataFrame, keys: list[str], path: Path) -> pd.DataFrame:
    """Every row of `left`, so that a survey's design stays whole, with `right`'s other columns."""
    for frame in (left, right):
        Source(frame).require(keys, "--on")
    right = right.dropna(subset=keys)
    if (twice := right.duplicated(keys)).any():
        raise DataError(
            f"{path.name!r} has several rows for {listed(keys)} = "
            f"{listed(right[keys][twice].iloc[0].tolist())}. Put that file first, or keep one row "
            "for each."
        )
    if any((left[key].dtype.kind in "iuf") != (right[key].dtype.kind in "iuf") for key in keys):
        raise DataError(
            f"{listed(keys)} holds numbers in one file and text in the other, so they cannot be "
            "joined."
        )
    joined = left.merge(right, "left", keys, suffixes=("", " (joined)"), indicator="matched?")
    matched = joined.pop("matched?") == "both"
    if not matched.any():
        raise DataError(f"No value of {listed(keys)} is in both files.")
    for name in left.columns.intersection(right.columns).difference(keys):
        if (
            not joined[name][matched]
            .astype(object)
            .equals(joined.pop(f"{name} (joined)")[matched].astype(object))
        ):
            raise DataError(
                f"Both files have a column {name!r}, with different values. Rename one, or add it "
                "to --on."
            )
    joined.attrs = {
        key: {**right.attrs.get(key, {}), **left.attrs.get(key, {})}
        for key in ("labels", ATTRIBUTE)
    }
    return joined
