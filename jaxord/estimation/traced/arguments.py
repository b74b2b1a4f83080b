"""Check what `jaxord.core` is given. Shapes are always known; values only outside a trace."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxord.engine.arrays import namespace
from jaxord.errors import DataError
from jaxord.estimation.traced.design import Design, Widths, design_of
from jaxord.messages import listed
from jaxord.models.base.family import MAIN, Family, Linear
from jaxord.models.base.spec import Spec
from jaxord.models.user import UserModel

_MOST_LEVELS_INFERRED = 100


class Arrays(NamedTuple):
    x: dict[str, Any]
    offset: Any
    params: Any
    y: Any
    weights: Any


def checked_inputs(
    model: Spec | Family,
    x: Any,
    offset: Any,
    levels: int | None,
    params: Any = None,
    y: Any = None,
    weights: Any = None,
    dtype: Any = None,
) -> tuple[Design, Arrays]:
    """Numbers are cast to `dtype`, or else to the precision that `params` and `x` have."""
    x = {name: _array(one) for name, one in (x if isinstance(x, Mapping) else {MAIN: x}).items()}
    params = None if params is None else _array(params)
    with jax.numpy_dtype_promotion("standard"):
        dtype = jnp.result_type(dtype or params, *x.values(), float)
    rows = _rows_of(x)
    y = np.zeros(rows, np.int32) if y is None else _vector("y", y, rows)
    weights = np.ones(rows) if weights is None else _vector("weights", weights, rows)
    offset = None if offset is None else _vector("offset", offset, rows).astype(dtype)
    widths = tuple((name, x[name].shape[1]) for name in sorted(x, key=lambda name: name != MAIN))
    if isinstance(model, Family):
        model = UserModel(levels or _levels_of(model, widths, params, y), model)
    elif not isinstance(model, Spec) or model.has_cases:
        raise TypeError(f"model must be such as core.Ordinal(levels=5), or a jo.Family: {model!r}.")
    elif levels not in (None, model.levels):
        raise DataError(f"levels={levels} is not the model's own {model.levels}.")
    design = _design(model.with_formulas(x), widths, offset is not None)
    _check_values(y, weights, model.levels)
    if params is not None and params.shape != (len(design.layout.parameters),):
        raise DataError(
            f"params must hold {len(design.layout.parameters)} numbers for this model and x; its "
            f"shape is {params.shape}."
        )
    x = {name: one.astype(dtype) for name, one in x.items()}
    params = None if params is None else params.astype(dtype)
    return design, Arrays(x, offset, params, _whole(y), weights.astype(dtype))


def _array(values: Any) -> Any:
    if isinstance(values, jax.Array):
        return values
    array = jnp.asarray(values) if isinstance(values, list | tuple) else np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise DataError(f"jaxord.core takes arrays of numbers; got one of {array.dtype}.")
    return array


def _rows_of(x: Mapping[str, Any]) -> int:
    shapes = {name: one.shape for name, one in x.items()}
    if any(len(one) != 2 for one in shapes.values()) or len({s[0] for s in shapes.values()}) != 1:
        raise DataError(f"x must be rows × columns, with the same rows in each part; got {shapes}.")
    return int(next(iter(shapes.values()))[0])


def _vector(name: str, values: Any, rows: int) -> Any:
    values = _array(values)
    if values.shape != (rows,):
        raise DataError(
            f"{name} must have one value for each of x's {rows} rows; got {values.shape}."
        )
    return values


def _whole(y: Any) -> Any:
    """−1, which is no level, for what is not a whole number."""
    if y.dtype.kind == "f":
        y = namespace(y).where(y == y.round(), y, -1)
    return y.astype(np.int32)


def is_known(values: Any) -> bool:
    return not isinstance(values, jax.core.Tracer)


def _check_values(y: Any, weights: Any, levels: int) -> None:
    if not is_known(weights):
        return
    weights = np.asarray(weights)
    if not (weights >= 0).all():
        raise DataError("weights must not be negative or NaN.")
    if is_known(y):
        used = np.asarray(y)[weights > 0]
        if not np.isin(used, range(levels)).all():
            raise DataError(
                f"y counts the levels from 0 to {levels - 1}, but it runs from {used.min()} to "
                f"{used.max()}, or is not whole."
            )


def _design(spec: Spec, widths: Widths, has_offset: bool) -> Design:
    linear = [one for one in spec.family.parameters.values() if isinstance(one, Linear)]
    wanted = {MAIN, *(one.formula for one in linear if one.formula)}
    if wanted != dict(widths).keys():
        raise DataError(
            f"This model needs x for {listed(sorted(wanted))}; got {listed(dict(widths))}."
        )
    return design_of(spec, widths, has_offset)


def _levels_of(family: Family, widths: Widths, params: Any, y: Any) -> int:
    """From the number of parameters, if that tells; or else from the outcomes."""
    if params is not None and family.has_level_parameters:
        candidates = range(2, min(len(params) + 1, _MOST_LEVELS_INFERRED) + 1)
        for levels in candidates:
            if len(_design(UserModel(levels, family), widths, False).layout.labels) >= len(params):
                return levels
    if not is_known(y) or not np.any(y):
        raise DataError("A jo.Family does not say how many levels it has. Give levels=.")
    return int(np.nanmax(y)) + 1
