"""How a family's parameters are laid out, and the linear maps between three views of them.

- *Reported* parameters are the ones that users see, on the columns' own scales.
- *Full* parameters are the engine's: padded tables, one per slot, for the centred columns.
- *Free* parameters are the solver's: as many as can vary, each scaled so that 1 is a large change.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxord.data.formulas.coding import Coding
from jaxord.engine.arrays import bucket, power_of_two_above
from jaxord.engine.likelihoods.assembly import is_bordered
from jaxord.engine.likelihoods.slots import INDEXED_BEYOND, RowModel, Slot
from jaxord.errors import DataError
from jaxord.estimation.parameters import Run, runs_of
from jaxord.models.base.family import MAIN, Family, Linear, Parameters, Shared, Thresholds
from jaxord.models.links import FAR

_MOST_DENSE = 400


class Maps(NamedTuple):
    """See `Layout`. `shift` is what centring adds to the intercepts."""

    expand: Any
    basis: Any
    report: Any
    shift: Any


class Layout:
    """`full = expand @ reported + fixed = basis @ free + fixed`, and `reported = report @ free`.

    With `as_centred`, the model is the one in which every column is measured from its centre. That
    is another model only where no intercept can absorb the shift, and it serves to find starts.
    A `traced` one has no padding and no sparse matrices. Where a `scale_slot` divides the others,
    their free parameters are in units of exp(`magnitude`).
    """

    def __init__(
        self,
        family: Family,
        coding: Coding,
        levels: Sequence[Any],
        as_centred: bool = False,
        traced: bool = False,
        scale_slot: str | None = None,
        magnitude: float = 0.0,
    ) -> None:
        self.family, self.coding, self._traced = family, coding, traced
        self.scale_slot, self.magnitude = scale_slot, magnitude
        # The engine wants thresholds first.
        declared = sorted(
            family.parameters.items(), key=lambda item: not isinstance(item[1], Thresholds)
        )
        self._runs = [run for name, _ in declared for run in runs_of(name, family, coding, levels)]
        self._offset_slot = _offset_slot(family) if coding.offset is not None else None
        shaped = [self._slot(name, one, len(levels)) for name, one in declared]
        self.rows = RowModel(family.log_prob, tuple(slot for slot, _ in shaped))
        self.columns = tuple(columns for _, columns in shaped)
        self._first, self.parameters = {}, []  # type: ignore[var-annotated]
        for run in sorted(self._runs, key=lambda run: run.rank):
            self._first[run.slot, run.column] = len(self.parameters)
            self.parameters += run.parameters
        self.free_slots = np.repeat(
            [run.slot for run in self._runs], [run.free for run in self._runs]
        )
        self.size = len(self.free_slots)
        self._sparse = not traced and (is_bordered(self.rows) or self.rows.bounds[-1] > _MOST_DENSE)
        self.fixed = self._fixed(len(levels))
        self._placed, self._uncentred, self._absorbed = self._placement()
        self._spread, gathered = self._scaling()
        self._column_of = np.array([parameter.column for parameter in self.parameters], int)
        centres, scales = np.array([(one.centre, one.scale) for one in coding.columns]).T
        self.expand, self.basis, self.report, self._shift = self.maps(centres, scales, as_centred)
        self._unscaling = _times_columns(gathered, scales[self._column_of])

    def maps(self, centres: Any, scales: Any, as_centred: bool = False) -> Maps:
        """For columns with these centres and scales, which may be JAX's."""
        centres, scales = centres[self._column_of], scales[self._column_of]
        placement = self._placed
        if not as_centred:
            placement = placement + _times_columns(self._uncentred, centres)
        shift = _times_columns(self._absorbed, centres)
        scaling = _times_columns(self._spread.T, 1 / scales).T
        basis, report = placement @ scaling, scaling - shift @ scaling
        if self._sparse:
            basis, report = basis.tocsr(), report.tocsr()
        return Maps(placement + placement @ shift, basis, report, shift)

    @property
    def free_thresholds(self) -> int:
        """How many free parameters the first slot's constants have. They come first."""
        return self._runs[0].free

    @property
    def offset(self) -> np.ndarray:
        """Where the full parameters hold the offset's coefficient."""
        assert self._offset_slot is not None and self.coding.offset is not None
        return self.position(self._offset_slot, self.coding.offset)

    @cached_property
    def scale_shifts(self) -> np.ndarray:
        """Times the reported parameters, the log scale at its columns' centres."""
        assert self.scale_slot is not None
        constant = self.position(self.scale_slot, 0)[0]
        return np.asarray(np.eye(1, len(self.fixed), constant) @ self.expand)[0]

    @cached_property
    def rescaled(self) -> np.ndarray:
        """Which reported parameters that scale divides."""
        return np.array([one.slot != self.scale_slot for one in self.parameters])

    @cached_property
    def labels(self) -> list[str]:
        return [parameter.label for parameter in self.parameters]

    def full(self, reported: np.ndarray) -> np.ndarray:
        return np.asarray(_mapped(self.expand, reported) + self.fixed)

    def full_from_free(self, free: np.ndarray) -> np.ndarray:
        return np.asarray(self.basis @ free + self.fixed)

    def free(self, reported: np.ndarray) -> np.ndarray:
        return _mapped(self._unscaling, reported + _mapped(self._shift, reported))

    def free_covariance(self, reported: np.ndarray) -> np.ndarray:
        """The free parameters' covariance, from the reported ones'."""
        return self.free(self.free(reported).T)

    def reported(self, free: np.ndarray) -> np.ndarray:
        return _mapped(self.report, free)

    def where(self, **fields: Any) -> np.ndarray:
        """The positions of the reported parameters with these fields."""
        chosen = [
            all(getattr(p, name) == value for name, value in fields.items())
            for p in self.parameters
        ]
        return np.flatnonzero(chosen)

    def position(self, slot: str, column: int) -> np.ndarray:
        """Where the full parameters hold `column`'s coefficient in each equation of `slot`."""
        k = [one.name for one in self.rows.slots].index(slot)
        shape, columns = self.rows.slots[k], self.columns[k]
        within = column if columns is None else int(np.argmax(columns == column))
        return np.asarray(self.rows.bounds[k] + np.arange(shape.size) * shape.width + within)

    def reads(self, slot: str) -> list[int]:
        """The columns that `slot` gives a coefficient, the constant first."""
        offset = [self.coding.offset or 0] if slot == self._offset_slot else []
        return list(
            dict.fromkeys([0, *(run.column for run in self._runs if run.slot == slot), *offset])
        )

    def active(self) -> np.ndarray:
        """The positions of the full parameters that can vary."""
        return np.flatnonzero(abs(self.expand).sum(1))

    def cold_start(self, shares: np.ndarray, offset: float = 0.0) -> np.ndarray:
        """The reported parameters of a model with no slopes. `offset` is the offset's mean."""
        start = np.zeros(len(self.parameters))
        for name, declared in self.family.parameters.items():
            if declared.start is not None and (name, 0) in self._first:
                values = declared.start if isinstance(declared, Shared) else declared.start(shares)
                at = self._first[name, 0] + np.arange(np.size(values))
                start[at] = np.asarray(values) + offset * isinstance(declared, Thresholds)
        if self._offset_slot is not None and (self._offset_slot, 0) in self._first:
            start[self._first[self._offset_slot, 0]] -= offset
        return start

    def _slot(self, name: str, declared: Parameters, levels: int) -> tuple[Slot, np.ndarray | None]:
        reads, whole = self.reads(name), self._width(len(self.coding.columns))
        has_formula = isinstance(declared, Linear) and declared.formula is not None
        width = self._width(len(reads)) if has_formula or len(reads) > 1 else 1
        columns = (
            None if width in (1, whole) else np.array(reads + [0] * (width - len(reads)), np.int32)
        )
        if isinstance(declared, Shared):
            return Slot(name, "vector", len(declared.names), 1), None
        if isinstance(declared, Linear) and not declared.per_level:
            return Slot(name, "scalar", 1, width), columns
        if isinstance(declared, Linear) or declared.whole:
            return Slot(name, "vector", levels - 1, width), columns
        padded = width == 1 and levels - 1 > INDEXED_BEYOND
        return Slot(
            name, "interval", power_of_two_above(levels - 1) if padded else levels - 1, width
        ), columns

    def _width(self, columns: int) -> int:
        return columns if self._traced else bucket(columns)

    def _fixed(self, levels: int) -> np.ndarray:
        fixed = np.zeros(self.rows.bounds[-1])
        if self.rows.slots[0].indexed:
            fixed[levels - 1 : self.rows.slots[0].size] = FAR
        if self._offset_slot is not None:
            fixed[self.offset] = 1
        return fixed

    def _own(self, run: Run) -> np.ndarray:
        return np.asarray(self._first[run.slot, run.column] + np.arange(len(run.parameters)))

    def _placement(self) -> tuple[Any, Any, Any]:
        """Where each reported parameter goes, and where it goes again times its column's centre.

        That is to an intercept that absorbs it if there is one, and otherwise to a full constant.
        """
        placed, uncentred, absorbed = [], [], []
        constants = {run.slot: self._own(run) for run in self._runs if run.column == 0}
        for run in self._runs:
            own = self._own(run)
            placed.append((self.position(run.slot, run.column)[: len(own)], own, run.sign))
            absorbing = getattr(self.family.parameters[run.slot], "subtracted_from", None)
            if run.column and run.slot in constants:
                absorbed.append((constants[run.slot], own, run.sign))
            elif run.column and absorbing:
                absorbed.append((constants[absorbing], own, -1.0))
            elif run.column:
                uncentred.append((self.position(run.slot, 0), own, 1.0))
        full, count = self.rows.bounds[-1], len(self.parameters)
        return (
            self.linear_map(placed, full, count),
            self.linear_map(uncentred, full, count),
            self.linear_map(absorbed, count, count),
        )

    def _scaling(self) -> tuple[Any, Any]:
        """From free parameters to reported ones and back, were every column's scale 1."""
        forward, backward, start = [], [], 0
        for run in self._runs:
            own = self._own(run)
            unit = 1.0 if run.slot == self.scale_slot else np.exp(self.magnitude)
            scale = np.asarray(run.scales or 1.0) / unit
            free, start = start + np.arange(run.free), start + run.free
            if run.structure is None:
                forward.append((own, free, 1 / scale))
                backward.append((free, own, scale))
            else:
                forward.append((own[:, None], free, run.structure / scale))
                backward.append((free[:, None], own, np.linalg.pinv(run.structure) * scale))
        count = len(self.parameters)
        return self.linear_map(forward, count, self.size), self.linear_map(
            backward, self.size, count
        )

    def linear_map(self, entries: list[Any], rows: int, columns: int) -> Any:
        """From (rows, columns, values) that do not overlap. It is sparse if the model is large."""
        if not self._sparse:
            matrix = np.zeros((rows, columns))
            for i, j, value in entries:
                matrix[i, j] = value
            return matrix
        i, j, value = np.concatenate([_listed(*entry) for entry in entries or [(0, 0, 0.0)]]).T
        i, j = i.astype(int), j.astype(int)
        return sparse.csr_array((value, (i, j)), (rows, columns))


def _listed(*entry: Any) -> np.ndarray:
    """A row, a column and a value for each of a matrix's elements that these broadcast over."""
    elements = np.empty((*np.broadcast(*entry).shape, 3))
    elements[..., 0], elements[..., 1], elements[..., 2] = entry
    return elements.reshape(-1, 3)


def _times_columns(matrix: Any, factors: Any) -> Any:
    return matrix @ sparse.diags_array(factors) if sparse.issparse(matrix) else matrix * factors


def _mapped(linear: Any, vectors: np.ndarray) -> np.ndarray:
    """`linear` applied along the last axis, which a sparse matrix cannot do for itself."""
    flat = vectors.reshape(-1, linear.shape[1]) @ linear.T
    return np.asarray(flat).reshape(*vectors.shape[:-1], linear.shape[0])


def _offset_slot(family: Family) -> str:
    for name, declared in family.parameters.items():
        if isinstance(declared, Linear) and declared.formula == MAIN and not declared.per_level:
            return name
    raise DataError(
        f"offset= is not available for the {family.name} model, which has no single xβ to add it "
        "to."
    )
