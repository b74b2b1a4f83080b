"""Where the work runs, and the block sizes that suit it."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any
lazy from importlib.metadata import entry_points

import jax

from jaxord.engine.arrays import bucket, power_of_two_above, power_of_two_below
from jaxord.engine.execution.compilation import Kernel
from jaxord.engine.execution.memory import host_memory
from jaxord.errors import DataError

CPU_BLOCK_ROWS = 512
"""A block's columns and temporaries then stay in a core's own cache."""
CPU_CHUNK_BLOCKS = (16, 64)
"""The sizes that a chunk is padded to. Padding is never touched, so it costs nothing."""
GPU_SHARE = 0.4
"""The part of a card's memory that resident data may take, and that temporaries may."""
_FLOAT_BYTES, _BLOCKS_IN_A_CARD = 8, 128
_FEWEST_GPU_ROWS, _MOST_GPU_ROWS = 8192, 1 << 19
_ROWS_FOR_A_CORE, _ROWS_FOR_A_CARD = 8192, 1 << 20
_LEAST_ROOM = 1 << 20
_SMALL_CARD = 8 << 30
"""The bytes of a card whose allocator does not say."""
_started_in: dict[str, int] = {}


@dataclass(frozen=True)
class Placement:
    """A platform and the numbers of this process's devices on it."""

    platform: str
    numbers: tuple[int, ...]

    @property
    def on_cpu(self) -> bool:
        return self.platform == "cpu"

    def device(self, index: int) -> Any:
        """The device that holds chunk `index`."""
        _refuse_forked()
        return _local_devices(self.platform)[self.numbers[index % len(self.numbers)]]

    @property
    def workers(self) -> int:
        """How many chunks are computed at once."""
        return max(cores(), len(self.numbers)) if self.on_cpu else len(self.numbers)

    def sharing(self, rows: int) -> int:
        """Among how many workers so many rows are worth dividing."""
        fewest = _ROWS_FOR_A_CORE if self.on_cpu else _ROWS_FOR_A_CARD
        return self.workers if rows >= fewest * self.workers else 1

    def memory(self) -> int:
        """Bytes on one device."""
        if self.on_cpu:
            return host_memory()
        return int((self.device(0).memory_stats() or {}).get("bytes_limit", _SMALL_CARD))

    def holds(self, size: int) -> bool:
        """Whether `size` bytes can stay on the devices between passes."""
        return self.on_cpu or size <= GPU_SHARE * self.memory() * len(self.numbers)

    def excess(self, kernel: Kernel, static: Any, *arrays: Any) -> int:
        """A power of two by which a kernel's real temporaries overfill a card, or 1 if they fit."""
        if self.on_cpu:
            return 1
        used = kernel.compiled(self.device(0), static, *arrays).memory_analysis()
        needed = used.temp_size_in_bytes + used.output_size_in_bytes
        return power_of_two_above(-(-needed // max(GPU_SHARE * self.memory(), _LEAST_ROOM)))

    def chunk_shape(self, rows: int, row_bytes: int, levels: int) -> tuple[int, int]:
        """Blocks per chunk and rows per block, for a matrix of this size."""
        if self.on_cpu:
            small, large = CPU_CHUNK_BLOCKS
            # Where rows are quick to pass over, the calls themselves would count.
            large *= 4 if row_bytes <= 256 and levels <= 10 else 1
            return (small if rows <= small * CPU_BLOCK_ROWS else large), CPU_BLOCK_ROWS
        own_rows = -(-rows // self.sharing(rows))
        rows_that_fit = power_of_two_below(self.memory() // (_BLOCKS_IN_A_CARD * row_bytes))
        block_rows = min(power_of_two_above(own_rows) // 8, rows_that_fit, _MOST_GPU_ROWS)
        block_rows = max(block_rows, _FEWEST_GPU_ROWS)
        blocks = bucket(-(-own_rows // block_rows), smallest=1)
        return (blocks if self.holds(rows * row_bytes) else min(blocks, 8)), block_rows

    def batch_size(self, members: int, values: int, integrated: bool = False) -> int:
        """How many of `members` fits one kernel call serves, if each needs so many `values`.

        A block of `integrated` units already fills a core's cache, so there a batch is slower.
        """
        if self.on_cpu:
            return 16 if members >= 64 and not integrated else 1
        members_that_fit = power_of_two_below(self.memory() // (_FLOAT_BYTES * values * 16))
        return min(members_that_fit, power_of_two_above(members), 1024)

    def __str__(self) -> str:
        kind = "CPU" if self.on_cpu else f"{self.platform.upper()} ({self.device(0).device_kind})"
        return kind if len(self.numbers) == 1 else f"{len(self.numbers)} × {kind}"


def choose(device: Any = None) -> Placement:
    """The placement for `device=`: None, "cpu", "gpu", "gpu:1", a JAX device or a list of them."""
    _refuse_forked()
    if device is None:
        device = jax.default_backend()
    if not isinstance(device, str):
        chosen = list(device) if isinstance(device, list | tuple) else [device]
        if not chosen or not all(isinstance(one, jax.Device) for one in chosen):
            raise TypeError(f'device must be "cpu", "gpu", "gpu:0" or JAX devices, not {device!r}.')
        local = _local_devices(chosen[0].platform)
        return Placement(chosen[0].platform, tuple(local.index(one) for one in chosen))
    platform, _, number = device.lower().replace("cuda", "gpu").partition(":")
    try:
        count = len(_local_devices(platform))
    except RuntimeError as error:
        if platform == "gpu" and (plugins := _cuda_plugins()):
            raise DataError(
                f"JAX's CUDA plugin ({plugins}) is installed, but it failed to load or found no "
                "card. See that nvidia-smi shows one, with driver 580 or later for cuda13, and "
                f"that the plugin's version is JAX's own ({jax.__version__}). JAX said: {error}"
            ) from None
        raise DataError(
            f"device={device!r} was asked for, but JAX sees no such device. For an NVIDIA GPU, "
            'install jaxord with its "cuda" extra; otherwise use device="cpu".'
        ) from None
    if number and not (number.isdigit() and int(number) < count):
        raise DataError(f"There is no device {device!r}: they are numbered 0 to {count - 1}.")
    return Placement(platform, (int(number),) if number else tuple(range(count)))


def _cuda_plugins() -> str:
    plugins = [one.dist for one in entry_points(group="jax_plugins") if "cuda" in one.name]
    return ", ".join(f"{one.name} {one.version}" for one in plugins if one)


@cache
def _local_devices(platform: str) -> list[Any]:
    return jax.local_devices(backend=platform)


def cores() -> int:
    """The cores that this process may use."""
    return os.process_cpu_count() or 1


def _refuse_forked() -> None:
    """A copy made by `fork` has none of its parent's threads, and would wait for them for ever."""
    if _started_in.setdefault("process", os.getpid()) != os.getpid():
        raise DataError(
            "jaxord cannot compute in a process that was forked from one that had already used it. "
            'Start workers with multiprocessing.get_context("spawn").'
        )


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="jaxord")


def in_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Result]:
    """Map on threads, in order. Few items are in flight, so memory is bounded and Ctrl-C prompt."""
    _refuse_forked()
    if isinstance(items, list | tuple | range) and len(items) == 1:
        yield function(items[0])
        return
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(_pool(workers).submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
