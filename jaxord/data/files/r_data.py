"""R's .rds and .rda files, with their factors, dates and haven's labels."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy import rdata
lazy from rdata.parser import RObjectType

from jaxord.data.files.options import Reading
from jaxord.data.labels.codebook import NO_CODEBOOK, Codebook, with_codebooks
from jaxord.data.labels.non_answers import Phrases, codebook_of_categories, labelled_column
from jaxord.errors import DataError
from jaxord.messages import listed, nearest

R_FILES = (".rds", ".rda", ".rdata")
_DAY = 86_400


class _Described(NamedTuple):
    """An R object of some class, before its attributes are given a meaning."""

    values: Any
    attributes: Mapping[str, Any]


class _Frame(NamedTuple):
    columns: Mapping[str, Any]
    row_names: Any


def read_r(path: Path, reading: Reading) -> pd.DataFrame:
    classes: dict[Any, Any] = dict.fromkeys(
        ("factor", "ordered", "haven_labelled", "labelled", "Date", "POSIXct", "integer64"),
        _Described,
    )
    classes["data.frame"] = lambda columns, attributes: _Frame(columns, attributes["row.names"])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about classes, such as a tibble's, that change no value
        parsed = rdata.parser.parse_file(path)
        _keep_names_of_labels(parsed.object)
        held = rdata.conversion.convert(
            parsed, constructor_dict=classes, default_encoding=reading.encoding or "utf-8"
        )
    chosen = _chosen(held if path.suffix.lower() != ".rds" else {path.stem: held}, reading.sheet)
    stored = {str(name): column for name, column in chosen.columns.items()}
    if np.asarray(chosen.row_names).dtype.kind in "UO":
        stored = {"rownames": chosen.row_names, **stored}
    columns, codebooks, labels = {}, {}, {}
    for name in reading.pick(list(stored)):
        one = stored[name] if isinstance(stored[name], _Described) else _Described(stored[name], {})
        columns[name], codebooks[name] = _column(name, one, reading.non_answers)
        if "label" in one.attributes:
            labels[name] = str(one.attributes["label"][0])
    return with_codebooks(pd.DataFrame(columns), codebooks, {"labels": labels})


def _keep_names_of_labels(root: Any) -> None:
    """The library drops a text vector's names but keeps a list's, so text labels become lists."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.info.type == RObjectType.LIST and node.tag:
            tag, value = node.tag.referenced_object or node.tag, node.value[0]
            if tag.value.value == b"labels" and value.info.type == RObjectType.STR:
                value.info.type = RObjectType.VEC
        if node.info.type in (RObjectType.LIST, RObjectType.VEC):
            waiting += node.value
        waiting += filter(None, [node.attributes])


def _chosen(objects: Mapping[str, Any], wanted: str | None) -> _Frame:
    frames = {str(name): one for name, one in objects.items() if isinstance(one, _Frame)}
    if not frames:
        raise DataError("The file holds no data frame.")
    if wanted not in frames and (wanted is not None or len(frames) > 1):
        raise DataError(
            f"The file holds the data frames {listed(frames)}. Name one with sheet= (--sheet)."
            f"{nearest(wanted or '', frames)}"
        )
    return frames[wanted or next(iter(frames))]


def _column(name: str, one: _Described, phrases: Phrases) -> tuple[pd.Series, Codebook]:
    attributes, column = one.attributes, _vector(name, one.values)
    classes = list(attributes.get("class", ()))
    if "factor" in classes:
        levels = _vector(name, attributes["levels"])
        places = np.r_[-1, np.where(levels.isna(), -1, levels.notna().cumsum() - 1)]
        categories = pd.Index(levels.dropna())
        codes = places[column.fillna(0).to_numpy(int)]
        column = pd.Series(pd.Categorical.from_codes(codes, categories, "ordered" in classes))
        return column, codebook_of_categories(categories, phrases)
    if "integer64" in classes:  # whole numbers, stored in the bits of doubles
        whole = np.ma.getdata(one.values).view(np.int64)
        values = pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)
        return pd.Series(values), NO_CODEBOOK
    if "Date" in classes or "POSIXct" in classes:
        seconds = column * (_DAY if "Date" in classes else 1)
        return pd.to_datetime(seconds, unit="s", errors="coerce"), NO_CODEBOOK
    if "na_values" in attributes:
        column = column.mask(column.isin(_vector(name, attributes["na_values"])))
    if "na_range" in attributes:
        column = column.mask(column.between(*attributes["na_range"]))
    labels: Any = attributes.get("labels")
    if isinstance(labels, Mapping):
        return labelled_column(
            column, {str(code): str(name) for name, code in labels.items()}, phrases
        )
    if not hasattr(labels, "coords"):
        return column, NO_CODEBOOK
    names = map(str, labels.coords[labels.dims[0]].values)
    return labelled_column(column, dict(zip(labels.values.tolist(), names, strict=True)), phrases)


def _vector(name: str, values: Any) -> pd.Series:
    values = getattr(values, "values", values)  # one whose items have names
    if getattr(values, "shape", ())[1:] == (1,):  # as `scale` returns
        values = values[:, 0]
    if not isinstance(values, np.ndarray) or values.ndim != 1:
        raise DataError(f"The column {name!r} is a list or a matrix. Leave it out with columns=.")
    column = pd.Series(np.ma.getdata(values))
    absent = np.ma.getmaskarray(values)
    if values.dtype.kind in "UO":
        return column.astype("str").mask(absent)
    if values.dtype.kind == "b" and absent.any():
        column = column.astype("boolean")
    return column.mask(absent) if absent.any() else column
