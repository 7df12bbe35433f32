"""An external method for `fake_torch.Trainer`: class centroids with seeded noise, fitted in a millisecond.

Each run executes the test's `hook.py`, which may inject a failure, and appends a line to `runs.log`.
"""

import json
import os
import time
import zlib
from pathlib import Path

import numpy as np

from decaf.method import Method, setting


class Light(Method):
    name = "light"
    caveat = "a test double"
    noise: float = setting(0.5)

    @classmethod
    def get_candidates(cls, search, backbone, fixed):
        axis = [{}] if search == "none" or "noise" in fixed else [{"noise": n} for n in (0.5, 0.1, 2.0)]
        return [cls(backbone=backbone, **point, **fixed).settings for point in axis]

    def estimate_memory_bytes(self, task, other_graphs=()):
        return self.hidden * 2**20

    def fit_centroids(self, task, concurrent_count):
        part, directory, start_time = task.train[0], Path(__file__).parent, time.time()
        if (hook := directory / "hook.py").exists():
            exec(hook.read_text(), {"os": os, "time": time} | locals())
        entry = {"pid": os.getpid(), "device": self.device, "start": start_time, "end": time.time()}
        entry |= {"seed": self.seed, "graph_id": id(part.graph), "concurrent_count": concurrent_count}
        with (directory / "runs.log").open("a") as log:
            log.write(json.dumps(entry) + "\n")

        x = part.graph.x[part.index]
        centroids = np.stack([x[part.labels == label].mean(0) for label in range(task.num_classes)])
        rng = np.random.default_rng([self.seed, zlib.crc32(self.backbone.encode())])
        self.centroids = centroids + self.noise * rng.normal(size=centroids.shape)
        self.epochs_run, self.train_seconds, self.choices = 7, 0.25, {"epoch": 3}
        self.reached_epoch_limit = self.seed == 1

    def compute_probabilities(self, graph, index=None):
        weights = np.exp(graph.x[slice(None) if index is None else index] @ self.centroids.T)
        return weights / weights.sum(1, keepdims=True)
