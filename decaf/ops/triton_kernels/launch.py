"""Definition and launch of kernels with few compiled variants.

Integer arguments are never specialised, and an absent tensor is a null pointer that the kernel tests
at run time. Only `tl.constexpr` arguments and pointer alignment cause another compilation.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

# Empty tensors have a null data pointer.
_NULL_POINTERS = {
    dtype: torch.empty(0, dtype=dtype, device="cpu") for dtype in (torch.float32, torch.int32, torch.int64)
}
MAX_COLUMNS = 64


def define_kernel(function: Callable[..., None]) -> Any:
    """Compile `function` without specialising on its arguments of type `int`."""
    integers = [name for name, annotation in function.__annotations__.items() if annotation == "int"]
    return triton.jit(function, do_not_specialize=integers)


def launch_kernel(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: int) -> None:
    """Launch `kernel` on the current stream of the device of its first argument."""
    with torch.cuda.device_of(arguments[0]):
        kernel[grid](*arguments, **constants)


def to_pointer(tensor: Tensor | None, dtype: torch.dtype = torch.float32) -> Tensor:
    """Return `tensor` as a contiguous kernel argument, or a null pointer for None."""
    if tensor is None:
        return _NULL_POINTERS[dtype]
    if tensor.dtype is not dtype:
        raise TypeError(f"The triton backend expected a tensor of dtype {dtype}, got {tensor.dtype}.")
    return tensor.contiguous()


def count_blocks(size: int, block_size: int) -> int:
    """Return the number of blocks of `block_size` that cover `size`."""
    return -(-size // block_size)


def round_up_to_power_of_two(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()


def get_column_block(width: int) -> int:
    """Return the number of columns that one program processes at a time, in at most 16 accesses."""
    return min(MAX_COLUMNS // 4 * get_alignment(width), max(8, round_up_to_power_of_two(width)))


def get_alignment(width: int) -> int:
    """Return 4 if rows of `width` floats permit 128-bit accesses, else 1."""
    return 1 if width % 4 else 4


@triton.jit
def get_block_indices(AXIS: tl.constexpr, BLOCK: tl.constexpr) -> tl.tensor:
    """Return the int64 indices [BLOCK] of this program along the grid axis `AXIS`."""
    return tl.program_id(AXIS).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def is_present(pointer: tl.tensor) -> tl.tensor:
    """Return whether `pointer` is not null."""
    # Without the conjunction, Triton's interpreter broadcasts the result as int64, which is no valid mask.
    return True & (pointer.to(tl.int64) != 0)


@triton.jit
def load_optional(pointer: tl.tensor, offsets: tl.tensor, mask: tl.tensor, default: tl.tensor) -> tl.tensor:
    """Load `pointer[offsets]`, or return `default` where `mask` is false or `pointer` is null."""
    return tl.load(pointer + offsets, mask & is_present(pointer), default)
