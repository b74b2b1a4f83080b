"""What an analysis gave in each run, or why it gave nothing."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

FIELDS = ["estimate", "std_error", "conf_low", "conf_high", "p_value"]
BRANT = "brant"


class Cause(IntEnum):
    NONE = 0
    SEPARATION = 1
    EMPTY_LEVEL = 2
    EMPTY_GROUP = 3
    NO_CONVERGENCE = 4
    NO_VARIANCE = 5
    REFUSED = 6


WORDS = {
    Cause.SEPARATION: "separation",
    Cause.EMPTY_LEVEL: "a level with no rows",
    Cause.EMPTY_GROUP: "a group with no rows, or collinear columns",
    Cause.NO_CONVERGENCE: "no convergence",
    Cause.NO_VARIANCE: "no usable variance",
    Cause.REFUSED: "data that the model refuses",
}


@dataclass(frozen=True, eq=False)
class Answers:
    """`values` is runs × names × `FIELDS`. A name is a parameter's label, a term or `BRANT`."""

    names: list[str]
    values: np.ndarray
    causes: np.ndarray
    refusals: list[str] = field(default_factory=list)
    """The first error's message."""

    @classmethod
    def blank(cls, names: list[str], runs: int) -> Answers:
        shape = (runs, len(names))
        return cls(names, np.full((*shape, len(FIELDS)), np.nan), np.zeros(shape, np.int8))

    def copy_from(self, other: Answers, runs: np.ndarray, first: int) -> None:
        """Take those `runs` of `other`, whose run 0 is this one's `first`."""
        self.values[first + runs], self.causes[first + runs] = (
            other.values[runs],
            other.causes[runs],
        )

    @property
    def failed(self) -> np.ndarray:
        return np.asarray((self.causes != Cause.NONE).sum(0))

    def rejections(self, alpha: float) -> np.ndarray:
        """Runs × names. A run with no answer does not reject."""
        return np.asarray(self.values[:, :, -1] < alpha)

    def reasons(self, place: int) -> str:
        """How many runs have no answer for one name, by cause."""
        counts = np.bincount(self.causes[:, place], minlength=len(Cause))
        return "; ".join(
            f"{counts[one]:,} for {words}" for one, words in WORDS.items() if counts[one]
        )
