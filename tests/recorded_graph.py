"""CUDA graph replay, emulated on the CPU: operators are recorded once and re-executed with no Python code."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from decaf import ops
from decaf.training import Run, Trainer
from decaf.training.replay_check import find_tensors
from decaf.training.slots import Slot
from tests.fixtures import CPU

aten = torch.ops.aten
# On CUDA, these wait for the device or copy from pageable host memory, which a capture forbids.
UNCAPTURABLE_OPERATORS = {
    aten._local_scalar_dense.default,
    aten.lift_fresh.default,
    aten.nonzero.default,
    aten.bincount.default,
    aten.masked_select.default,
    aten.equal.default,
}


class RecordedGraph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator in UNCAPTURABLE_OPERATORS:
            raise RuntimeError(f"{operator} cannot be captured")
        outputs = operator(*args, **(kwargs or {}))
        changes_data = not operator.is_view and torch.Tag.inplace_view not in operator.tags
        if changes_data and operator.namespace != "profiler":
            self.calls.append((operator, args, kwargs or {}, tree_leaves(outputs)))
        return outputs

    @torch.no_grad()
    def replay(self):
        for operator, args, kwargs, recorded_outputs in self.calls:
            for recorded, output in zip(
                recorded_outputs, tree_leaves(operator(*args, **kwargs)), strict=True
            ):
                if isinstance(recorded, torch.Tensor) and recorded.data_ptr() != output.data_ptr():
                    recorded.data.copy_(output.view_as(recorded))


def capture_on_cpu(function):
    """Record `function`. Recording executes it, unlike a CUDA capture, so its effects are undone."""
    tensors, graph = find_tensors(function), RecordedGraph()
    initial_values = [tensor.detach().clone() for tensor in tensors]
    with torch.random.fork_rng([]), graph:
        result = function()
    for tensor, value in zip(tensors, initial_values, strict=True):
        tensor.data.copy_(value)

    def replay():
        graph.replay()
        return result

    return replay


class ReplayingTrainer(Trainer):
    def create_slot(self):
        slot = Slot()
        slot.capture = capture_on_cpu
        return slot


def train_on_torch_backend(trainer_class, method, task):
    with ops.use_backend("torch"):
        (run,) = trainer_class(CPU, thread_count=1).train([Run(method, task)])
    if run.error:
        raise run.error
    return run
