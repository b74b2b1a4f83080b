"""The sums of rows' scores that a sandwich needs, formed where the rows are."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jax import Array

from jaxord.engine.arrays import bucket
from jaxord.engine.columns import pair_products
from jaxord.engine.likelihoods.assembly import assemble, from_upper_blocks
from jaxord.engine.likelihoods.derivatives import row_derivatives, score_products, score_totals
from jaxord.engine.likelihoods.rows import RowLikelihood
from jaxord.engine.likelihoods.slots import Inputs, RowModel

_GROUPS_PER_ROW, _MOST_GROUPS = 4, 1 << 16


@dataclass(frozen=True, eq=False)
class ScoreSums:
    """At `params`, which has a row for each member. Their scores are laid side by side."""

    rows: RowLikelihood
    params: np.ndarray

    def takes(self, groups: int) -> bool:
        """Each block returns a total for every group, so there must not be far more than rows."""
        most = min(_GROUPS_PER_ROW * self.rows.matrix.plan.block_rows, _MOST_GROUPS)
        first, *others = self.rows.model.slots
        is_simple = len(self.params) == 1 or (first.form == "scalar" and not others)
        return groups <= most and is_simple and not first.indexed

    def totals(self, weights: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
        """Groups × parameters."""
        rows = replace(self.rows, weights=weights[None], groups=group.astype(np.int32)[None])
        members = np.arange(len(self.params))
        parts = rows.sum_members(score_totals, self.params, members, bucket(count))
        flat = [part[..., :count].reshape(len(members), -1, count) for part in parts]
        return np.concatenate(flat, axis=1).reshape(-1, count).T

    def squares(self, weights: np.ndarray) -> np.ndarray:
        """Σ weight × score × score′."""
        rows, count = replace(self.rows, weights=weights[None]), len(self.params)
        if count == 1:
            sums = rows.sum_members(score_products, self.params, np.zeros(1, int))
            return np.asarray(assemble(rows.model, sums).information.dense()[0])
        (pieces,) = rows.sum_each(_between_members, [self.params])
        return from_upper_blocks(pieces, count)


def _between_members(
    model: RowModel, params: Array, inputs: Inputs, y: Array, weights: Array
) -> Any:
    """For each pair of members of a binary model, which has a single equation."""
    (slopes,), (x,) = row_derivatives(model, params, inputs, y, 1.0 * (weights != 0), 1)[1], inputs
    return pair_products(weights * slopes, slopes, x)
