"""Sums and exchanges between the processes of a `jax.distributed` job."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxord.engine.arrays import power_of_two_above
from jaxord.engine.execution.compilation import own_settings
from jaxord.errors import DataError


class PeerError(DataError):
    """Another process met an error, and this one stops with it."""


def count() -> int:
    return jax.process_count()


def rank() -> int:
    return jax.process_index()


def total(arrays: Any) -> Any:
    """Each of these arrays, summed over all processes."""
    leaves, tree = jax.tree.flatten(arrays)
    _check_in(0)
    flat = _psum(np.concatenate([np.ravel(leaf) for leaf in leaves], dtype=np.float64))
    parts = np.split(flat, np.cumsum([np.size(leaf) for leaf in leaves])[:-1])
    return jax.tree.unflatten(
        tree, [part.reshape(np.shape(leaf)) for part, leaf in zip(parts, leaves, strict=True)]
    )


def gather(payload: bytes) -> list[bytes]:
    """Every process's payload, in order of rank."""
    return _exchange(payload, _check_in(len(payload)))


@contextmanager
def failing_together() -> Iterator[None]:
    """Stop every process, at its next exchange, with the message of an error on this one."""
    try:
        yield
        _check_in(0)
    except PeerError:
        raise
    except Exception as error:
        message = f"{error} ".encode()
        _exchange(message, _share(-len(message)))
        raise


def _check_in(size: int) -> np.ndarray:
    """Each process's payload size. A failed one sends a negative size, and then its message."""
    sizes = _share(size)
    if (sizes < 0).any():
        failed = int(np.argmax(sizes < 0))
        raise PeerError(f"Process {failed}: {_exchange(b'', sizes)[failed].decode().strip()}")
    return sizes


def _share(number: int) -> np.ndarray:
    return _psum(np.where(np.arange(count()) == rank(), number, 0).astype(np.int64))


def _exchange(payload: bytes, sizes: np.ndarray) -> list[bytes]:
    """Everyone writes their own stretch of a buffer of zeros, so its sum holds them all."""
    if (sizes < 0).any():
        sizes = np.maximum(-sizes, 0)
    edges = np.r_[0, np.cumsum(sizes)]
    buffer = np.zeros(8 * power_of_two_above(edges[-1] // 8 + 1), np.uint8)
    buffer[edges[rank()] : edges[rank() + 1]] = np.frombuffer(payload, np.uint8)
    joined = _psum(buffer.view(np.int64)).view(np.uint8)
    return [joined[edges[k] : edges[k + 1]].tobytes() for k in range(count())]


@cache
def _collective() -> tuple[NamedSharding, Any]:
    leaders = {device.process_index: device for device in reversed(jax.devices())}
    mesh = Mesh(np.array([leaders[k] for k in sorted(leaders)]), ("process",))
    split = PartitionSpec("process")
    add = jax.shard_map(
        lambda part: jax.lax.psum(part, "process"),
        mesh=mesh,
        in_specs=split,
        out_specs=PartitionSpec(),
    )
    return NamedSharding(mesh, split), jax.jit(add)


def _psum(values: np.ndarray) -> np.ndarray:
    sharding, add = _collective()
    with own_settings():
        whole = jax.make_array_from_process_local_data(sharding, values[None])
        return np.asarray(add(whole).addressable_data(0))[0]
