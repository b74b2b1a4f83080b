"""How a family's parameters are laid out, and the linear maps between three views of them.

- *Reported* parameters are the ones that users see, on the columns' own scales.
- *Full* parameters are the engine's: padded tables, one per slot, for the centred columns.
- *Free* parameters are the solver's: as many as can vary, each scaled so that 1 is a large change.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from jaxord.data.coding import Coding
from jaxord.engine.assembly import is_bordered
from jaxord.engine.slots import INDEXED_BEYOND, RowModel, Slot, bucket
from jaxord.errors import DataError
from jaxord.estimation.parameters import Run, runs_of
from jaxord.models.base.family import MAIN, Family, Linear, Parameters, Shared, Thresholds
from jaxord.models.links import FAR

_MOST_DENSE = 400


class Layout:
    """`full = expand @ reported + fixed = basis @ free + fixed`, and `reported = report @ free`.

    With `as_centred`, the model is the one in which every column is measured from its centre. That
    is another model only where no intercept can absorb the shift, and it serves to find starts.
    """

    def __init__(
        self, family: Family, coding: Coding, levels: Sequence[Any], as_centred: bool = False
    ) -> None:
        self.family, self.coding = family, coding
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
        self._sparse = is_bordered(self.rows) or self.rows.bounds[-1] > _MOST_DENSE
        self.fixed = self._fixed(len(levels))
        placement, self._shift = self._placement(as_centred)
        scaling, self._unscaling = self._scaling()
        self.expand = placement + placement @ self._shift
        self.basis = placement @ scaling
        self.report = scaling - self._shift @ scaling

    @cached_property
    def labels(self) -> list[str]:
        return [parameter.label for parameter in self.parameters]

    def full(self, reported: np.ndarray) -> np.ndarray:
        return np.asarray(_mapped(self.expand, reported) + self.fixed)

    def full_from_free(self, free: np.ndarray) -> np.ndarray:
        return np.asarray(self.basis @ free + self.fixed)

    def free(self, reported: np.ndarray) -> np.ndarray:
        return _mapped(self._unscaling, reported + _mapped(self._shift, reported))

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
        return start

    def _slot(self, name: str, declared: Parameters, levels: int) -> tuple[Slot, np.ndarray | None]:
        reads, whole = self.reads(name), bucket(len(self.coding.columns))
        has_formula = isinstance(declared, Linear) and declared.formula is not None
        width = bucket(len(reads)) if has_formula or len(reads) > 1 else 1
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
            name, "interval", 1 << (levels - 2).bit_length() if padded else levels - 1, width
        ), columns

    def _fixed(self, levels: int) -> np.ndarray:
        fixed = np.zeros(self.rows.bounds[-1])
        if self.rows.slots[0].indexed:
            fixed[levels - 1 : self.rows.slots[0].size] = FAR
        if self._offset_slot is not None:
            fixed[self.position(self._offset_slot, self.coding.offset or 0)] = 1
        return fixed

    def _own(self, run: Run) -> np.ndarray:
        return np.asarray(self._first[run.slot, run.column] + np.arange(len(run.parameters)))

    def _placement(self, as_centred: bool) -> tuple[Any, Any]:
        """Where each reported parameter goes, and what centring adds to the intercepts."""
        placed, shifted = [], []
        constants = {run.slot: self._own(run) for run in self._runs if run.column == 0}
        for run in self._runs:
            own, centre = self._own(run), self.coding.columns[run.column].centre
            placed.append((self.position(run.slot, run.column)[: len(own)], own, run.sign))
            absorbing = getattr(self.family.parameters[run.slot], "subtracted_from", None)
            if centre and run.slot in constants:
                shifted.append((constants[run.slot], own, run.sign * centre))
            elif centre and absorbing:
                shifted.append((constants[absorbing], own, -centre))
            elif centre and not as_centred:
                placed.append((self.position(run.slot, 0), own, centre))
        count = len(self.parameters)
        return self._matrix(placed, self.rows.bounds[-1], count), self._matrix(
            shifted, count, count
        )

    def _scaling(self) -> tuple[Any, Any]:
        forward, backward, start = [], [], 0
        for run in self._runs:
            own = self._own(run)
            scale = np.asarray(run.scales or self.coding.columns[run.column].scale)
            free, start = start + np.arange(run.free), start + run.free
            if run.structure is None:
                forward.append((own, free, 1 / scale))
                backward.append((free, own, scale))
            else:
                forward.append((own[:, None], free, run.structure / scale))
                backward.append((free[:, None], own, np.linalg.pinv(run.structure) * scale))
        count = len(self.parameters)
        return self._matrix(forward, count, self.size), self._matrix(backward, self.size, count)

    def _matrix(self, entries: list[Any], rows: int, columns: int) -> Any:
        if not self._sparse:
            matrix = np.zeros((rows, columns))
            for i, j, value in entries:
                matrix[i, j] = value
            return matrix
        flat = [
            [part.ravel() for part in np.broadcast_arrays(*entry)]
            for entry in entries or [(0, 0, 0.0)]
        ]
        i, j, value = map(np.concatenate, zip(*flat, strict=True))
        return sparse.csr_array((value, (i, j)), (rows, columns))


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
