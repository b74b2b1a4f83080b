"""A call with changes: what `.` means in its new formula, and which old options still apply."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxord.api.call import Call
from jaxord.data.formulas.parsing import outside_quotes, term_key, term_label
from jaxord.data.source import Source
from jaxord.messages import as_list

_DOT = re.compile(r"(?<![\w.)\]])\.(?![\w.])")


def updated(call: Call, formula: str | None, changes: Mapping[str, Any]) -> Call:
    options = {**call.options, **changes}
    source = Source(options.pop("data")) if "data" in changes else call.source
    new = replace(call, formula=_formula(call.formula, formula), source=source, options=options)
    stale = {name: value for name, value in _still_named(new).items() if name not in changes}
    return replace(new, options={**options, **stale})


def _formula(old: str, new: str | None) -> str:
    if new is None or "~" not in new:
        return old if new is None else new
    left, right = (side.strip() for side in old.split("~", 1))
    new_left, new_right = (side.strip() for side in new.split("~", 1))
    new_left = _with_dot(new_left or ".", left)
    if right == "1":  # the constant crossed with a term is that term
        new_right = re.sub(rf"{_DOT.pattern}\s*[*:]|[*:]\s*{_DOT.pattern}", "", new_right).strip()
    # At the start of a sum, the old side needs no brackets.
    if start := re.match(r"\.\s*(?=[-+]|$)", new_right):
        rest = _with_dot(new_right[start.end() :], f"({right})")
        return f"{new_left} ~ {right} {rest}".strip()
    return f"{new_left} ~ {_with_dot(new_right, f'({right})')}"


def _with_dot(side: str, meaning: str) -> str:
    return outside_quotes(side, lambda part: _DOT.sub(lambda _: meaning, part))


def _still_named(call: Call) -> dict[str, Any]:
    """The options that name terms, without those that the formulas no longer have."""
    terms = [term for own in call.formulas().values() for term in own]
    variables = {name for term in terms for factor in term for name in factor.variables}
    known = {term_key(name) for name in (*map(term_label, terms), *variables)}
    known |= {term_key(factor.label) for term in terms for factor in term}
    kept: dict[str, Any] = {}
    for option in ("base", "random", "nonparallel"):
        given = call.options.get(option)
        if isinstance(given, Mapping):
            kept[option] = {name: one for name, one in given.items() if term_key(name) in known}
        elif np.iterable(given) and not (isinstance(given, str) and given == "auto"):
            kept[option] = [name for name in as_list(given) if term_key(name) in known]
    return kept
