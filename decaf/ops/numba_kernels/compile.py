"""Compilation of kernels, once for each set of constants, with an on-disk cache."""

import functools
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

Kernel = Callable[..., Any]

# The widest row of floats that a kernel holds in registers at once.
MAX_LANES = 64
# A dense product holds six such rows, which takes the 32 wide registers of AVX-512.
DENSE_LANES = MAX_LANES if binding.get_host_cpu_features().get("avx512f") else 16

_COMPILER_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # The fast-math flags, except those that would hide a NaN or an infinity.
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
}

# Numba invalidates a cached kernel only when its own file changes, but these files define its code too.
_SHARED_SOURCES = "compile.py", "vectors.py", "../constants.py"
_SHARED_SOURCE_DIGEST = hashlib.sha256(
    b"".join((Path(__file__).parent / name).read_bytes() for name in _SHARED_SOURCES)
).hexdigest()[:8]


def compile_kernel(function: Kernel, name: str | None = None, **options: Any) -> Kernel:
    """Return a kernel that is compiled on its first call, and cached on disk if a directory is writable.

    Args:
        function: the Python source of the kernel.
        name: the name of its cache files (default: the function's). It must be unique within the source file:
            two processes that compile different code under one name can each index the other's result.
        options: further options of `numba.njit`.
    """
    function.__qualname__ = f"{name or function.__name__}_{_SHARED_SOURCE_DIGEST}"
    dispatcher = numba.njit(**_COMPILER_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # Raised when no cache directory is writable.
        dispatcher.enable_caching()
    return dispatcher


def compile_task_kernel(function: Kernel, name: str | None = None) -> Kernel:
    """Like `compile_kernel`, for a kernel of `run_tasks`, which cannot allocate, raise or return a value."""
    return compile_kernel(function, name, _nrt=False, no_cpython_wrapper=True)


def specialize_task_kernel(factory: Callable[..., Kernel]) -> Callable[..., Kernel]:
    """Decorate a function that takes compile-time constants and returns a task kernel that uses them."""

    @functools.cache
    def get_kernel(*constants: int) -> Kernel:
        return compile_task_kernel(factory(*constants), "_".join(map(str, (factory.__name__, *constants))))

    return get_kernel


def define_intrinsic(function: Callable[..., Any]) -> Any:
    """Decorate a function that maps argument types to a signature and a generator of LLVM code."""
    return intrinsic(prefer_literal=True)(function)


def call_external(builder: Any, name: str, return_type: Any, *arguments: Any) -> Any:
    """Emit a call of the LLVM intrinsic or C function `name`."""
    signature = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


@functools.cache
def split_columns(width: int, block_lanes: int = MAX_LANES) -> tuple[tuple[int, int, int], ...]:
    """Return (lanes, first column, end column) for the blocks of `block_lanes` columns, then for the rest.

    A remainder of at most 8 columns joins the last block, which saves a pass over the input.
    """
    boundary = width - width % block_lanes
    if boundary and 0 < width - boundary <= 8:
        boundary -= block_lanes
    ranges = (block_lanes, 0, boundary), (width - boundary, boundary, width)
    return tuple((lanes, first, end) for lanes, first, end in ranges if first < end)
