"""Stable graph learning, reconstructed from its abstract."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from decaf import InputError, Method, setting
from decaf.lazy import models, nn, np, ops, torch
from decaf.stage import step_optimizer

if TYPE_CHECKING:
    from torch import Tensor

    from decaf.batch import Batch
    from decaf.graph import Task
    from decaf.models import DeviceGraph

    # For each training graph: its index, its nodes in the environment, and their share of the risk.
    Environment = list[tuple[int, Batch, float]]

_FAVOURED_CLASS_SHARE = 0.8


class StableGL(Method):
    """Learn edge gates that agree across two class-biased subsets of the training nodes.

    Environment 0 is all training nodes, and 1 and 2 are the subsets. Each has its own gate predictor.

    Args:
        global_weight: on the variance of the three risks.
        local_weight: on the squared difference between environment 0's gates and the others'.
    """

    name = "stablegl"
    title = "StableGL"
    revision = 2
    citation = "Zhang et al., PMLR 218:49–74, 2023"
    caveat = "reconstructed from its abstract"
    capturable = True

    global_weight: float = setting(1.0, standard=(1.0, 0.1, 10.0), paper=(1.0, 0.1, 10.0))
    local_weight: float = setting(1.0, paper=(1.0, 0.1, 10.0))

    def build(self) -> dict[str, nn.Module]:
        predictors = nn.ParameterList(torch.zeros(self.num_features, 2) for _ in range(3))
        return {**super().build(), "predictors": predictors}

    def start(self) -> None:
        self.predictors: list[Tensor] = list(self.nets["predictors"].parameters())
        self.optimiser = self.adam([*self.model.parameters(), self.predictors[0]])
        self.subset_optimizer = self.adam(self.predictors[1:])
        # A subset's nodes keep the weights of environment 0.
        self.environments = [[(g, batch, 1 / len(self.train)) for g, batch in enumerate(self.train)]]
        self.environments += [self._create_environment(masks) for masks in self._draw_biased_masks()]

    def _draw_biased_masks(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        if sum(len(batch.nodes.index) for batch in self.train) < 2:
            raise InputError("StableGL needs at least two training nodes.")
        while True:
            favoured = self.rng.permutation(self.num_classes) < self.num_classes / 2
            probabilities = np.where(favoured, _FAVOURED_CLASS_SHARE, 1 - _FAVOURED_CLASS_SHARE)
            masks = [
                self.rng.random(len(batch.nodes.labels)) < probabilities[batch.nodes.labels]
                for batch in self.train
            ]
            if 0 < np.concatenate(masks).mean() < 1:
                return masks, [~mask for mask in masks]

    def _create_environment(self, masks: list[np.ndarray]) -> Environment:
        masses = [
            batch.class_weights[mask].sum() / batch.class_weights.sum()
            for batch, mask in zip(self.train, masks, strict=True)
        ]
        return [
            (g, self.train[g].select_nodes(masks[g]), mass / sum(masses))
            for g, mass in enumerate(masses)
            if mass
        ]

    def compute_gates(self, view: DeviceGraph, predictor: Tensor) -> Tensor:
        """Return 2 sigmoid(a · x_i + b · x_j) for each edge j → i, with [a b] = `predictor` [features, 2]."""
        return ops.compute_edge_gates(view.edges, view.project(predictor))

    def _compute_risks(self, gates: list[list[Tensor]]) -> Tensor:
        def compute_risk(environment: Environment, environment_gates: list[Tensor]) -> Tensor:
            terms = [
                share * batch.risk(self.model(batch.view.gate_edges(environment_gates[index]), batch.rows))
                for index, batch, share in environment
            ]
            return terms[0] if len(terms) == 1 else torch.stack(terms).sum()

        with models.share_first_layer(self.nets):
            return torch.stack(list(map(compute_risk, self.environments, gates)))

    def _compute_training_gates(self, predictor: Tensor) -> list[Tensor]:
        return [self.compute_gates(batch.view, predictor) for batch in self.train]

    def compute_local_loss(self, gates: list[list[Tensor]]) -> Tensor:
        pairs = [pair for subset in gates[1:] for pair in zip(gates[0], subset, strict=True)]
        squares = [nn.functional.mse_loss(main, subset, reduction="sum") for main, subset in pairs]
        return torch.stack(squares).sum() / max(1, sum(len(main) for main, _ in pairs))

    def step(self, epoch: int) -> None:
        main, subsets = self._compute_training_gates(self.predictors[0]), self.predictors[1:]
        with _freeze_parameters(self.model):
            risks = self._compute_risks(
                [[gates.detach() for gates in main], *map(self._compute_training_gates, subsets)]
            )
            step_optimizer(
                self.subset_optimizer, [risks[1:].mean() + self.global_weight * risks.var(correction=0)]
            )
        gates = [main, *(self._compute_training_gates(predictor.detach()) for predictor in subsets)]
        risks = self._compute_risks(gates)
        penalties = self.local_weight * self.compute_local_loss(gates) + self.global_weight * risks.var(
            correction=0
        )
        step_optimizer(self.optimiser, [risks[0] + penalties])

    def logits(self, view: DeviceGraph, rows: Tensor | None) -> Tensor:
        return self.model(
            view.gate_edges(self.compute_gates(view, self.nets["predictors"].get_parameter("0"))), rows
        )

    def working_bytes(self, task: Task) -> int:
        return 3 * super().working_bytes(task) + 80 * sum(part.graph.num_edges for part in task.train)


@contextmanager
def _freeze_parameters(module: nn.Module) -> Iterator[None]:
    """Compute no gradients for the parameters of `module` within the block."""
    trainable = [parameter for parameter in module.parameters() if parameter.requires_grad]
    for parameter in trainable:
        parameter.requires_grad_(False)
    yield
    for parameter in trainable:
        parameter.requires_grad_(True)
