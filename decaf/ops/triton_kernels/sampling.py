"""Stateless random numbers, with the same bits as the torch backend's."""

from __future__ import annotations

import torch
import triton
import triton.language as tl
from torch import Tensor

from decaf.ops import constants
from decaf.ops.triton_kernels.launch import (
    count_blocks,
    define_kernel,
    get_block_indices,
    launch_kernel,
    to_pointer,
)

_KEY_FIRST, _KEY_SECOND = (tl.constexpr(value % 2**64) for value in constants.KEY_MULTIPLIERS)
_HASH_FIRST, _HASH_SECOND, _HASH_THIRD = (tl.constexpr(value % 2**32) for value in constants.HASH_MULTIPLIERS)
_MIN_UNIFORM = tl.constexpr(constants.GUMBEL_MIN_UNIFORM)
_BLOCK = 1024


@triton.jit
def load_key(seed: tl.tensor) -> tl.tensor:
    """Return the hash key of the int64 at `seed`."""
    key = tl.load(seed).to(tl.uint64, bitcast=True)
    key = (key ^ (key >> 30)) * _KEY_FIRST
    key = (key ^ (key >> 27)) * _KEY_SECOND
    return key ^ (key >> 31)


@triton.jit
def hash_to_uniform(key: tl.tensor, offsets: tl.tensor) -> tl.tensor:
    """Return the samples in [0, 1) at `offsets` in the stream of `key`."""
    low, high = key.to(tl.uint32), (key >> 32).to(tl.uint32)
    bits = (offsets.to(tl.uint32) ^ low) * _HASH_FIRST
    bits = (bits ^ (bits >> 15) ^ high) * _HASH_SECOND
    bits = (bits ^ (bits >> 15) ^ low) * _HASH_THIRD
    return ((bits ^ (bits >> 15)) >> 8).to(tl.float32) * (1 / 16777216)


@define_kernel
def sample_kernel(
    seed: tl.tensor, output: tl.tensor, count: int, is_gumbel: int, BLOCK: tl.constexpr
) -> None:
    offsets = get_block_indices(0, BLOCK)
    samples = hash_to_uniform(load_key(seed), offsets)
    if is_gumbel != 0:
        samples = -tl.log(-tl.log(tl.maximum(samples, _MIN_UNIFORM)))
    tl.store(output + offsets, samples, offsets < count)


def _sample(shape: tuple[int, ...], seed: Tensor, is_gumbel: bool) -> Tensor:
    output = seed.new_empty(shape, dtype=torch.float32)
    arguments = (to_pointer(seed, torch.int64), output, output.numel(), int(is_gumbel))
    launch_kernel(sample_kernel, (count_blocks(output.numel(), _BLOCK),), *arguments, BLOCK=_BLOCK)
    return output


def sample_uniform(shape: tuple[int, ...], seed: Tensor) -> Tensor:
    return _sample(shape, seed, is_gumbel=False)


def sample_gumbel(shape: tuple[int, ...], seed: Tensor) -> Tensor:
    return _sample(shape, seed, is_gumbel=True)
