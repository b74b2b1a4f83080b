"""The saved form of an estimate: versioned JSON, with no pickle and no respondent's rows."""

import json
import os
from dataclasses import fields, replace
from pathlib import Path
from types import NoneType
from typing import Any, cast, get_args

import numpy as np

from jaxord.data.allowlist import refuse_unlisted
from jaxord.data.census import Census
from jaxord.data.coding import Alias, Coding, Column
from jaxord.data.factors import Factor
from jaxord.data.files.writing import write_atomically
from jaxord.data.formula import Expression
from jaxord.data.labels.codebook import Codebook
from jaxord.data.variables import Variable
from jaxord.engine.information import Bordered
from jaxord.errors import DataError
from jaxord.estimation.corrections.protocol import Recorded, record
from jaxord.estimation.covariance import Implied, Known
from jaxord.estimation.estimate import Draws, Estimate, Pooling
from jaxord.estimation.model import Model
from jaxord.families.catalogue import Spec
from jaxord.families.choice import ChoiceSpec, Random
from jaxord.families.protocol import Family

FORMAT, VERSION = "jaxord model", 1
_RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        Alias,
        Bordered,
        Census,
        ChoiceSpec,
        Codebook,
        Coding,
        Column,
        Draws,
        Expression,
        Factor,
        Known,
        Pooling,
        Random,
        Recorded,
        Spec,
        Variable,
    )
}
_FIELDS = (
    "census",
    "params",
    "diverging",
    "errors",
    "df",
    "loglik",
    "iterations",
    "largest_gradient",
    "device",
    "notes",
    "steps",
    "draws",
    "pooling",
    "recorded",
)
_OPTIONAL_FIELDS = ("crossed", "heading", "asymptotic", "kept_corrector", "kept_naive")
_MAY_HOLD_NULLS = ("state", "codes")


def _encode(value: Any) -> Any:
    """JSON in which each record, array, tuple, dict and non-finite number is tagged as such."""
    if type(value) in _RECORDS.values():
        names = getattr(value, "_fields", None) or [field.name for field in fields(value)]
        return {
            "record": type(value).__name__,
            "fields": {name: _encode(getattr(value, name)) for name in names},
        }
    if isinstance(value, np.ndarray):
        return {"array": value.tolist() if np.isfinite(value).all() else _encode(value.tolist())}
    if isinstance(value, dict):
        return {"dict": [[_encode(key), _encode(item)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [_encode(item) for item in value]}
    if isinstance(value, list):
        return [_encode(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return {"float": repr(value)} if isinstance(value, float) and not np.isfinite(value) else value


def _decode(value: Any) -> Any:
    match value:
        case {"record": name, "fields": given}:
            return _whole(_RECORDS[name](**{key: _decode(item) for key, item in given.items()}))
        case {"array": items}:
            array = np.array(_decode(items))
            if array.dtype.kind not in "biuf":
                raise ValueError("an array holds something other than numbers")
            return array
        case {"dict": pairs}:
            if any(key is None for key, _ in pairs):
                raise ValueError("a key is null")
            return {_decode(key): _decode(item) for key, item in pairs}
        case {"tuple": items}:
            return tuple(map(_decode, items))
        case {"float": text}:
            return float(text)
        case list():
            return [_decode(item) for item in value]
    return value


def _has_null(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if type(value) is tuple else ()
    return any(item is None or _has_null(item) for item in items)


def _whole(record: Any) -> Any:
    """`record`, unless a field is null that may not be."""
    for name, kind in type(record).__annotations__.items():
        value = getattr(record, name)
        may_be_null = kind is Any or NoneType in get_args(kind)
        if (value is None and not may_be_null) or (
            name not in _MAY_HOLD_NULLS and _has_null(value)
        ):
            raise ValueError(f"{name} is null, or holds one")
    return record


def save(found: Estimate, path: str | os.PathLike[str]) -> None:
    model, covariance = found.model, found.covariance
    for factor in model.coding.factors:
        refuse_unlisted(factor.expression, "saved", factor.context)
    found = replace(
        found,
        kept_corrector=found.corrector and record(found.corrector, len(found.params)),
        kept_naive=Known(found.naive.matrix)
        if found.naive and (found.df or found.corrector)
        else None,
    )
    content = {name: getattr(found, name) for name in _FIELDS + _OPTIONAL_FIELDS} | {
        "spec": replace(model.spec, custom=None),
        "family": model.spec.custom and model.spec.custom.name,
        "coding": model.coding,
        "levels": model.levels,
        "formula": model.formula,
        "labels": model.layout.labels,
        "covariance": covariance.information if isinstance(covariance, Implied) else covariance,
    }
    document = {
        "format": FORMAT,
        "version": VERSION,
        **{name: _encode(value) for name, value in content.items()},
    }
    write_atomically(path, json.dumps(document, allow_nan=False, ensure_ascii=False).encode())


def _check_levels(factor: Factor, coding: Coding) -> None:
    """A column of text that enters as it is must have its levels."""
    if factor.expression.is_groups and factor.levels is None:
        variable = coding.variables[factor.expression.variables[0]]
        if variable.levels and isinstance(variable.levels[0], str):
            raise ValueError(f"the levels of {variable.name} are null")


def load(path: str | os.PathLike[str], family: Family | None) -> Estimate:
    damaged = f"{os.fspath(path)!r} is not a saved jaxord model, or is damaged"
    try:
        document = json.loads(Path(path).read_bytes())
        if document["format"] != FORMAT:
            raise DataError(f"{damaged}.")
        if document["version"] > VERSION:
            raise DataError(
                f"{os.fspath(path)!r} has format version {document['version']}, from a newer "
                "jaxord. Upgrade to open it."
            )
        saved = {name: _decode(value) for name, value in document.items()}
        if (saved["family"] is None) != (family is None):
            raise DataError(
                f"The file holds the user's family {saved['family']!r}, whose code is never "
                "saved. Pass it: jo.load(path, family=...)."
                if family is None
                else "The file holds a built-in model, so it takes no family=."
            )
        spec = replace(saved["spec"], custom=family)
        model = _whole(Model(spec, saved["coding"], saved["levels"], saved["formula"]))
        for factor in model.coding.factors:
            refuse_unlisted(factor.expression, "loaded", factor.context)
            _check_levels(factor, model.coding)
        if model.layout.labels != saved["labels"] or saved["params"].shape != (
            len(saved["labels"]),
        ):
            raise DataError(f"{damaged}: its parameters are not its model's.")
        covariance = saved["covariance"]
        covariance = (
            Implied(covariance, model.layout.report)
            if isinstance(covariance, Bordered)
            else covariance
        )
        names = [*_FIELDS, *(name for name in _OPTIONAL_FIELDS if name in saved)]
        given = {name: saved[name] for name in names}
        return cast(Estimate, _whole(Estimate(model=model, covariance=covariance, **given)))
    except DataError:
        raise
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        IndexError,
        SyntaxError,
        RecursionError,
    ) as error:
        raise DataError(f"{damaged} ({type(error).__name__}: {error}).") from error
