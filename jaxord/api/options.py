"""The options that every model takes, and the checks on them."""

import inspect
from collections import ChainMap
from collections.abc import Iterator, KeysView, Mapping, MutableMapping, Sequence, ValuesView
from copy import deepcopy
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from jaxord.data.surveys.design import SurveyDesign
from jaxord.errors import DataError
from jaxord.estimation.estimators import ESTIMATORS
from jaxord.messages import one_of
from jaxord.models.base.spec import Spec

_SWITCHES = ("robust", "constants", "correlated", "progress")
_SAMPLED = ("design", "sampling_weights")
_CLASHES = {
    "penalty": dict.fromkeys(_SAMPLED, ": it corrects the bias of a true likelihood")
    | dict.fromkeys(("random_intercept", "scale"), ""),
    "random_intercept": dict.fromkeys(_SAMPLED, ", which would need weights at each level"),
}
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
        elif name == "levels" and isinstance(value, Iterator | KeysView | ValuesView):
            value = list(value)
        elif name != "device" and isinstance(value, list | dict | np.ndarray | pd.Series):
            value = deepcopy(value)
        kept[name] = value
    return kept


def check_combination(model: type[Spec], options: Mapping[str, Any]) -> None:
    """Refuse, by name, an option that this model or another option rules out."""
    one_of("penalty", options.get("penalty"), [None, *filter(None, ESTIMATORS)])
    for name in _SWITCHES:
        if not (options.get(name) is None or isinstance(options[name], bool | np.bool_)):
            raise DataError(f"{name} must be True or False; got {options[name]!r}.")
    for name, reasons in _CLASHES.items():
        for other, reason in reasons.items():
            if options.get(name) and options.get(other):
                shown = f'penalty="{options[name]}"' if name == "penalty" else f"{name}="
                raise DataError(f"{shown} cannot be combined with {other}={reason}.")
    if options.get("random_intercept") and not model.takes_random_intercept:
        raise DataError(
            f"random_intercept= is not available for jo.{model.name}; it needs an ordinal family."
        )
    if options.get("penalty") and not model.takes_firth:
        raise DataError(f'penalty="{options["penalty"]}" is not available for jo.{model.name}.')
    if options.get("points") is not None and not options.get("random_intercept"):
        raise DataError("points= needs random_intercept=.")
    if options.get("points") not in (None, *range(1, 101)):
        raise DataError("points must be a whole number from 1 to 100.")


def caller_names() -> MutableMapping[str, Any]:
    """The names in the user's code, so that a formula may call their functions."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "jaxord":
        frame = frame.f_back
    return {} if frame is None else ChainMap(frame.f_locals, frame.f_globals)
