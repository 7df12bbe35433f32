"""The hooks of a method: its modules, its objective and its stages."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from decaf import memory
from decaf.configurable import Configurable
from decaf.errors import InputError
from decaf.lazy import models, nn, np, ops, torch
from decaf.stage import Stage, step_optimizer

if TYPE_CHECKING:
    from torch import Tensor

    from decaf.batch import Batch
    from decaf.graph import Graph, Task
    from decaf.models import Backbone, DeviceGraph
    from decaf.randomness import SeedSequence


class _RunState:
    """The attributes that `Run` sets. On a dataclass, these annotations would declare settings."""

    train: list[Batch]
    valid: list[Batch]
    rng: np.random.Generator
    seed_sequence: SeedSequence


class Trainable(Configurable, _RunState):
    """What a `Run` trains. The default hooks are empirical risk minimisation.

    Attributes:
        capturable: whether the steps that this class defines may be replayed as CUDA graphs. A subclass
            that defines any method must set it again. See `get_capture_key`.
        nets: a `ModuleDict` of all that is trained, selected and saved, `model` included.
        train, valid: a `Batch` for each training environment and each validation graph.
        rng: a NumPy generator, whose draws do not affect initialisation or dropout.
        seed_sequence: seeds on the device for the sampling operators, likewise independent.
        choices: what was selected on validation, such as each stage's epoch.
        epochs_run, train_seconds: totals over all stages.
        reached_epoch_limit: whether any stage reached its epoch limit before early stopping triggered.
    """

    capturable: ClassVar[bool] = True

    def loss(self, epoch: int) -> Tensor:
        """Return the scalar objective of `epoch`, which counts from 0."""
        risks = self.risks()
        return risks.squeeze(0) if len(risks) == 1 else risks.mean()

    def warmup(self) -> int:
        """Return the number of initial epochs that cannot be selected."""
        return 0

    def build(self) -> dict[str, nn.Module]:
        """Create the modules of `nets` on the CPU, from `num_features` and `num_classes`."""
        return {"model": self.make_backbone()}

    def start(self) -> None:
        """Create, before the first epoch, the state that only training needs."""
        self.optimiser = self.adam(self.nets.parameters())

    def step(self, epoch: int) -> None:
        """Make the updates of `epoch`."""
        step_optimizer(self.optimiser, [self.loss(epoch)])

    def get_capture_key(self, epoch: int) -> Hashable | None:
        """Name the CUDA graph that replays `step(epoch)`, or return None to execute it eagerly.

        A replay runs no Python code. Epochs with equal keys must therefore call the same operators with
        the same host values, update tensors only in place, and read nothing back from the device.
        """
        return "step"

    def create_stages(self) -> Iterator[Stage]:
        """Yield the training stages. Each is trained before the generator resumes."""
        yield Stage(
            "epoch",
            self.nets,
            self.step,
            lambda batch: self.logits(batch.view, batch.rows),
            self.epochs,
            self.warmup(),
            self.get_capture_key,
        )

    def logits(self, view: DeviceGraph, rows: Tensor | None) -> Tensor:
        """Return the logits [rows, classes] that epochs are selected on. `rows=None` means all nodes."""
        return self.model(view, rows)

    def final_logits(self, view: DeviceGraph, rows: Tensor | None) -> Tensor:
        """Return the logits [rows, classes] of the fitted method."""
        return self.logits(view, rows)

    def working_bytes(self, task: Task) -> int:
        """Estimate the memory that training on `task` needs in addition to its graphs."""
        return sum(memory.estimate_pass_bytes(part.graph, self.hidden) for part in task.train)

    @property
    def model(self) -> Backbone:
        """`nets["model"]`."""
        return self.nets["model"]  # type: ignore[return-value]

    def make_backbone(self, include_self: bool = True) -> Backbone:
        """Create the backbone that the settings describe.

        Args:
            include_self: if false, the first layer leaves out each node's own features.
        """
        sizes = self.num_features, self.hidden, self.num_classes
        return models.make_backbone(
            self.backbone, *sizes, dropout=self.dropout, heads=self.heads, include_self=include_self
        )

    def risks(self) -> Tensor:
        """Return the cross-entropy [environments] in each training environment."""
        with models.share_first_layer(self.nets):
            risks = [batch.risk(self.logits(batch.view, batch.rows)) for batch in self.train]
        return risks[0].unsqueeze(0) if len(risks) == 1 else torch.stack(risks)

    def adam(self, parameters: Iterable[Tensor], lr: float | None = None) -> ops.Optimizer:
        """Create an optimizer whose `step` also clears the gradients. `lr` defaults to the setting."""
        trainable = [parameter for parameter in parameters if parameter.requires_grad]
        return ops.create_adam(trainable, self.lr if lr is None else lr, self.weight_decay)

    def create_classifier_stage(self, name: str, compute_logits: Callable[[Batch], Tensor]) -> Stage:
        """Return a stage that trains `nets[name]` on the cross-entropy of `compute_logits`."""
        optimizer = self.adam(self.nets[name].parameters())

        def step(epoch: int) -> None:
            with models.share_first_layer(self.nets):
                risks = [batch.risk(compute_logits(batch)) for batch in self.train]
            step_optimizer(optimizer, risks)

        return Stage(f"{name}_epoch", self.nets[name], step, compute_logits, self.epochs, self.warmup())

    @classmethod
    @functools.cache
    def supports_capture(cls) -> bool:
        """Return whether `capturable` is true and was set no earlier than the class's last method."""
        for owner in cls.__mro__:
            if "capturable" in vars(owner):
                return cls.capturable
            members = [member for name, member in vars(owner).items() if not name.startswith("__")]
            if any(inspect.isfunction(member) or isinstance(member, property) for member in members):
                break
        return False

    def estimate_memory_bytes(self, task: Task, other_graphs: Sequence[Graph] = ()) -> int:
        """Estimate the peak memory of training on `task` and then predicting on `other_graphs`."""
        graphs = {*(part.graph for part in task.train + task.valid), *other_graphs}
        prediction_bytes = max(memory.estimate_pass_bytes(graph, self.hidden) for graph in graphs) // 2
        # Logits, their gradient and the probabilities, in a few copies.
        prediction_bytes += 6 * 4 * task.num_classes * max(graph.num_nodes for graph in graphs)
        graph_bytes = sum(memory.estimate_graph_bytes(graph, self.backbone) for graph in graphs)
        return (
            graph_bytes + prediction_bytes + self.working_bytes(task) + 20 * task.num_features * self.hidden
        )

    def initialize_modules(self, num_features: int, num_classes: int, device: torch.device) -> None:
        """Create untrained `nets` on `device`, and reset the results of training."""
        self.num_features, self.num_classes, self.torch_device = num_features, num_classes, device
        self.epochs_run, self.train_seconds, self.reached_epoch_limit = 0, 0.0, False
        self.choices: dict[str, Any] = {}
        self.nets = nn.ModuleDict(self.build()).to(device)

    def require_fitted(self) -> None:
        """Raise `InputError` unless the method has been fitted or loaded."""
        if "nets" not in vars(self):
            raise InputError(f"This {self.title} is not fitted yet: call `fit` first.")
