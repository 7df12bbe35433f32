"""Labelled nodes on a device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from decaf.lazy import np, ops, torch

if TYPE_CHECKING:
    from torch import Tensor

    from decaf.graph import Graph, LabelledNodes
    from decaf.models import DeviceGraph


@dataclass(frozen=True, eq=False)
class Batch:
    """The labelled nodes of one training environment or validation graph.

    Attributes:
        nodes: the same nodes on the host.
        class_weights: [rows], on the host: the weight of each node's class.
        view: the graph on the device.
        rows: int64 [rows], the distinct node indices.
        labels: int64 [rows].
        weights: float32 [rows], `class_weights` scaled to sum to 1.
    """

    nodes: LabelledNodes
    class_weights: np.ndarray
    view: DeviceGraph
    rows: Tensor
    labels: Tensor
    weights: Tensor

    @classmethod
    def from_nodes(cls, nodes: LabelledNodes, class_weights: np.ndarray, view: DeviceGraph) -> Batch:
        """Copy `nodes`, with `class_weights` [rows], to the device of `view`."""
        rows, labels = (
            torch.tensor(array.astype(np.int64), device=view.device) for array in (nodes.index, nodes.labels)
        )
        weights = torch.tensor(class_weights / class_weights.sum(), dtype=torch.float32, device=view.device)
        return cls(nodes, class_weights, view, rows, labels, weights)

    def select_nodes(self, mask: np.ndarray) -> Batch:
        """Return the batch of the nodes where the boolean `mask` [rows] is true."""
        nodes = type(self.nodes)(self.nodes.graph, self.nodes.index[mask], self.nodes.labels[mask])
        return Batch.from_nodes(nodes, self.class_weights[mask], self.view)

    @property
    def features(self) -> ops.CSRMatrix | Tensor:
        """The features [rows, features] of these nodes."""
        return self.view.select_features(self.rows)

    def risk(self, logits: Tensor, weights: Tensor | None = None) -> Tensor:
        """Return the weighted cross-entropy of `logits` [rows, classes].

        Args:
            weights: [rows], instead of the batch's `weights`.
        """
        return ops.cross_entropy(logits, self.labels, self.weights if weights is None else weights)


def create_batches(
    parts: Sequence[LabelledNodes], get_view: Callable[[Graph], DeviceGraph], balance: bool
) -> list[Batch]:
    """Return one batch for each of `parts`.

    Args:
        get_view: returns the device copy of a graph.
        balance: weight each node by the inverse of its class's node count over all `parts`.
    """
    counts = np.bincount(np.concatenate([part.labels for part in parts]).astype(np.int64))
    class_weights = 1 / np.maximum(counts, 1) if balance else np.ones(len(counts))
    return [Batch.from_nodes(part, class_weights[part.labels], get_view(part.graph)) for part in parts]


def compute_class_shares(batches: Sequence[Batch], class_count: int) -> Tensor:
    """Return each class's share [classes] of the mean risk over `batches`."""
    shares = torch.zeros(class_count)
    for batch in batches:
        # On CUDA, the order of these additions would vary between runs.
        shares.index_add_(0, batch.labels.cpu(), batch.weights.cpu() / len(batches))
    return shares.to(batches[0].view.device)
