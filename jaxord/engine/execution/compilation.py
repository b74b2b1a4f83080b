"""Kernels: functions compiled once per shape, in float64, and kept on disk between processes.

The user's own JAX settings are the same after a call as before it.
"""

import os
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental.compilation_cache import compilation_cache
from platformdirs import user_cache_path

_CPU_OPTIONS: dict[str, Any] = {
    # Chunks already run on one thread each; splitting a block again only adds waiting.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    # The library is fast at matrix products, but slow at the short sums inside a row.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    # On one thread, temporaries are better reused than kept apart for concurrency.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    # Higher levels compile for longer, and unroll some loops to their harm.
    "xla_backend_optimization_level": 1,
    "xla_cpu_prefer_vector_width": 512,
}
_DAMAGED = "Error reading persistent compilation cache entry"
MOST_KEPT = 256
"""In all. Each holds a hundred or so memory maps, and Linux aborts a process at 65,530."""
_compiled: dict[Hashable, Any] = {}
_compiling = threading.RLock()


class Kernel:
    """Decorates `function(static, *arrays)`, and is called as `kernel(device, static, *arrays)`.

    `static` is hashable and known at compile time. The result is NumPy. One that `overwrites` its
    first array uses that memory for its result.
    """

    def __init__(self, function: Callable[..., Any], overwrites: bool = False) -> None:
        self.function, self.overwrites = function, overwrites

    def __call__(self, device: Any, static: Hashable, *arrays: Any) -> Any:
        executable = self.compiled(device, static, *arrays)
        with jax.enable_x64(True), jax.transfer_guard("allow"), jax.disable_jit(False):
            return jax.tree.map(np.asarray, executable(*arrays))

    def staying(self, device: Any, static: Hashable, *arrays: Any) -> Any:
        """The result, left on the device."""
        executable = self.compiled(device, static, *arrays)
        with own_settings():
            return executable(*arrays)

    def compiled(self, device: Any, static: Hashable, *arrays: Any) -> Any:
        leaves, tree = jax.tree.flatten(arrays)
        key = (self, device, static, tree, *[(leaf.shape, leaf.dtype) for leaf in leaves])
        return _compiled.get(key) or self._compile(key, device, static, arrays)

    def _compile(self, key: Hashable, device: Any, static: Hashable, arrays: Any) -> Any:
        with _compiling, own_settings():
            if key not in _compiled:
                on_device = jax.sharding.make_single_device_sharding(device)
                shapes = jax.tree.map(
                    lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=on_device), arrays
                )
                lowered = jax.jit(
                    partial(self.function, static),
                    out_shardings=on_device,
                    donate_argnums=(0,) * self.overwrites,
                ).lower(*shapes)
                assert all(out.dtype != np.float32 for out in jax.tree.leaves(lowered.out_info))
                if len(_compiled) >= MOST_KEPT:
                    del _compiled[next(iter(_compiled))]
                _compiled[key] = _build_or_load(lowered, device.platform)
            return _compiled[key]


@contextmanager
def own_settings() -> Iterator[None]:
    """JAX's defaults in float64, whatever the user has set for their own code."""
    with (
        jax.enable_x64(True),
        jax.disable_jit(False),
        jax.transfer_guard("allow"),
        lenient_promotion(),
    ):
        yield


@contextmanager
def lenient_promotion() -> Iterator[None]:
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def put(array: Any, device: Any) -> Any:
    """`array` on `device`, in its own precision. On the CPU an aligned array is not copied."""
    with jax.enable_x64(True), jax.transfer_guard("allow"):
        return jax.device_put(array, device, may_alias=True)


def _build_or_load(lowered: Any, platform: str) -> Any:
    """JAX never rewrites a cache entry that was cut short, nor says which it is, so all go."""
    with _disk_cache() as folder, warnings.catch_warnings():
        if folder is None:
            return _build(lowered, platform)
        warnings.filterwarnings("error", _DAMAGED)
        try:
            return _build(lowered, platform)
        except UserWarning:
            for entry in folder.glob("jit_*-cache"):
                entry.unlink(missing_ok=True)
        warnings.filterwarnings("ignore", _DAMAGED)
        return _build(lowered, platform)


def _build(lowered: Any, platform: str) -> Any:
    try:
        return lowered.compile(_CPU_OPTIONS if platform == "cpu" else None)
    except jax.errors.JaxRuntimeError as error:
        # XLA's tuning options come and go between releases, and none changes a result.
        unknown = [name for name in _CPU_OPTIONS if name in str(error)]
        if not unknown:
            raise
        del _CPU_OPTIONS[unknown[0]]
        return _build(lowered, platform)


def _cache_folder() -> Path | None:
    setting = os.environ.get("JAXORD_CACHE_DIR")
    if setting == "":
        return None
    folder = Path(setting) if setting else user_cache_path("jaxord")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


@contextmanager
def _disk_cache() -> Iterator[Path | None]:
    """Use jaxord's cache, unless the user has one. JAX has no scoped switch for this."""
    folder = None if jax.config.values["jax_compilation_cache_dir"] else _cache_folder()
    if folder is None:
        yield None
        return
    settings = {
        "jax_compilation_cache_dir": str(folder),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    before = {name: jax.config.values[name] for name in settings}
    try:
        _configure(settings)
        yield folder
    finally:
        _configure(before)


def _configure(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()
