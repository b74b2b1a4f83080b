"""One factor of a formula, such as `race` or `bs(age, df=4)`, as it was learnt from the data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import CustomContrasts, TreatmentContrasts

from jaxord.data.formulas.parsing import Expression
from jaxord.data.formulas.transforms import Categorical, evaluate
from jaxord.data.labels.codebook import Codebook
from jaxord.data.values import (
    MISSING_WORDS,
    as_numbers,
    distinct,
    locate,
    position_of,
    refuse_twin_spellings,
)
from jaxord.errors import DataError
from jaxord.messages import listed, nearest

MOST_FACTOR_LEVELS = 2000
_KEPT_TYPES = set(map(np.dtype, ["i1", "i2", "i4", "u1", "u2", "f4", "f8"]))
"""Numbers that a float holds exactly stay in their own type, which is all that a card is sent."""

Values = list[np.ndarray]
"""A numeric factor's columns, or a categorical one's level positions as its only item."""


@dataclass(frozen=True)
class Factor:
    """`names` label its columns. A categorical factor has `levels`, and a `base` or `contrasts`."""

    expression: Expression
    names: tuple[str, ...]
    levels: tuple[Any, ...] | None = None
    base: int = 0
    contrasts: tuple[tuple[float, ...], ...] | None = None
    """For each column, its value at every level, unless the columns are plain indicators."""
    state: dict[str, Any] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)

    def values(self, frame: pd.DataFrame) -> Values:
        """The factor on rows that have no missing value."""
        evaluated = evaluate(self.expression, frame, self.state, self.context)
        label = self.expression.label
        if self.levels is None:
            return _numeric_columns(label, evaluated, len(frame))[1]
        codes, present = _level_positions(label, evaluated)
        place = locate(present, self.levels)
        if (place < 0).any():
            unseen = [present[k] for k in np.flatnonzero(place < 0)]
            raise DataError(
                f"{label} has the level {listed(unseen)}, which the fit never saw; it knows "
                f"{listed(self.levels)}.{nearest(unseen[0], self.levels)}"
            )
        return [place[codes]]

    def column(self, values: Values, index: int, full: bool, rows: Any) -> np.ndarray:
        """Column `index` on `rows`. If `full`, every level has an indicator, the base too."""
        if self.levels is None:
            return np.asarray(values[index][rows], float)
        codes = values[0][rows]
        if self.contrasts is not None and not full:
            return np.asarray(np.array(self.contrasts[index])[codes])
        return np.asarray(codes == self.indicated(index, full))

    def indicated(self, index: int, full: bool) -> int:
        """The level whose indicator is column `index`."""
        return index + (not full and index >= self.base)


def learn_factor(
    expression: Expression,
    frame: pd.DataFrame,
    state: dict[str, Any],
    context: dict[str, Any],
    base: Mapping[str, Any],
    observations: float,
    codebook: Codebook,
    is_finite: bool = False,
) -> tuple[Factor, Values]:
    """The factor that `expression` makes of `frame`, and its values there."""
    label = expression.label
    if not expression.variables:
        raise DataError(f"{label} uses no column of the data. Add what it needs as a column.")
    evaluated = evaluate(expression, frame, state, context)
    if is_categorical(evaluated):
        codes, present = _level_positions(label, evaluated)
        _refuse_unlikely_factor(label, evaluated, present, observations)
        factor = _with_contrasts(Factor(expression, (), tuple(present)), evaluated, base, codebook)
        values = [
            locate(present, factor.levels or ())[codes]
            if factor.levels != tuple(present)
            else codes
        ]
    else:
        names, values = _numeric_columns(label, evaluated, len(frame), is_finite)
        factor = Factor(expression, names)
    factor = replace(factor, state=state, context=context)
    if not expression.is_column:
        _refuse_aggregate(factor, frame, values)
    return factor, values


def is_categorical(evaluated: Any) -> bool:
    evaluated = getattr(evaluated, "__wrapped__", evaluated)
    return isinstance(evaluated, Categorical) or (
        hasattr(evaluated, "dtype") and evaluated.dtype.kind in "OUST"
    )


def _level_positions(label: str, evaluated: Any) -> tuple[np.ndarray, list[Any]]:
    data = evaluated.data if isinstance(evaluated, Categorical) else evaluated
    codes, present = distinct(getattr(data, "__wrapped__", data))
    if len(codes) and codes.min() < 0:
        raise DataError(
            f"{label} has no level for {(codes < 0).sum():,} rows. Give them one, or leave them "
            "out."
        )
    return codes, present


def _numeric_columns(
    label: str, evaluated: Any, rows: int, is_finite: bool = False
) -> tuple[tuple[str, ...], Values]:
    fields = getattr(getattr(evaluated, "__formulaic_metadata__", None), "column_names", None)
    evaluated = getattr(evaluated, "__wrapped__", evaluated)
    if isinstance(evaluated, dict | pd.DataFrame):
        parts = {f"{label}[{key}]": column for key, column in evaluated.items()}
    elif np.ndim(evaluated) == 2:
        keys = fields or range(evaluated.shape[1])
        parts = {f"{label}[{key}]": column for key, column in zip(keys, evaluated.T, strict=True)}
    else:
        parts = {label: evaluated}
    columns = []
    for part in parts.values():
        kind = getattr(getattr(part, "dtype", None), "kind", "f")
        if kind not in "biuf":
            held = "dates or times; use the days since some date" if kind in "Mm" else "text"
            raise DataError(f"{label} must hold numbers, but it holds {held}.")
        column = np.asarray(part)
        if column.dtype not in _KEPT_TYPES:
            column = np.asarray(part, float)
        if column.shape != (rows,):
            raise DataError(f"{label} must give one value for each row. For a mean, use center().")
        with np.errstate(all="ignore"):
            if (
                not is_finite
                and column.dtype.kind == "f"
                and not np.isfinite(column.sum(dtype=float))
            ):
                bad = int((~np.isfinite(column)).sum())
                raise DataError(
                    f"{label} is infinite or undefined in {bad:,} rows. Change the formula, or "
                    "leave those rows out."
                )
        columns.append(column)
    return tuple(parts), columns


def _with_contrasts(
    factor: Factor, evaluated: Any, base: Mapping[str, Any], codebook: Codebook
) -> Factor:
    label, levels = factor.expression.label, list(factor.levels or ())
    as_held = codebook.as_labels if isinstance(levels[0], str) else codebook.as_codes
    marked = evaluated if isinstance(evaluated, Categorical) else Categorical(evaluated)
    if marked.levels is not None:
        declared = as_held(marked.levels)
        levels = [
            declared[k] for k in sorted(position_of(level, declared, label) for level in levels)
        ]
    scheme = marked.contrasts() if isinstance(marked.contrasts, type) else marked.contrasts
    variable, *others = factor.expression.variables
    chosen = base.get(label, None if others else base.get(variable))
    if scheme is None or type(scheme) is TreatmentContrasts:
        if chosen is None and isinstance(getattr(scheme, "base", None), str | int | float):
            chosen = scheme.base
        answers = [k for k, level in enumerate(levels) if level not in codebook.non_answers]
        default = answers[0] if answers else 0
        position = default if chosen is None else position_of(as_held([chosen])[0], levels, label)
        names = tuple(f"{label}[T.{level}]" for k, level in enumerate(levels) if k != position)
        return replace(factor, names=names, levels=tuple(levels), base=position)
    if chosen is not None:
        raise DataError(f"{label} has contrasts of its own, so base= cannot apply to it.")
    scheme = scheme if hasattr(scheme, "get_coding_matrix") else CustomContrasts(scheme)
    matrix = scheme.get_coding_matrix(levels)
    pattern = scheme.get_factor_format(levels)
    names = tuple(pattern.format(name=label, field=key) for key in matrix)
    contrasts = tuple(map(tuple, matrix.to_numpy(float).T.tolist()))
    return replace(factor, names=names, levels=tuple(levels), contrasts=contrasts)


def _refuse_unlikely_factor(
    label: str, evaluated: Any, levels: list[Any], observations: float
) -> None:
    """Stop a column of numbers, or of identifiers, before it becomes a huge matrix."""
    text = not isinstance(evaluated, Categorical) and not isinstance(
        evaluated.dtype, pd.CategoricalDtype
    )
    if text:
        spelt = ~np.isnan(as_numbers(levels))
        others = [level for level, number in zip(levels, spelt, strict=True) if not number]
        all_missing = bool(others) and all(
            str(v).strip().casefold() in MISSING_WORDS for v in others
        )
        if spelt.sum() > max(len(others), 1 if all_missing else 10 if others else 50):
            odd = f", because of {listed(others)}" if others else ""
            raise DataError(
                f"{label!r} holds numbers as text{odd}. Correct such values or make them missing "
                f"(jo.recode), and convert the column to numbers; or write C({label}) for a "
                "factor."
            )
    if len(levels) > min(MOST_FACTOR_LEVELS, max(20, observations / 2)):
        raise DataError(
            f"{label!r} has {len(levels):,} levels ({listed(levels, 3)}) in {observations:,.0f} "
            f"rows, like an identifier; a factor may have {MOST_FACTOR_LEVELS:,}, and one per two "
            "rows. Leave it out, group its values, or use cluster= or random_intercept=."
        )
    if text:
        refuse_twin_spellings(label, levels, f"write C({label}) to keep them apart")


def _refuse_aggregate(factor: Factor, frame: pd.DataFrame, values: Values) -> None:
    """A row's value must not depend on the other rows, or new data would be coded differently."""
    order = np.argsort(values[0][:: max(1, len(frame) // 64)], kind="stable") * max(
        1, len(frame) // 64
    )
    for rows in (order[:1], order[-1:], order[len(order) // 2 :]):
        try:
            again = factor.values(frame.iloc[rows])
        except DataError:
            again = [np.full(len(rows), np.nan)] * len(values)
        if len(again) != len(values) or not all(
            np.allclose(part, whole[rows], rtol=1e-9, atol=1e-12 * np.abs(whole[order]).max())
            for part, whole in zip(again, values, strict=True)
        ):
            raise DataError(
                f"{factor.expression.label} depends on other rows, so it would predict wrongly "
                "for new data. Use center() or scale(), or compute it as a column first."
            )
