"""`Coding`: the frozen record of how formulas became columns.

It builds any stretch of any column on demand, for fitting, streaming, prediction and saved models
alike. Column names and their order are formulaic's.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations, product
from math import isfinite, prod
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.formulas.factors import Factor, Values, learn_factor
from jaxord.data.formulas.parsing import Expression, Term, scored_variables, term_key, term_label
from jaxord.data.formulas.transforms import evaluate, outside_names
from jaxord.data.formulas.variables import Variable, describe_variable
from jaxord.data.labels.codebook import NO_CODEBOOK, Codebook
from jaxord.data.source import Source
from jaxord.data.values import Ranges
from jaxord.errors import DataError
from jaxord.messages import listed, nearest

MOST_COLUMNS = 5000
_GLANCE_ROWS = 256


@dataclass(frozen=True)
class Column:
    """A product of factors' columns, each given as (factor, column, whether it is fully coded).

    The matrix holds the product less `centre`. `scale` is a typical distance from that centre.
    """

    name: str
    term: str
    parts: tuple[tuple[int, int, bool], ...]
    centre: float = 0.0
    scale: float = 1.0
    level: Any = None
    """In a choice model, the alternative to which the column is confined."""

    @property
    def is_constant(self) -> bool:
        """Unlike a predictor of that name, an intercept has no factor but any alternative."""
        return self.term == CONSTANT.term and len(self.parts) == (self.level is not None)


CONSTANT = Column("Intercept", "Intercept", ())


@dataclass(frozen=True)
class Alias:
    """A `column` dropped from a `formula`, as `constant` + a `combination` of those it keeps."""

    formula: str
    column: int
    constant: float
    combination: tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class Coding:
    """`columns[0]` is the constant. `formulas` and `offset` hold positions in `columns`."""

    factors: tuple[Factor, ...]
    columns: tuple[Column, ...]
    formulas: dict[str, tuple[int, ...]]
    variables: dict[str, Variable]
    offset: int | None = None
    aliases: tuple[Alias, ...] = ()

    def values(self, frame: pd.DataFrame) -> list[Values]:
        """Each factor's values on rows that have no missing value."""
        return [factor.values(frame) for factor in self.factors]

    def column(self, values: Sequence[Values], index: int, rows: Any = slice(None)) -> np.ndarray:
        """Column `index`, other than the constant, on `rows` and less its centre."""
        column = self.columns[index]
        parts = (self.factors[f].column(values[f], k, full, rows) for f, k, full in column.parts)
        whole = reduce(np.multiply, parts)
        return whole - column.centre if column.centre else whole

    def terms(self, formula: str = "main") -> dict[str, list[int]]:
        """Each term of a formula, with the positions of its columns."""
        positions: dict[str, list[int]] = {}
        for index in self.formulas[formula]:
            positions.setdefault(self.columns[index].term, []).append(index)
        return positions

    def containing_terms(self) -> dict[str, tuple[str, ...]]:
        """Each term of any formula, with the interactions that contain it."""
        factors = {
            self.columns[k].term: {factor.expression.label for factor in self.factors_of(k)}
            for formula in self.formulas
            for k in self.stated(formula)
            if not self.columns[k].is_constant
        }
        return {term: tuple(t for t in factors if factors[term] < factors[t]) for term in factors}

    def margins(self, terms: Sequence[str], among: Sequence[str]) -> list[str]:
        """Those of `among` that are not in `terms`, but lie within an interaction that is."""
        above = self.containing_terms()
        return [one for one in among if one not in terms and set(above[one]) & set(terms)]

    def factors_of(self, index: int) -> list[Factor]:
        return [self.factors[f] for f, _, _ in self.columns[index].parts]

    def is_basis(self, index: int) -> bool:
        """Whether a column is one of several that a spline or the like makes of a number."""
        return any(one.levels is None and len(one.names) > 1 for one in self.factors_of(index))

    def variables_of(self, index: int) -> set[str]:
        return {name for factor in self.factors_of(index) for name in factor.expression.variables}

    def predictors(self) -> list[str]:
        """The variables that some formula uses; the offset is not one."""
        factors = [
            factor
            for formula in self.formulas.values()
            for k in formula
            for factor in self.factors_of(k)[: None if self.columns[k].level is None else -1]
        ]
        used = {name for factor in factors for name in factor.expression.variables}
        return [name for name in self.variables if name in used]

    def as_fitted(self, frame: pd.DataFrame) -> pd.DataFrame:
        """New rows, in which a code will do for its label. What was a non-answer is missing."""
        scored = scored_variables(factor.expression for factor in self.factors)
        for name, variable in self.variables.items():
            if variable.codebook.labels and name in frame:
                frame = frame.assign(**{name: variable.as_fitted(frame[name], name in scored)})
        return frame

    def find_terms(self, names: Iterable[str], option: str) -> tuple[str, ...]:
        """The main formula's terms that `names` mean. A bare variable means its terms alone."""
        terms, meant = self.terms(), set()
        for name in names:
            hits = [term for term in terms if term_key(term) == term_key(name)]
            hits = hits or [
                term for term, at in terms.items() if self.variables_of(at[0]) == {name}
            ]
            if not hits:
                raise DataError(
                    f"{option} names {name!r}, which is not a term of the model. Its terms are "
                    f"{listed(terms, 30)}.{nearest(name, terms)}"
                )
            meant.update(hits)
        return tuple(term for term in terms if term in meant)

    def keeping(
        self, formulas: Mapping[str, Iterable[int]], aliases: Iterable[Alias] = ()
    ) -> Coding:
        """The same matrix, of which the formulas use only these columns."""
        kept = {name: tuple(columns) for name, columns in formulas.items()}
        return replace(self, formulas=kept, aliases=tuple(aliases))

    def stated(self, formula: str) -> list[int]:
        """A formula's columns, with those that were dropped."""
        dropped = [alias.column for alias in self.aliases if alias.formula == formula]
        return sorted([*self.formulas[formula], *dropped])


