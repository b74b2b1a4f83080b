"""A model on plain arrays: what is known of it before any value is seen."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.data.formulas.coding import CONSTANT, Coding, Column
from jaxord.errors import DataError
from jaxord.estimation.layout import Layout
from jaxord.estimation.shifts import with_shift_declared
from jaxord.models.base.spec import Spec
from jaxord.models.links import FAR
from jaxord.models.user import UserModel

Widths = tuple[tuple[str, int], ...]
"""Each formula's name and its number of columns."""


@dataclass(frozen=True, eq=False)
class Design:
    spec: Spec
    coding: Coding

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.spec.family, self.coding, range(self.spec.levels), traced=True)

    @cached_property
    def pilot(self) -> Design:
        assert self.spec.pilot is not None
        return Design(self.spec.pilot, replace(self.coding, offset=None))

    @property
    def forbids_crossing(self) -> bool:
        return self.layout.rows.may_cross and self.spec.crossing == "forbid"

    def matrix(self, x: Mapping[str, Array], offset: Array | None) -> Array:
        """Columns × rows: the constant, each formula's columns, and any offset."""
        columns = [x[name].T for name in self.coding.formulas]
        ones = jnp.ones_like(columns[0], shape=(1, columns[0].shape[1]))
        return jnp.concatenate([ones, *columns, *([] if offset is None else [offset[None]])])

    def full(self, params: Array) -> Array:
        if self.spec.is_cumulative:  # the thresholds beyond an empty last level are infinite
            at = self.layout.where(kind="threshold")
            cuts = jnp.where(jnp.isinf(params[at]), jnp.sign(params[at]) * FAR, params[at])
            params = jnp.asarray(params).at[at].set(cuts)
        expand, fixed = (
            one.astype(params.dtype) for one in (self.layout.expand, self.layout.fixed)
        )
        return expand @ params + fixed


@lru_cache(maxsize=128)
def design_of(spec: Spec, widths: Widths, has_offset: bool) -> Design:
    """Equal arguments give the same object, so that they share compiled code."""
    if isinstance(spec, UserModel):
        spec = replace(spec, declared=with_shift_declared(spec.declared, spec.levels))
    columns, formulas = [CONSTANT], {}
    for name, width in widths:
        formulas[name] = tuple(range(len(columns), len(columns) + width))
        columns += [Column(f"{name} {k}", f"{name} {k}", ()) for k in range(width)]
    offset = len(columns) if has_offset else None
    columns += [Column("offset", "offset", ())] if has_offset else []
    coding = Coding((), tuple(columns), formulas, {}, offset)
    if spec.nonparallel:
        terms = list(coding.terms())
        if not all(_is_position(k, len(terms)) for k in spec.nonparallel):
            raise DataError(
                f"nonparallel takes columns of x, from 0 to {len(terms) - 1}; got "
                f"{list(spec.nonparallel)}."
            )
        named = {"nonparallel": [terms[k] for k in spec.nonparallel if spec.levels > 2]}
        spec = spec.from_options(spec.levels, spec.options() | named)
    return Design(spec, coding)


def _is_position(value: Any, count: int) -> bool:
    return isinstance(value, int | np.integer) and bool(0 <= value < count)
