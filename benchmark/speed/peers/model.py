"""The interface of a peer's backbone, and the backbones composed from a graph library's layers."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn import functional

from decaf.graph import Graph

Layer = Callable[[Tensor], Tensor]
# Computes logits, with dropout if its argument `is_training` is true.
Forward = Callable[[bool], Tensor]
# By device type, the share of non-zero entries above which a dense product replaces the sparse one.
DENSE_THRESHOLDS = {"cpu": 0.15, "cuda": 0.05}


class UnsupportedCaseError(Exception):
    """A peer does not apply to a case. The message is short enough for a table cell."""


def convert_parameters(
    parameters: Mapping[str, np.ndarray], device: torch.device, transposed_names: Sequence[str]
) -> dict[str, Tensor]:
    """Convert our parameters to the libraries' layout: matrices [out, in], and each head's channels adjacent.

    The attention vectors of a layer become `LAYER.target` and `LAYER.source`, each [1, heads, channels].
    The matrices in `transposed_names` stay [in, out].
    """
    order = np.arange(parameters["first.weight"].shape[1])
    if "first_attention" in parameters:
        order = order.reshape(parameters["first_attention"].shape[1:]).T.flatten()
    arrays = {}
    for name, array in parameters.items():
        if name.endswith("_attention"):
            layer_name = name.removesuffix("_attention")
            arrays[f"{layer_name}.target"], arrays[f"{layer_name}.source"] = array.transpose(0, 2, 1)[:, None]
            continue
        if name in ("second.weight", "head.weight") and "first_attention" in parameters:
            array = array[order]
        array = array if name.startswith("head") else array[..., order]
        arrays[name] = array if name in transposed_names else array.T
    return {name: nn.Parameter(torch.tensor(array.copy(), device=device)) for name, array in arrays.items()}


def to_dense_tensor(matrix: sp.csr_array | np.ndarray, device: torch.device) -> Tensor:
    """Return `matrix` as a dense float32 tensor."""
    return torch.from_numpy(matrix if isinstance(matrix, np.ndarray) else matrix.toarray()).to(device).float()


def create_csr_tensor(indptr: Tensor, indices: Tensor, values: Tensor, shape: tuple[int, int]) -> Tensor:
    """Return a torch CSR tensor without validating it, which would synchronise with the device."""
    warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
    return torch.sparse_csr_tensor(
        indptr, indices, values, shape, device=values.device, check_invariants=False
    )


def add_self_loops(adjacency: sp.csr_array) -> sp.csr_array:
    return adjacency + sp.eye_array(adjacency.shape[0], dtype=bool, format="csr")


def compute_degree_scale(matrix: sp.csr_array) -> np.ndarray:
    """Return degree^(−1/2) [nodes] of a 0/1 matrix. The value for an empty row is 1."""
    return np.diff(matrix.indptr).clip(1).astype(np.float32) ** -0.5


def normalize_dense(matrix: sp.csr_array, device: torch.device) -> Tensor:
    """Return D^(−1/2) `matrix` D^(−1/2) as a dense tensor."""
    scale = to_dense_tensor(compute_degree_scale(matrix), device)
    return to_dense_tensor(matrix, device).mul_(scale).mul_(scale[:, None])


@dataclass(eq=False)
class PeerModel:
    """A backbone on one graph. Libraries cache inside layers, so each graph has its own model.

    Attributes:
        parameters: the result of `convert_parameters`, shared by the models of all graphs.
        two_hop_pairs: for H2GCN, the 0/1 matrix of the pairs at distance two.
    """

    transposed_parameter_names: ClassVar[Sequence[str]] = ()

    graph: Graph
    backbone: str
    parameters: dict[str, Tensor]
    dropout: float
    device: torch.device
    two_hop_pairs: sp.csr_array | None

    def create_forward(self, rows: np.ndarray) -> Forward:
        """Return the function that computes the logits [rows, classes] of the nodes `rows`."""
        raise NotImplementedError

    def activate(self, z: Tensor, is_training: bool) -> Tensor:
        """Return dropout(relu(z))."""
        return functional.dropout(z.relu(), self.dropout, is_training)

    def apply_linear(self, layer_name: str, h: Tensor) -> Tensor:
        """Apply the weight and the bias of `layer_name` to `h`."""
        return functional.linear(h, *self.get_layer_parameters(layer_name)[:2])

    def get_layer_parameters(self, layer_name: str) -> list[Tensor]:
        """Return the layer's weight and bias, and then its target and source attention if it has any."""
        names = (f"{layer_name}.{suffix}" for suffix in ("weight", "bias", "target", "source"))
        return [self.parameters[name] for name in names if name in self.parameters]