def learn_coding(
    formulas: Mapping[str, Sequence[Term]],
    frame: pd.DataFrame,
    *,
    offset: str | None = None,
    base: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
    source: Source | None = None,
    observations: float | None = None,
    whole: pd.DataFrame | None = None,
    order: np.ndarray | None = None,
    ranges: Ranges | None = None,
) -> tuple[Coding, list[Values]]:
    """Learn levels, knots and centres from `frame`, and return the factors' values there too.

    Transforms learn from the columns in `whole`, if `frame` has only examples of streamed rows or
    its rows have counts.
    Centres and scales come from evenly spaced rows, taken in `order` if that is given.
    Any `ranges` that are known of `frame`'s columns spare a reading of them.
    """
    expressions = list(
        dict.fromkeys(f for terms in formulas.values() for term in terms for f in term)
    )
    shift = [] if offset is None else [Expression.column(offset)]
    expressions += [expression for expression in shift if expression not in expressions]
    factors, values, ranges = [], [], ranges or {}
    available = frame.columns.tolist()
    for expression in expressions:
        names, state = outside_names(expression, context or {}, available), {}  # type: ignore[var-annotated]
        if whole is not None and set(expression.variables) <= set(whole):
            evaluate(expression, whole, state, names)
        codebook = (
            _codebook(source, expression.variables[0]) if expression.is_groups else NO_CODEBOOK
        )
        extremes = ranges.get(expression.variables[0]) if expression.is_column else None
        is_finite = extremes is not None and all(map(isfinite, extremes))
        factor, own_values = learn_factor(
            expression,
            frame,
            state,
            names,
            base or {},
            observations or len(frame),
            codebook,
            is_finite,
        )
        factors.append(factor)
        values.append(own_values)
    _refuse_unused_base(base or {}, factors)
    columns, members = {CONSTANT: 0}, {}
    for name, terms in formulas.items():
        made = _columns(terms, factors, expressions)
        members[name] = tuple(columns.setdefault(column, len(columns)) for column in made)
    variables = _variables(factors, frame, source, ranges)
    coding = _centred(
        Coding(tuple(factors), tuple(columns), members, variables),
        values,
        np.arange(len(frame)) if order is None else order,
    )
    if offset is None:
        return coding, values
    position = expressions.index(shift[0])
    if factors[position].levels is not None:
        raise DataError(f"The offset {offset!r} must hold numbers.")
    added = Column(offset, offset, ((position, 0, False),))
    return replace(coding, columns=(*coding.columns, added), offset=len(columns)), values


def _refuse_unused_base(base: Mapping[str, Any], factors: Sequence[Factor]) -> None:
    known = [f.expression for f in factors if f.levels is not None]
    names = [e.label for e in known] + [e.variables[0] for e in known if len(e.variables) == 1]
    for name in base:
        if name not in names:
            numeric = any(name in factor.expression.variables for factor in factors)
            hint = f" It is numeric: write C({name})." if numeric else nearest(name, names)
            raise DataError(f"base names {name!r}, which is not a factor in the formula.{hint}")


