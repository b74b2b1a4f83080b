"""The options that every model takes, and the checks on them."""

import sys
from collections import ChainMap
from collections.abc import Iterator, KeysView, Mapping, MutableMapping, Sequence, ValuesView
from copy import deepcopy
from types import FrameType
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from jaxord.data.names import listed, nearest
from jaxord.data.survey import SurveyDesign
from jaxord.errors import DataError
from jaxord.families.catalogue import WITH_CUTPOINTS
from jaxord.families.links import LINKS, Link

_SWITCHES = ("robust", "constants", "correlated", "progress")
_ONE_COLUMN = {
    **dict.fromkeys(("case", "alternative", "panel", "random_intercept"), ""),
    "cluster": " For stages of sampling, give jo.SurveyDesign(psu=[...]).",
}


class Options(TypedDict, total=False):
    """Options that every model takes, wherever they make sense.

    Attributes:
        levels: The outcome's levels, lowest first: a list, or a dict from code to label.
        base: Predictors' reference groups, as in `{"race": "White"}`.
        freq_weights: A column of counts; the same as repeating rows.
        sampling_weights: A column of inverse selection probabilities; gives sandwich errors.
        design: A `jo.SurveyDesign`.
        subset: A boolean column, a mask or an expression. Under a design it is a domain.
        cluster: A column of clusters, for cluster-robust errors.
        robust: Use the plain sandwich.
        offset: A column added to xβ, in predictions too.
        penalty: `"firth"`, for bias-reduced estimates that are finite under separation.
        random_intercept: A column of groups, each with a normal random intercept.
        points: The random intercept's quadrature points; by default, enough for the fit to settle.
        inference: `"asymptotic"` keeps every large-sample p-value and interval, even where the
            data are too few for it. The default, `"calibrated"`, corrects those.
        device: `"cpu"`, `"gpu"`, `"gpu:1"` or JAX devices. By default, the GPU if there is one.
        progress: Whether to show progress bars. By default, on long work that someone is watching.
    """

    levels: Sequence[Any] | Mapping[Any, Any] | None
    base: Mapping[str, Any] | None
    freq_weights: str | None
    sampling_weights: str | None
    design: SurveyDesign | None
    subset: Any
    cluster: str | None
    robust: bool
    offset: str | None
    penalty: str | None
    random_intercept: str | None
    points: int | None
    inference: str
    device: Any
    progress: bool | None


OWN_OPTIONS = {
    "ordinal": ("link", "nonparallel", "scale", "thresholds", "crossing"),
    "adjacent_category": ("nonparallel",),
    "continuation_ratio": ("against", "link", "nonparallel"),
    "stereotype": (),
    "multinomial": ("reference",),
    "choice": (
        "case",
        "alternative",
        "individual",
        "constants",
        "reference",
        "nests",
        "random",
        "correlated",
        "panel",
        "draws",
        "seed",
    ),
    "fit": ("formulas",),
}


def settled(options: Mapping[str, Any]) -> dict[str, Any]:
    """Copies, which the caller's later changes do not reach, each in its one usual form."""
    kept = {}
    for name, value in options.items():
        if name in _ONE_COLUMN and isinstance(value, list | tuple):
            if len(value) != 1:
                raise DataError(
                    f"{name}= takes one column. For groups that several define together, make one: "
                    f'data["{name}"] = data.groupby({list(value)}).ngroup().{_ONE_COLUMN[name]}'
                )
            value = value[0]
        elif isinstance(value, Link) and LINKS.get(value.name) is value:
            value = value.name
        elif name == "levels" and isinstance(value, Iterator | KeysView | ValuesView):
            value = list(value)
        elif name != "device" and isinstance(value, list | dict | np.ndarray | pd.Series):
            value = deepcopy(value)
        kept[name] = value
    return kept


def check_names(model: str, options: Mapping[str, Any]) -> None:
    known = [*OWN_OPTIONS[model], *Options.__annotations__]
    for name in options:
        if name == "weights":
            raise TypeError(
                "There is no weights= option, because there are two kinds. Use freq_weights= for "
                "counts of identical rows, and sampling_weights= or design= for survey weights."
            )
        if name not in known:
            owners = [f"jo.{other}" for other, own in OWN_OPTIONS.items() if name in own]
            hint = f" It belongs to {' and '.join(owners)}." if owners else nearest(name, known)
            raise TypeError(f"jo.{model} has no option {name!r}.{hint}")


def one_of(option: str, value: Any, choices: Sequence[Any]) -> Any:
    if not isinstance(value, str | None) or value not in choices:
        raise DataError(
            f"{option} must be one of {listed(choices)}; got "
            f"{value!r}.{nearest(value, filter(None, choices))}"
        )
    return value


def check_combination(model: str, options: Mapping[str, Any]) -> None:
    """Refuse, by name, an option that this model or another option rules out."""
    firth = one_of("penalty", options.get("penalty"), [None, "firth"])
    grouped = options.get("random_intercept")
    sampled = next((name for name in ("design", "sampling_weights") if options.get(name)), None)
    points = options.get("points")
    one_of("crossing", options.get("crossing", "forbid"), ["forbid", "allow"])
    for name in _SWITCHES:
        if not (options.get(name) is None or isinstance(options[name], bool | np.bool_)):
            raise DataError(f"{name} must be True or False; got {options[name]!r}.")
    faults = {
        f'penalty="firth" is not available for jo.{model}.': firth
        and model not in (*WITH_CUTPOINTS, "multinomial"),
        (
            f'penalty="firth" cannot be combined with {sampled}=: it corrects the bias of a true '
            "likelihood."
        ): firth and sampled,
        'penalty="firth" cannot be combined with random_intercept=.': firth and grouped,
        'penalty="firth" cannot be combined with scale=.': firth and options.get("scale"),
        f"random_intercept= is not available for jo.{model}; it needs an ordinal family.": grouped
        and model not in (*WITH_CUTPOINTS, "stereotype"),
        (
            f"random_intercept= cannot be combined with {sampled}=, which would need weights at "
            "each level."
        ): grouped and sampled,
        "points= needs random_intercept=.": points is not None and not grouped,
        "points must be a whole number from 1 to 100.": points is not None
        and points not in range(1, 101),
    }
    for message, found in faults.items():
        if found:
            raise DataError(message)


def caller_names() -> MutableMapping[str, Any]:
    """The names in the user's code, so that a formula may call their functions."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "jaxord":
        frame = frame.f_back
    return {} if frame is None else ChainMap(frame.f_locals, frame.f_globals)
