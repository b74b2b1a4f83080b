"""The likelihood with a random intercept: pack whole groups into blocks, and integrate."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.data.values import places_within
from jaxord.engine.arrays import power_of_two_above
from jaxord.engine.execution.blocks import Matrix
from jaxord.engine.likelihoods.groups import GroupLikelihood, group_chunks, size_classes
from jaxord.engine.likelihoods.slots import RowModel
from jaxord.estimation.model import Model
from jaxord.models.base.family import Bound
from jaxord.models.random_intercept import (
    given_group,
    group_modes,
    integrate,
    slope_and_curvature,
)

_SMALL_GROUP = 128


class GroupedRows(NamedTuple):
    """Some of a matrix's rows, by their rising `positions`, which may repeat."""

    matrix: Matrix
    positions: np.ndarray
    group: np.ndarray
    y: np.ndarray
    weights: np.ndarray


class Block(NamedTuple):
    """Whole groups' rows, end to end. `group` counts from 0 within the block."""

    x: Any
    y: Any
    weights: Any
    group: Any
    units: Any
    """The group in each place, or −1."""
    rows: Any
    """Each row's place among the `GroupedRows`."""


class Shape(NamedTuple):
    model: RowModel
    points: int


def _joint(shape: Shape, params: Array, columns: Any, block: Block) -> Callable[[Array], Array]:
    """Each group's log-density of its outcomes and its intercept u, up to a constant."""
    model = shape.model
    values = [
        v[0] for v in model.arguments(params[None], model.inputs(block.x, columns), block.y[None])
    ]

    def row(y: Array, u: Array, values: list[Array]) -> Array:
        return replace(model, log_prob=lambda y, **slots: model.log_prob(y, u=u, **slots)).row(
            y, values
        )

    def joint(u: Array) -> Array:
        logs = block.weights * jax.vmap(row, in_axes=-1)(block.y, u[block.group], values)
        return (
            jax.ops.segment_sum(logs, block.group, len(block.units), indices_are_sorted=True)
            - u**2 / 2
        )

    return joint


def group_logliks(shape: Shape, params: Array, columns: Any, block: Block) -> Array:
    joint = _joint(shape, params, columns, block)
    mode, curvature = group_modes(
        _joint(shape, jax.lax.stop_gradient(params), columns, block), len(block.units)
    )
    # Each step from the mode changes nothing, but makes one more of its derivatives exact.
    for _ in range(2):
        mode += jax.grad(lambda u: joint(u).sum())(mode) / curvature
    return integrate(joint, mode, slope_and_curvature(joint, mode)[1], shape.points)


def group_posteriors(shape: Shape, params: Array, columns: Any, block: Block) -> Array:
    """Groups × 2: the mode of u, and its standard deviation there."""
    mode, curvature = group_modes(_joint(shape, params, columns, block), len(block.units))
    return jnp.stack([mode, curvature**-0.5], axis=1)


def integrated(model: Model, grouped: GroupedRows) -> GroupLikelihood:
    assert model.latent is not None
    layout, points, placement = model.layout, model.latent.points, grouped.matrix.placement
    within = model.within_a_group().family.log_prob
    conditional = replace(layout.rows, log_prob=Bound(given_group, within))
    sizes = np.bincount(grouped.group)
    classes = size_classes(sizes, floor=_SMALL_GROUP, ratio=16)
    blocks = [_pack(grouped, members) for members in classes]
    return GroupLikelihood(
        Bound(group_logliks, Shape(conditional, points)),
        layout.columns,
        [one for data in blocks for one in group_chunks(data, data.units, placement)],
        layout.active(),
        np.ones((1, len(sizes))),
        placement,
        points,
    )


def with_outcomes(
    likelihood: GroupLikelihood, y: np.ndarray, weights: np.ndarray
) -> GroupLikelihood:
    """The same rows, with other outcomes and counts."""

    def changed(data: Block) -> Block:
        return data._replace(y=y[data.rows], weights=(data.weights > 0) * weights[data.rows])

    chunks = [replace(chunk, data=changed(chunk.data)) for chunk in likelihood.chunks]
    return replace(likelihood, chunks=chunks)


def _pack(grouped: GroupedRows, members: np.ndarray) -> Block:
    """Blocks of these groups, as many as fit."""
    matrix = grouped.matrix
    rows = np.flatnonzero(np.isin(grouped.group, members))
    group = np.searchsorted(members, grouped.group[rows])
    sizes = np.bincount(group)
    shortest = 2 * _SMALL_GROUP if matrix.placement.on_cpu else min(len(rows), 1 << 16)
    length = power_of_two_above(max(min(2 * sizes.max(), len(rows)), shortest))
    ends, edges = np.cumsum(sizes), [0]
    begins = ends - sizes
    while edges[-1] < len(sizes):
        edges.append(int(np.searchsorted(ends, begins[edges[-1]] + length, "right")))
    counts, first = np.diff(edges), np.array(edges[:-1])
    places = power_of_two_above(counts.max())
    block = np.repeat(np.arange(len(counts)), counts)[group]
    within = begins[group] - begins[first][block] + places_within(group)
    units = members[np.minimum(first[:, None] + np.arange(places), len(members) - 1)]
    data = Block(
        np.zeros((len(counts), matrix.width, length)),
        np.zeros((len(counts), length), np.int32),
        np.zeros((len(counts), length)),
        np.full((len(counts), length), places - 1, np.int32),
        np.where(np.arange(places) < counts[:, None], units, -1),
        np.zeros((len(counts), length), np.int32),
    )
    data.x[:, 0] = 1  # padding then lies amid the data, where the model is defined
    data.x[block, :, within] = matrix.take(grouped.positions[rows])
    data.y[block, within], data.weights[block, within] = grouped.y[rows], grouped.weights[rows]
    data.group[block, within], data.rows[block, within] = group - first[block], rows
    return data
