"""`SurveyDesign`: the columns that describe how a sample was drawn."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxord.errors import DataError
from jaxord.messages import as_list, listed

METHODS = ("brr", "fay", "jk1", "jkn", "sdr", "bootstrap")
LONELY = ("error", "center", "certainty", "average")
Names = str | Sequence[str] | None


@dataclass(frozen=True, kw_only=True)
class SurveyDesign:
    """A survey's design, by the names of its columns.

    Attributes:
        weights: The sampling weights. Without them every row counts equally.
        strata: The strata; a list for several stages.
        psu: The sampling units, nested in strata; a list for several stages. Rows by default.
        fpc: Per stage, each stratum's population of units, or the fraction of them sampled.
        replicate_weights: Columns of whole replicate weights, or the prefix before their numbers.
        method: How they were made: "brr", "fay", "jk1", "jkn", "sdr" or "bootstrap".
        rho: Fay's coefficient.
        scale: The factor on the sum of squares, in place of the method's own.
        replicate_scales: A further factor for each replicate. "jkn" needs them.
        lonely_psu: For a stratum with one PSU: "error", "center", "certainty" or "average".
        df: The degrees of freedom, in place of PSUs less strata or the replicate weights' rank
            less one.
    """

    weights: str | None = None
    strata: Names = None
    psu: Names = None
    fpc: Names = None
    replicate_weights: Names = None
    method: str | None = None
    rho: float | None = None
    scale: float | None = None
    replicate_scales: Sequence[float] | None = None
    lonely_psu: str = "error"
    df: float | None = None

    def __post_init__(self) -> None:
        replicated = self.replicate_weights is not None
        settings = (self.method, self.rho, self.scale, self.replicate_scales)
        faults = {
            f"lonely_psu must be one of {listed(LONELY)}.": self.lonely_psu not in LONELY,
            "df must be positive.": self.df is not None and not self.df > 0,
            "scale must be positive.": self.scale is not None and not self.scale > 0,
            "method, rho, scale and replicate_scales need replicate_weights.": not replicated
            and any(setting is not None for setting in settings),
            "Give replicate_weights, or strata, psu and fpc, but not both.": replicated
            and bool(self.strata or self.psu or self.fpc),
            "replicate_weights need the full sample's weights= too.": replicated
            and not self.weights,
            f"replicate_weights need a method: {listed(METHODS)}.": replicated
            and self.method not in METHODS,
            'method="fay" needs rho, from 0 to below 1, and no other method takes it.': (
                self.method == "fay"
            )
            != (self.rho is not None)
            or not 0 <= (self.rho or 0) < 1,
            'method="jkn" needs replicate_scales, (n − 1)/n for the n PSUs of each replicate\'s '
            "stratum.": self.method == "jkn" and self.replicate_scales is None,
            "strata and fpc may list at most as many stages as psu does.": max(
                len(as_list(self.strata)), len(as_list(self.fpc))
            )
            > max(1, len(as_list(self.psu))),
        }
        for message, is_wrong in faults.items():
            if is_wrong:
                raise DataError(message)

    def replicate_columns(self, columns: Sequence[str]) -> list[str]:
        prefix = self.replicate_weights
        if not isinstance(prefix, str):
            return as_list(prefix)
        numbered = [c for c in columns if c.startswith(prefix) and c[len(prefix) :].isdigit()]
        if len(numbered) < 2:
            raise DataError(
                f"No columns are named {prefix}1, {prefix}2 and so on, for replicate_weights."
            )
        return sorted(numbered, key=lambda name: int(name[len(prefix) :]))

    def columns(self, available: Sequence[str]) -> list[str]:
        """Every column that the design reads."""
        layers = [self.weights, self.strata, self.psu, self.fpc]
        return [name for layer in layers for name in as_list(layer)] + self.replicate_columns(
            available
        )
