"""Compile the kernels without a GPU: `python -m tests.decaf.ops.compile_kernels CAPABILITY...`.

The operators run on CPU tensors with each launch replaced by its compilation, so the signatures and
constants are those of real calls. Prints one line per compiled kernel: capability, name and binary size.
"""

import sys

import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

from decaf import ops
from tests.decaf.ops.helpers import create_parameter, create_skewed_matrix


class CompileOnlyDriver:
    """A driver for a target that is not present. The capability doubles as the device index."""

    def __init__(self, capability):
        self.capability = capability

    def get_current_device(self):
        return self.capability

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)


def replace_launch_with_compilation(kernel, grid):
    def compile_kernel(*arguments, **constants):
        compiled = kernel.run(*arguments, grid=grid, warmup=True, **constants)
        print(compiled.metadata.target.arch, compiled.name, len(compiled.asm["cubin"]))

    return compile_kernel


def call_operators(width=64, head_count=8):
    """Call every operator, forward and backward. The outputs are uninitialised."""
    edges, seed, labels = create_skewed_matrix(70, 70), torch.tensor(0), torch.zeros(70, dtype=torch.int64)
    h, bias = create_parameter(70, width), create_parameter(width)
    gates = ops.compute_edge_gates(edges, create_parameter(70, 2))
    outputs = [
        ops.spmm(ops.drop_edges(edges, 0.5, seed), h, gates=gates),
        ops.spmm(ops.flip_edges(edges, labels[:, None]), h),
        ops.graph_attention(edges, h, create_parameter(2, width // head_count, head_count), gates=gates),
        ops.bit_matmul(torch.zeros(3, 70, dtype=torch.int32), h.detach()),
        ops.batched_matvec(create_parameter(70, 3, width), h),
        ops.bias_relu_dropout(h, bias, 0.5),
        ops.cross_entropy(h, labels, torch.ones(70)),
        ops.mean_cosine_similarity(h, h.detach()),
        ops.compute_confusion_matrix(h, labels),
        ops.sample_uniform((3,), seed),
    ]
    sum(output.sum() for output in outputs).backward()
    ops.create_adam([h, bias], 0.1, 0).step()


if __name__ == "__main__":
    JITFunction.__getitem__ = replace_launch_with_compilation
    for capability in sys.argv[1:]:
        driver.set_active(CompileOnlyDriver(int(capability)))
        with ops.use_backend("triton"):
            call_operators()
