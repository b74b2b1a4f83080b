"""The errors and the warning that jaxord raises."""

import inspect
import os
import warnings


class DataError(ValueError):
    """The input cannot be fitted. The message names the column, level or row, and the remedy."""


class ConvergenceError(RuntimeError):
    """The likelihood has no maximum that could be found. The message gives the cause."""


class SeparationError(ConvergenceError):
    """The predictors give the outcome exactly."""


class FitWarning(UserWarning):
    """The fit is usable, with a reservation that the summary also notes."""


def warn(message: str) -> None:
    """Issue a `FitWarning` that points at the caller's line, outside jaxord."""
    package = os.path.dirname(__file__) + os.sep
    frame = inspect.currentframe()
    depth = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, FitWarning, stacklevel=depth)
