"""The codebooks that come back from a Parquet file, in the `attrs` that pandas wrote into it.

Those go by the columns' names, so a merge loses them, and renaming a column leaves them stale.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import reduce
from typing import Any

from jaxord.data.labels.codebook import ATTRIBUTE, Codebook, stored_codebook, text_categories
from jaxord.data.labels.non_answers import PHRASES, Phrases, codebook_of_categories, declare
from jaxord.errors import DataError


def _entry(attrs: Mapping[str, Any], name: str) -> dict[str, Any]:
    return dict(json.loads(attrs.get(ATTRIBUTE, {}).get(name, "{}")))


def _describes(attrs: Mapping[str, Any], name: str, dtype: Any) -> bool:
    entry = _entry(attrs, name)
    return set(text_categories(dtype)) <= {*entry.get("labels", ()), *entry.get("categories", ())}


def was_ordered(attrs: Mapping[str, Any], name: str, dtype: Any) -> bool:
    """Whether these categories are still in an order that `Labelled` kept out of a file."""
    entry, categories = _entry(attrs, name), text_categories(dtype)
    return bool(entry.get("ordered") and categories and categories == entry["categories"])


def codebook_in_file(
    attrs: Mapping[str, Any], name: str, dtype: Any, is_withheld: bool, phrases: Phrases = PHRASES
) -> Codebook:
    """`is_withheld` says that the column had non-answers which its labels do not show."""
    stored, is_whole = stored_codebook(attrs, name), _describes(attrs, name, dtype)
    if phrases == PHRASES and is_withheld and not (is_whole and stored.non_answers):
        raise DataError(
            f"The column {name!r} was saved with non-answers of its own, and a merge or a new "
            "name has lost which they are. Read the file with jo.read and the same non_answers= "
            "(--non-answers), or leave the column out with columns=."
        )
    if phrases != PHRASES:
        has_codes = bool(stored.codes) and None not in stored.codes
        labels = dict(zip(stored.codes, stored.labels, strict=True)) if has_codes else {}
        stored, is_whole = declare(labels, (), phrases), is_whole and has_codes
    if is_whole or not getattr(dtype, "ordered", False):
        return stored
    return stored.joined(codebook_of_categories(dtype.categories, phrases))


def joined_codebooks(files: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """From each of several files' `attrs`."""
    joined = {}
    for name in {name for attrs in files for name in attrs.get(ATTRIBUTE, {})}:
        having = [attrs for attrs in files if _entry(attrs, name)]
        codebook = reduce(Codebook.joined, (stored_codebook(attrs, name) for attrs in having))
        categories = {one for attrs in having for one in _entry(attrs, name).get("categories", ())}
        joined[name] = json.dumps(asdict(codebook) | {"categories": sorted(categories)})
    return joined
