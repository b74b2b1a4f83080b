"""The table of models, which each model's function joins when it is defined."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jaxord.api.options import Options
from jaxord.messages import nearest
from jaxord.models.base.spec import Spec

_SHARED_HELP = "**options: See `Options`."
_DEFAULTS = {"robust": False, "inference": "calibrated"}


class FrontDoor(NamedTuple):
    spec: type[Spec]
    function: Callable[..., Any]
    options: Mapping[str, inspect.Parameter]
    """Its own, beside the `Options` that all take."""


FRONT_DOORS: dict[str, FrontDoor] = {}


def front_door[Function: Callable[..., Any]](spec: type[Spec]) -> Callable[[Function], Function]:
    """Make a function the way in to `spec`, for Python, the command line and saved files."""

    def enter(function: Function) -> Function:
        parameters = inspect.signature(function).parameters
        own = {name: one for name, one in parameters.items() if one.kind == one.KEYWORD_ONLY}
        FRONT_DOORS[spec.name] = FrontDoor(spec, function, own)
        return with_shared_options(function)

    return enter


def with_shared_options[Function: Callable[..., Any]](function: Function) -> Function:
    """Spell out `**options` for `help()`. Editors read them from its annotation."""
    signature = inspect.signature(function)
    shared = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=_DEFAULTS.get(name), annotation=kind
        )
        for name, kind in Options.__annotations__.items()
    ]
    *own, _ = signature.parameters.values()
    function.__signature__ = signature.replace(parameters=[*own, *shared])  # type: ignore[attr-defined]
    described = textwrap.dedent((inspect.getdoc(Options) or "").partition("Attributes:\n")[2])
    indented = textwrap.indent(described, "    ").lstrip()
    function.__doc__ = (inspect.getdoc(function) or "").replace(_SHARED_HELP, indented)
    return function


def own_options(model: type[Spec]) -> tuple[str, ...]:
    return tuple(FRONT_DOORS[model.name].options)


def check_names(model: type[Spec], options: Mapping[str, Any]) -> None:
    known = [*own_options(model), *Options.__annotations__]
    for name in options:
        if name == "weights":
            raise TypeError(
                "There is no weights= option, because there are two kinds. Use freq_weights= for "
                "counts of identical rows, and sampling_weights= or design= for survey weights."
            )
        if name not in known:
            owners = [f"jo.{other}" for other, door in FRONT_DOORS.items() if name in door.options]
            hint = f" It belongs to {' and '.join(owners)}." if owners else nearest(name, known)
            raise TypeError(f"jo.{model.name} has no option {name!r}.{hint}")
