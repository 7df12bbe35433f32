"""SGC, GCN, GAT and H2GCN: two layers, ReLU with dropout, and a linear head."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from decaf import ops
from decaf.models.device_graph import DeviceGraph
from decaf.models.layers import Linear

Transform = Callable[[Tensor], Tensor]


class Backbone(nn.Module):
    """An encoder and its linear head.

    Args:
        in_channels: the number of features.
        hidden: the width of the hidden layers.
        out_channels: the number of classes.
        dropout: the rate after each activation.
        heads: GAT's attention heads, which must divide `hidden`.
        include_self: if false, the first layer leaves out each node's own features.

    Attributes:
        first_width, width: the widths of the first layer's output and of the embedding.
    """

    def __init__(
        self,
        in_channels: int,
        hidden: int,
        out_channels: int,
        *,
        dropout: float,
        heads: int,
        include_self: bool,
    ) -> None:
        super().__init__()
        self.dropout, self.include_self = dropout, include_self
        self.first = Linear(in_channels, hidden)
        self.first_width = self.width = hidden
        self.shared_results: dict[Hashable, Tensor] | None = None
        self._add_layers(hidden, heads)
        self.head = Linear(self.width, out_channels)

    def _add_layers(self, hidden: int, heads: int) -> None:
        """Create the parameters between the first linear map and the head."""

    def embed(
        self, view: DeviceGraph, rows: Tensor | None = None, transform: Transform | None = None
    ) -> Tensor:
        """Return the embedding [rows, width].

        Args:
            rows: int64 [rows], the distinct nodes to compute; None means all.
            transform: maps the first layer's output [nodes, first_width], before dropout, to the input
                of the rest of the encoder.
        """
        raise NotImplementedError

    def forward(
        self, view: DeviceGraph, rows: Tensor | None = None, transform: Transform | None = None
    ) -> Tensor:
        """Return the logits [rows, out_channels]. The arguments are those of `embed`."""
        return self.head(self.embed(view, rows, transform))

    def _compute_shared(self, key: Hashable, compute: Callable[[], Tensor]) -> Tensor:
        if self.shared_results is None:
            return compute()
        if key not in self.shared_results:
            with torch.enable_grad():
                self.shared_results[key] = compute()
        return self.shared_results[key]

    def _project(self, view: DeviceGraph) -> Tensor:
        return self._compute_shared(
            (view.features, view.feature_mask), lambda: view.project(self.first.weight)
        )

    def _convolve(self, view: DeviceGraph, hops: tuple[bool, ...], rows: Tensor | None) -> Tensor:
        return view.convolve(self.first.weight, hops, rows, lambda: self._project(view))

    def _activate(self, z: Tensor, bias: Tensor, transform: Transform | None = None) -> Tensor:
        rate = self.dropout * self.training
        if transform is None:
            return ops.bias_relu_dropout(z, bias, rate)
        return ops.dropout(transform(ops.bias_relu_dropout(z, bias)), rate)


@contextmanager
def share_first_layer(nets: nn.Module) -> Iterator[None]:
    """Let the forward passes within the block share the first layer of each backbone in `nets`.

    There is no dropout before that layer, so views of one graph need the same X W. The parameters must
    not change within the block, and at most one backward pass may follow it.
    """
    backbones = [net for net in nets.children() if isinstance(net, Backbone) and net.shared_results is None]
    for backbone in backbones:
        backbone.shared_results = {}
    try:
        yield
    finally:
        for backbone in backbones:
            backbone.shared_results = None


class SGC(Backbone):
    """relu(Â² X W + b). Wu et al., "Simplifying Graph Convolutional Networks", 2019."""

    def embed(
        self, view: DeviceGraph, rows: Tensor | None = None, transform: Transform | None = None
    ) -> Tensor:
        hops, bias = (self.include_self, True), self.first.bias
        if transform is None:
            return self._activate(self._convolve(view, hops, rows), bias)
        return ops.select_rows(self._activate(self._convolve(view, hops, None), bias, transform), rows)


class GCN(Backbone):
    """relu(Â H W + b), twice. Kipf and Welling, 2017."""

    def _add_layers(self, hidden: int, heads: int) -> None:
        self.second = Linear(hidden, hidden)

    def embed(
        self, view: DeviceGraph, rows: Tensor | None = None, transform: Transform | None = None
    ) -> Tensor:
        z = self._compute_shared(view, lambda: self._convolve(view, (self.include_self,), None))
        h = view.propagate(self._activate(z, self.first.bias, transform), rows)
        return self.second.forward_with_relu(h, self.dropout * self.training)


class GAT(Backbone):
    """Two attention layers, with `hidden` split among the heads. Veličković et al., 2018."""

    def _add_layers(self, hidden: int, heads: int) -> None:
        self.second = Linear(hidden, hidden)
        bound = (6 / (heads + hidden // heads)) ** 0.5
        self.first_attention = nn.Parameter(torch.empty(2, hidden // heads, heads).uniform_(-bound, bound))
        self.second_attention = nn.Parameter(torch.empty(2, hidden // heads, heads).uniform_(-bound, bound))

    def _compute_first_layer(self, view: DeviceGraph) -> Tensor:
        weight: Tensor = self.first.weight
        attention = self.first_attention
        (in_channels, hidden), heads = weight.shape, attention.shape[2]
        attend = partial(ops.graph_attention, view.edges, loops=self.include_self, gates=view.gates)
        x, has_few_features = view.features, heads > 1 and in_channels * heads <= 1.5 * hidden
        if isinstance(x, ops.CSRMatrix) or not (x.is_cpu and has_few_features):
            return attend(self._project(view), attention)
        # A weighted mean commutes with W, so each head averages the few features and projects afterwards.
        weight = view.mask_weight(weight).view(in_channels, -1, heads)
        averages = attend(x, (attention[:, None] * weight).sum(2))
        return ops.matmul(averages, weight.diag_embed().transpose(1, 2).reshape(-1, hidden))

    def embed(
        self, view: DeviceGraph, rows: Tensor | None = None, transform: Transform | None = None
    ) -> Tensor:
        z = self._compute_shared(view, lambda: self._compute_first_layer(view))
        h = ops.matmul(self._activate(z, self.first.bias, transform), self.second.weight)
        z = ops.graph_attention(view.edges, h, self.second_attention, rows, True, view.gates)
        return self._activate(z, self.second.bias)


class H2GCN(Backbone):
    """[H0 | H1 | H2] with H0 = relu(X W) and H_l = [N1 H_(l−1) | N2 H_(l−1)]. Zhu et al., 2020.

    N1 and N2 hold the pairs at distance one and two. Neither linear map has a bias. The first
    layer's output is H1. Without `include_self`, H0 is left out of the embedding.
    """

    def __init__(self, *sizes: int, dropout: float, heads: int, include_self: bool) -> None:
        super().__init__(*sizes, dropout=dropout, heads=heads, include_self=include_self)
        self.first.bias.requires_grad_(False)
        self.head.bias.requires_grad_(False)

    def _add_layers(self, hidden: int, heads: int) -> None:
        self.first_width, self.width = 2 * hidden, (6 + self.include_self) * hidden

    def _embed_ego(self, view: DeviceGraph) -> Tensor:
        return self._activate(self._project(view), self.first.bias.detach())

    @staticmethod
    def _concatenate_hops(view: DeviceGraph, h: Tensor, rows: Tensor | None = None) -> Tensor:
        return torch.cat([view.propagate(h, rows, loops=False), view.two_hop.propagate(h, rows)], 1)

    @staticmethod
    def _sum_hops(
        view: DeviceGraph, ego: Tensor, one: Tensor, two: Tensor, rows: Tensor | None = None
    ) -> Tensor:
        """Return (ego + N1 one + N2 two)[rows]."""
        return (
            ops.select_rows(ego, rows)
            + view.propagate(one, rows, loops=False)
            + view.two_hop.propagate(two, rows)
        )

    def embed(
        self, view: DeviceGraph, rows: Tensor | None = None, transform: Transform | None = None
    ) -> Tensor:
        h0 = self._embed_ego(view)
        h1 = self._concatenate_hops(view, h0)
        h1 = h1 if transform is None else transform(h1)
        blocks = [ops.select_rows(h, rows) for h in ([h0, h1] if self.include_self else [h1])]
        return torch.cat([*blocks, self._concatenate_hops(view, h1, rows)], 1)

    def forward(
        self, view: DeviceGraph, rows: Tensor | None = None, transform: Transform | None = None
    ) -> Tensor:
        # All is linear after the ReLU, so the head goes first and only class columns are propagated.
        hidden, class_count = self.first.weight.shape[1], self.head.weight.shape[1]
        blocks = self.head.weight.view(-1, hidden, class_count)
        if not self.include_self:
            blocks = torch.cat([torch.zeros_like(blocks[:1]), blocks])
        h0 = self._embed_ego(view)
        if transform is not None:
            weight = blocks[1:].view(3, 2 * hidden, class_count).transpose(0, 1).flatten(1)
            ego, one, two = ops.matmul(transform(self._concatenate_hops(view, h0)), weight).split(
                class_count, 1
            )
            return self._sum_hops(view, ego + ops.matmul(h0, blocks[0]), one, two, rows)
        # The blocks multiply I, N1, N2, N1N1, N1N2, N2N1 and N2N2. Pair them by their inner factor.
        ego, one, two, one_one, one_two, two_one, two_two = blocks
        weight = torch.cat([ego, one, two, one_one, two_one, one_two, two_two], 1)
        ego, *pairs = ops.matmul(h0, weight).split([class_count, *[2 * class_count] * 3], 1)
        one, two = self._sum_hops(view, *pairs).split(class_count, 1)
        return self._sum_hops(view, ego, one, two, rows)


def make_backbone(
    name: str,
    in_channels: int,
    hidden: int,
    out_channels: int,
    *,
    dropout: float = 0.5,
    heads: int = 8,
    include_self: bool = True,
) -> Backbone:
    """Create the backbone `name`: `sgc`, `gcn`, `gat` or `h2gcn`. `Backbone` has the other arguments."""
    backbone_class = {"sgc": SGC, "gcn": GCN, "gat": GAT, "h2gcn": H2GCN}[name]
    return backbone_class(
        in_channels, hidden, out_channels, dropout=dropout, heads=heads, include_self=include_self
    )