class LibraryModel(PeerModel):
    """A backbone that stacks a library's layers, computes every node, and then selects the rows."""

    def create_features(self) -> Tensor:
        """Return the features [nodes, features]. They are dense, as the libraries' loaders provide them."""
        return to_dense_tensor(self.graph.x, self.device)

    def create_sgc_layer(self, weight: Tensor, bias: Tensor) -> Layer:
        raise NotImplementedError

    def create_gcn_layer(self, weight: Tensor, bias: Tensor) -> Layer:
        raise NotImplementedError

    def create_gat_layer(self, weight: Tensor, bias: Tensor, target: Tensor, source: Tensor) -> Layer:
        raise NotImplementedError

    def create_sum_layer(self, matrix: sp.csr_array) -> Layer:
        """Return the multiplication by the symmetric 0/1 `matrix`."""
        raise NotImplementedError

    def create_propagation_layer(self, matrix: sp.csr_array) -> Layer:
        """Return the multiplication by D^(−1/2) `matrix` D^(−1/2)."""
        if matrix.nnz > DENSE_THRESHOLDS[self.device.type] * self.graph.num_nodes**2:
            dense = normalize_dense(matrix, self.device)
            return lambda h: dense @ h
        scale = to_dense_tensor(compute_degree_scale(matrix), self.device)[:, None]
        sum_neighbours = self.create_sum_layer(matrix)
        return lambda h: scale * sum_neighbours(scale * h)

    def create_forward(self, rows: np.ndarray) -> Forward:
        forward, index = self._forward_all_nodes, torch.tensor(rows, device=self.device)
        return lambda is_training: forward(is_training).index_select(0, index)

    @cached_property
    def _forward_all_nodes(self) -> Forward:
        x = self.create_features()
        if self.backbone == "h2gcn":
            return self._create_h2gcn(x)
        create_layer = getattr(self, f"create_{self.backbone}_layer")
        layer_names = ("first",) if self.backbone == "sgc" else ("first", "second")
        layers = [create_layer(*self.get_layer_parameters(name)) for name in layer_names]

        def forward(is_training: bool) -> Tensor:
            h = x
            for layer in layers:
                h = self.activate(layer(h), is_training)
            return self.apply_linear("head", h)

        return forward

    def _create_h2gcn(self, x: Tensor) -> Forward:
        """Neither library has H2GCN, so this follows its definition."""
        layers = [
            self.create_propagation_layer(matrix) for matrix in (self.graph.adjacency, self.two_hop_pairs)
        ]

        def forward(is_training: bool) -> Tensor:
            embeddings = [self.activate(functional.linear(x, self.parameters["first.weight"]), is_training)]
            for _ in range(2):
                embeddings.append(torch.cat([layer(embeddings[-1]) for layer in layers], 1))
            return functional.linear(torch.cat(embeddings, 1), self.parameters["head.weight"])

        return forward


def bind_parameters(layer: nn.Module, parameters: Mapping[str, Tensor]) -> nn.Module:
    """Replace the parameters of `layer`, given by their paths, and return it."""
    for path, parameter in parameters.items():
        owner, _, name = path.rpartition(".")
        setattr(layer.get_submodule(owner), name, parameter)
    return layer
