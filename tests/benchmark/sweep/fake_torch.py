"""A replacement for torch and `decaf.training` that trains `light_method.py` and simulates GPUs.

It saves each worker process the import of torch. `FAKE_GPU_COUNT` sets the number of GPUs.
"""

import os
import sys
from types import SimpleNamespace


class OutOfMemoryError(RuntimeError): ...


class device:
    def __init__(self, type, index=None):
        self.type, self.index = type, index

    def __str__(self):
        return self.type


class Run:
    def __init__(self, method, task):
        self.method, self.task, self.error = method, task, None

    def reset(self):
        self.method = None


class Trainer:
    """Polls `runs` as the real class does, and ends the active runs in reverse order."""

    def __init__(self, device, thread_count, max_concurrent_runs):
        self.max_concurrent_runs = max_concurrent_runs or (16 if device.type == "cuda" else 1)

    def train(self, runs):
        active_runs = []
        while True:
            while len(active_runs) < self.max_concurrent_runs and (run := next(runs, None)):
                active_runs.append(run)
            if not active_runs:
                return
            run = active_runs.pop()
            try:
                run.method.fit_centroids(run.task, concurrent_count=len(active_runs) + 1)
            except SystemError:  # Stands for an unusable CUDA context.
                raise
            except Exception as error:
                run.error = error
            yield run

    def compute_probabilities(self, method, graph, index):
        return method.compute_probabilities(graph, index)

    def release_memory(self):
        with open("releases.log", "a") as log:
            log.write(f"{os.getpid()}\n")


gpu_count = int(os.environ.get("FAKE_GPU_COUNT", 0))
cuda = SimpleNamespace(
    is_available=lambda: gpu_count > 0,
    device_count=lambda: gpu_count,
    memory_reserved=lambda device: 3 * 2**20,
    get_device_name=lambda device: f"GPU {device.index}",
)

if __name__ == "torch":
    sys.modules["decaf.training"] = sys.modules[__name__]
