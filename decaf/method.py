"""The interface that programs call: fit, predict, save and load."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from decaf.configurable import Needs
from decaf.device import resolve_device, use_float32
from decaf.errors import InputError
from decaf.lazy import LazyModule, np, torch
from decaf.randomness import RandomState
from decaf.settings import setting
from decaf.trainable import Trainable

if TYPE_CHECKING:
    from decaf import convert, storage, training
    from decaf.graph import Graph, Task
else:
    convert, storage, training = (LazyModule(f"decaf.{name}") for name in ("convert", "storage", "training"))

__all__ = ["Method", "Needs", "setting"]


class Method(Trainable):
    """A way to train a node classifier. Most subclasses override only `loss`; `Trainable` has all hooks.

    Args:
        backbone: `sgc`, `gcn`, `gat` or `h2gcn`.
        seed: determines initialisation, dropout and all other random draws.
        device: `auto`, `cpu` or `cuda[:N]`.
        **settings: any of the class's settings.
    """

    capturable = True

    def fit(self, data: Any, valid: Any = None) -> Self:
        """Train, and select epochs on the validation nodes.

        Args:
            data: a PyG `Data` or a DGL graph with `train_mask` and `val_mask`, or a list with one for
                each training environment.
            valid: one or more held-out validation graphs. Masks are then optional.

        Raises:
            InputError: the data is malformed, or the method does not support it.
            DivergedError: the validation loss is not finite.
        """
        return self.fit_task(convert.to_task(data, valid))

    def fit_task(self, task: Task) -> Self:
        """Train on `task`, as `fit` does."""
        (run,) = training.Trainer(resolve_device(self.device)).train([training.Run(self, task)])
        if run.error is not None:
            raise run.error
        return self

    def predict_proba(self, data: Any) -> Any:
        """Return probabilities [nodes, classes] on the CPU for any graph, or a list for a list of graphs."""
        return map_graphs(lambda graph: torch.from_numpy(self.compute_probabilities(graph)), data)

    def predict(self, data: Any) -> Any:
        """Return classes [nodes] on the CPU for any graph, or a list for a list of graphs."""
        return map_graphs(lambda graph: self.predict_proba(graph).argmax(1), data)

    def compute_probabilities(self, graph: Graph, index: np.ndarray | None = None) -> np.ndarray:
        """Return probabilities [nodes, classes] of the nodes `index` of `graph` (default: all)."""
        return self._create_predictor().compute_probabilities(self, graph, index)

    def _create_predictor(self) -> training.Trainer:
        self.require_fitted()
        return training.Trainer(self.torch_device)

    def save(self, path: str | Path) -> None:
        """Write the fitted model to the `.npz` file `path`, without pickle."""
        storage.write_model(Path(path), self.to_stored_model())

    def to_stored_model(self) -> storage.StoredModel:
        """Return the content of the file that `save` writes."""
        self.require_fitted()
        header = {
            "method": self.name,
            "revision": self.revision,
            "options": {"backbone": self.backbone, "seed": self.seed, **self.settings},
            "sizes": [self.num_features, self.num_classes],
            "choices": self.choices,
        }
        return storage.StoredModel(header, self.nets.state_dict(), {})

    @classmethod
    def load(cls, path: str | Path, device: str = "auto") -> Self:
        """Read the model that `save` wrote to `path`, onto `device`."""
        with storage.report_invalid_model(Path(path)):
            return cls.from_stored_model(storage.read_model(Path(path)), path, device)

    @classmethod
    def from_stored_model(cls, stored: storage.StoredModel, path: str | Path, device: str) -> Self:
        """Return the fitted method in `stored`, on `device`. `path` names its file in error messages."""
        header, state, _ = stored
        if header["method"] != cls.name:
            raise InputError(f"{path} holds a model of '{header['method']}', not of '{cls.name}'.")
        if header["revision"] > cls.revision:
            raise InputError(
                f"{path} holds revision {header['revision']} of '{cls.name}', and this code has revision "
                f"{cls.revision}. Upgrade it to load the model."
            )
        method, torch_device = cls(device=device, **header["options"]), resolve_device(device)
        num_features, num_classes = header["sizes"]
        with RandomState(method.seed, torch_device), use_float32():
            method.initialize_modules(num_features, num_classes, torch_device)
        method.nets.load_state_dict(state)
        method.nets.eval()
        method.choices = header["choices"]
        return method


def map_graphs(function: Callable[[Graph], Any], data: Any) -> Any:
    """Apply `function` to a PyG or DGL graph, or to each of a list of them."""
    if isinstance(data, list | tuple):
        return [function(convert.to_graph(entry)) for entry in data]
    return function(convert.to_graph(data))