def _columns(
    terms: Sequence[Term], factors: Sequence[Factor], order: list[Expression]
) -> Iterator[Column]:
    spanned: set[frozenset[int]] = {frozenset()}
    count = 0
    for term in terms:
        members = [order.index(expression) for expression in term]
        categorical = [f for f in members if factors[f].levels is not None]
        for piece in _new_pieces(members, categorical, spanned):
            choices = [_choices(factors[f], f, piece[f]) for f in members if f in piece]
            count += prod(map(len, choices))
            if count > MOST_COLUMNS:
                raise DataError(
                    f"With {term_label(term)}, the formula makes {count:,} columns; the limit is "
                    f"{MOST_COLUMNS:,}. Group some levels, or drop an interaction."
                )
            for backwards in product(*reversed(choices)):  # the first factor varies fastest
                names, parts = zip(*reversed(backwards), strict=True)
                yield Column(":".join(names), term_label(term), parts)


def _choices(factor: Factor, position: int, full: bool) -> list[tuple[str, tuple[int, int, bool]]]:
    label = factor.expression.label
    names = [f"{label}[{level}]" for level in factor.levels or ()] if full else factor.names
    return [(name, (position, k, full)) for k, name in enumerate(names)]


def _new_pieces(
    members: list[int], categorical: list[int], spanned: set[frozenset[int]]
) -> list[dict[int, bool]]:
    """What a term adds to those before it, as products of factors that are fully coded or not.

    A term spans each of its margins. Those not yet spanned are its own, and a margin joins the
    one just above it by giving the factor that they differ in an indicator for every level.
    """
    numeric = [f for f in members if f not in categorical]
    pieces = []
    for size in range(len(categorical) + 1):
        for chosen in combinations(categorical, size):
            if (margin := frozenset([*numeric, *chosen])) not in spanned:
                spanned.add(margin)
                pieces.append(dict.fromkeys(margin, False))
    while pair := next(
        (
            (low, high)
            for high in pieces
            for low in pieces
            if len(high) == len(low) + 1
            and low.items() <= high.items()
            and not high[next(iter(high.keys() - low.keys()))]
        ),
        None,
    ):
        low, high = pair
        high[next(iter(high.keys() - low.keys()))] = True
        pieces.remove(low)
    return pieces


def _codebook(source: Source | None, name: str) -> Codebook:
    return source.codebook(name) if source else NO_CODEBOOK


def _variables(
    factors: Sequence[Factor], frame: pd.DataFrame, source: Source | None, ranges: Ranges
) -> dict[str, Variable]:
    levels = {
        factor.expression.variables[0]: factor.levels
        for factor in factors
        if factor.levels is not None and factor.expression.is_groups
    }
    names = dict.fromkeys(name for factor in factors for name in factor.expression.variables)
    labels = source.labels if source else {}
    return {
        name: describe_variable(
            frame[name],
            labels.get(name, ""),
            _codebook(source, name),
            levels.get(name),
            ranges.get(name),
        )
        for name in names
    }


def _centred(coding: Coding, values: Sequence[Values], order: np.ndarray) -> Coding:
    """Give numeric columns a centre and a scale that an outlier does not move."""
    numeric = [
        index
        for index in range(1, len(coding.columns))
        if any(factor.levels is None for factor in coding.factors_of(index))
    ]
    if not numeric:
        return coding
    some = order[:: -(-len(order) // _GLANCE_ROWS) | 1]
    ordered = np.sort([coding.column(values, index, some) for index in numeric], axis=1)
    trim, count = ordered.shape[1] // 50, ordered.shape[1]
    centres, spreads = ordered[:, count // 2], ordered[:, count - 1 - trim] - ordered[:, trim]
    # Outliers that are too many to trim still leave the other values close to the centre.
    for k, distances in enumerate(abs(ordered - centres[:, None])):
        near = distances[(distances > 0) & (distances < 1e-5 * spreads[k])]
        if 2 * len(near) > np.count_nonzero(distances):
            spreads[k] = 2 * near.max()
    columns = list(coding.columns)
    for index, centre, spread in zip(numeric, centres.tolist(), spreads.tolist(), strict=True):
        spread = spread or float(np.abs(coding.column(values, index) - centre).max())
        columns[index] = replace(columns[index], centre=centre, scale=spread or 1.0)
    return replace(coding, columns=tuple(columns))


def with_exact_medians(
    coding: Coding, formula: str, values: Sequence[Values], counts: np.ndarray | None
) -> Coding:
    """For a formula whose centres enter tests, and so must not depend on the rows' order."""
    columns = list(coding.columns)
    for index in coding.formulas.get(formula, ()):
        if any(factor.levels is None for factor in coding.factors_of(index)):
            own = coding.column(values, index)
            median = np.quantile(own, 0.5, weights=counts, method="inverted_cdf")
            columns[index] = replace(columns[index], centre=columns[index].centre + float(median))
    return replace(coding, columns=tuple(columns))
