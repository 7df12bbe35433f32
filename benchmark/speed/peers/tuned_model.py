"""The backbones in hand-tuned plain torch.

Each matrix is dense or CSR, whichever is cheaper. The last layer computes only the rows that are scored,
features are propagated once where that is cheaper, and H2GCN applies its head before it propagates.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn import functional

from benchmark.speed.peers.model import (
    DENSE_THRESHOLDS,
    Forward,
    Layer,
    PeerModel,
    add_self_loops,
    compute_degree_scale,
    normalize_dense,
    to_dense_tensor,
)
from benchmark.speed.peers.sparse import SparseOperator
from decaf.ops.constants import NEGATIVE_SLOPE

# `SparseOperator` is faster on the CPU than the libraries' products, so it pays up to a higher density.
_DENSE_THRESHOLDS = DENSE_THRESHOLDS | {"cpu": 0.3}


class TunedTorchModel(PeerModel):
    """A backbone whose first weight is stored as [in, out], the layout that a sparse product reads."""

    transposed_parameter_names = ("first.weight",)

    def create_forward(self, rows: np.ndarray) -> Forward:
        return getattr(self, f"_create_{self.backbone}")(rows)

    def activate(self, z: Tensor, is_training: bool) -> Tensor:
        if not is_training or self.device.type != "cpu":
            return super().activate(z, is_training)
        # On the CPU, thresholding uniform samples is faster than `dropout`.
        return z.relu() * torch.rand_like(z).ge_(self.dropout).div_(1 - self.dropout)

    def _estimate_cost(self, matrix: sp.csr_array | np.ndarray) -> float:
        """Return the cost of a product with `matrix`, in entries of a dense matrix."""
        dense_cost = matrix.shape[0] * matrix.shape[1]
        return min(dense_cost, matrix.size / _DENSE_THRESHOLDS[self.device.type])

    def _prefers_dense(self, matrix: sp.csr_array | np.ndarray) -> bool:
        return self._estimate_cost(matrix) == matrix.shape[0] * matrix.shape[1]

    def _create_product(self, matrix: sp.csr_array | np.ndarray) -> Layer:
        if self._prefers_dense(matrix):
            return to_dense_tensor(matrix, self.device).mm
        return SparseOperator(matrix, self.device)

    def _create_propagation(self, matrix: sp.csr_array) -> Callable[[np.ndarray | None], Layer]:
        """Return a function from rows (None: all) to the product with those rows of normalised `matrix`."""
        if self._prefers_dense(matrix):
            dense = normalize_dense(matrix, self.device)
            return lambda rows: (dense if rows is None else dense[torch.tensor(rows, device=self.device)]).mm
        scale = compute_degree_scale(matrix)
        values = scale.repeat(np.diff(matrix.indptr)) * scale[matrix.indices]
        normalized = sp.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
        all_rows = SparseOperator(normalized, self.device)
        return lambda rows: all_rows if rows is None else SparseOperator(normalized[rows], self.device)

    @cached_property
    def _adjacency_with_loops(self) -> sp.csr_array:
        return add_self_loops(self.graph.adjacency)

    @cached_property
    def _get_propagation(self) -> Callable[[np.ndarray | None], Layer]:
        return self._create_propagation(self._adjacency_with_loops)

    @cached_property
    def _get_hop_propagations(self) -> list[Callable[[np.ndarray | None], Layer]]:
        return [self._create_propagation(matrix) for matrix in (self.graph.adjacency, self.two_hop_pairs)]

    @cached_property
    def _multiply_features(self) -> Layer:
        return self._create_product(self.graph.x)

    @cached_property
    def _propagated_features(self) -> Tensor:
        return self._get_propagation(None)(to_dense_tensor(self.graph.x, self.device))

    def _project_features(self) -> Tensor:
        return self._multiply_features(self.parameters["first.weight"])

    def _apply_first_layer(self, features: Tensor) -> Tensor:
        return torch.addmm(self.parameters["first.bias"], features, self.parameters["first.weight"])

    def _should_precompute(self, row_count: int, propagation_count: float) -> bool:
        """Return whether `row_count` dense propagated feature rows are cheaper than propagating X W."""
        propagation_cost = propagation_count * self._estimate_cost(self._adjacency_with_loops)
        return row_count * self.graph.num_features <= self._estimate_cost(self.graph.x) + propagation_cost

    def _create_sgc(self, rows: np.ndarray) -> Forward:
        propagate, propagate_rows = self._get_propagation(None), self._get_propagation(rows)
        is_precomputed = self._should_precompute(len(rows), 1 + len(rows) / self.graph.num_nodes)
        features = propagate_rows(self._propagated_features) if is_precomputed else None

        def forward(is_training: bool) -> Tensor:
            if features is None:
                z = propagate_rows(propagate(self._project_features())) + self.parameters["first.bias"]
            else:
                z = self._apply_first_layer(features)
            return self.apply_linear("head", self.activate(z, is_training))

        return forward

    def _create_gcn(self, rows: np.ndarray) -> Forward:
        propagate, propagate_rows = self._get_propagation(None), self._get_propagation(rows)
        features = self._propagated_features if self._should_precompute(self.graph.num_nodes, 1) else None

        def forward(is_training: bool) -> Tensor:
            if features is None:
                z = propagate(self._project_features()) + self.parameters["first.bias"]
            else:
                z = self._apply_first_layer(features)
            z = self.apply_linear("second", propagate_rows(self.activate(z, is_training)))
            return self.apply_linear("head", self.activate(z, is_training))

        return forward

    @cached_property
    def _first_attention(self) -> Layer:
        return self._create_attention("first", np.arange(self.graph.num_nodes))

    def _create_attention(self, layer_name: str, rows: np.ndarray) -> Layer:
        """Return GAT's aggregation for `rows`. One block-diagonal product serves all heads."""
        _, bias, target, source = self.get_layer_parameters(layer_name)
        head_count, edges = target.shape[1], self._adjacency_with_loops[rows]
        operator = SparseOperator(sp.block_diag([edges] * head_count, "csr"), self.device)
        index, (entry_rows, entry_columns) = torch.tensor(rows, device=self.device), edges.tocoo().coords
        targets, sources = (
            torch.tensor(array, device=self.device).long() for array in (entry_rows, entry_columns)
        )
        targets, sources = targets.expand(head_count, -1), sources.expand(head_count, -1)

        def aggregate(h: Tensor) -> Tensor:
            h = h.view(len(h), head_count, -1)
            target_scores, source_scores = (h * target).sum(2).T[:, index], (h * source).sum(2).T.contiguous()
            scores = target_scores.gather(1, targets) + source_scores.gather(1, sources)
            scores = functional.leaky_relu_(scores, NEGATIVE_SLOPE)
            with torch.no_grad():
                maxima = torch.full_like(target_scores, -torch.inf).scatter_reduce_(
                    1, targets, scores, "amax"
                )
            weights = (scores - maxima.gather(1, targets)).exp_()
            totals = torch.zeros_like(maxima).scatter_add_(1, targets, weights)
            sums = operator(h.transpose(0, 1).flatten(0, 1), weights.flatten()).view(
                head_count, len(rows), -1
            )
            return (sums / totals[..., None]).transpose(0, 1).flatten(1) + bias

        return aggregate

    def _create_gat(self, rows: np.ndarray) -> Forward:
        first_attention, second_attention = self._first_attention, self._create_attention("second", rows)

        def forward(is_training: bool) -> Tensor:
            h = self.activate(first_attention(self._project_features()), is_training)
            z = second_attention(functional.linear(h, self.parameters["second.weight"]))
            return self.apply_linear("head", self.activate(z, is_training))

        return forward

    def _create_h2gcn(self, rows: np.ndarray) -> Forward:
        inner_hops, outer_hops = ([get(part) for get in self._get_hop_propagations] for part in (None, rows))
        index = torch.tensor(rows, device=self.device)

        def forward(is_training: bool) -> Tensor:
            h = self.activate(self._project_features(), is_training)
            # The head has one block for each of I, N1, N2, N1 N1, N1 N2, N2 N1 and N2 N2.
            blocks = self.parameters["head.weight"].split(h.shape[1], 1)
            weight = torch.cat([blocks[position] for position in (0, 1, 2, 3, 5, 4, 6)])
            class_count = len(blocks[0])
            own, direct, *inputs = functional.linear(h, weight).split(
                [class_count, *[2 * class_count] * 3], 1
            )
            inner = (direct + inner_hops[0](inputs[0]) + inner_hops[1](inputs[1])).split(class_count, 1)
            return own.index_select(0, index) + outer_hops[0](inner[0]) + outer_hops[1](inner[1])

        return forward
