"""The pieces of a schema. Each writes a value as plain JSON, and checks it when it is read."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np


class Codec(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]
    optional: bool = False
    """Whether its key is left out for None. A null is never valid."""


def _checked(value: Any, *kinds: type) -> Any:
    if not isinstance(value, kinds):
        raise ValueError(f"{value!r:.40} is not a {kinds[0].__name__}")
    return value


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _scalar(*kinds: type) -> Codec:
    return Codec(_plain, lambda value: _checked(value, *kinds))


def _write_number(value: Any) -> Any:
    """JSON has no NaN or infinity, so those are text."""
    return _plain(value) if np.isfinite(value) else str(float(value))


def _read_number(value: Any) -> Any:
    return float(value) if value in ("nan", "inf", "-inf") else _checked(value, float, int)


def _nested(change: Callable[[Any], Any], value: Any, sequence: type = list) -> Any:
    if isinstance(value, list | tuple):
        return sequence(_nested(change, item, sequence) for item in value)
    return change(value)


def _write_array(array: np.ndarray) -> Any:
    return array.tolist() if np.isfinite(array).all() else _nested(_write_number, array.tolist())


def _read_array(items: Any) -> np.ndarray:
    array = np.array(_checked(items, list))
    return array if array.dtype.kind in "biuf" else np.array(_nested(_read_number, items))


TEXT, INTEGER, BOOLEAN = _scalar(str), _scalar(int), _scalar(bool)
VALUE = _scalar(str, int, float, bool)
"""A level, a code or a label."""
NUMBER = Codec(_write_number, _read_number)
ARRAY = Codec(_write_array, _read_array)
VALUES = Codec(lambda v: _nested(_plain, v), lambda v: _nested(VALUE.read, v, tuple))
"""A value, or lists of them to any depth."""


def optional(codec: Codec) -> Codec:
    return codec._replace(optional=True)


def listing(item: Codec) -> Codec:
    return Codec(
        lambda values: [item.write(value) for value in values],
        lambda items: tuple(map(item.read, _checked(items, list))),
    )


def mapping(item: Codec) -> Codec:
    """By name."""
    return Codec(
        lambda values: {name: item.write(value) for name, value in values.items()},
        lambda items: {name: item.read(one) for name, one in _checked(items, dict).items()},
    )


def row(**items: Codec) -> Codec:
    """A tuple, written with a key for each of its places."""
    return Codec(
        lambda values: {
            key: codec.write(value)
            for (key, codec), value in zip(items.items(), values, strict=True)
        },
        lambda given: tuple(codec.read(given[key]) for key, codec in items.items()),
    )


def record(build: Callable[..., Any], keys: Mapping[str, tuple[str, Codec]]) -> Codec:
    """An object. `keys` pairs each key in the file with the attribute that it holds."""

    def write(one: Any) -> dict[str, Any]:
        values = {key: getattr(one, attribute) for key, (attribute, _) in keys.items()}
        return {key: keys[key][1].write(v) for key, v in values.items() if v is not None}

    def read(given: Any) -> Any:
        absent = keys.keys() - _checked(given, dict).keys()
        arguments = {
            attribute: None if codec.optional and key in absent else codec.read(given[key])
            for key, (attribute, codec) in keys.items()
        }
        return build(**arguments)

    return Codec(write, read)


def variant(kinds: Mapping[str, Codec]) -> Codec:
    """One of several records, each of which says its `kind`."""
    return Codec(
        lambda one: {"kind": one.kind, **kinds[one.kind].write(one)},
        lambda given: kinds[given["kind"]].read(given),
    )


def _write_state(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"array": _write_array(value)}
    if isinstance(value, dict):
        return {"pairs": [[_plain(key), _write_state(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [_write_state(item) for item in value]
    return _plain(value)


def _read_state(value: Any) -> Any:
    match value:
        case {"array": items}:
            return _read_array(items)
        case {"pairs": pairs}:
            return {VALUE.read(key): _read_state(item) for key, item in pairs}
        case list():
            return [_read_state(item) for item in value]
    return value


STATE = Codec(_write_state, lambda value: _checked(_read_state(value), dict))
"""What a transform has learnt, in whatever shape it keeps that."""
