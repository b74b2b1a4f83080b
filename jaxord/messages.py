"""Names and values as options give them, and as messages show them."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

from jaxord.errors import DataError


def nearest(name: str, known: Iterable[Any]) -> str:
    """A sentence that offers the closest known name, or nothing."""
    folded = {str(one).strip().casefold(): one for one in known}
    close = get_close_matches(str(name).strip().casefold(), folded, 1)
    return f" Did you mean {folded[close[0]]!r}?" if close else ""


def as_list(given: str | Iterable[str] | None) -> list[str]:
    """An option that takes one name or several."""
    return [] if given is None else [given] if isinstance(given, str) else list(given)


def listed(values: Iterable[Any], most: int = 12) -> str:
    values = list(values)
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(repr, values[:most])) + more


def one_of(option: str, value: Any, choices: Sequence[Any]) -> Any:
    if not isinstance(value, str | None) or value not in choices:
        raise DataError(
            f"{option} must be one of {listed(choices)}; got "
            f"{value!r}.{nearest(value, filter(None, choices))}"
        )
    return value
