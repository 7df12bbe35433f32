"""CaNet's architecture."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from decaf import ops
from decaf.models import DeviceGraph, Linear


class ExpertNetwork(nn.Module):
    """A linear input, two layers h ← relu(h + Σ_k e_k W_k [neighbours | h]), and a linear head."""

    def __init__(
        self, in_channels: int, hidden: int, classes: int, experts: int, temperature: float, dropout: float
    ) -> None:
        super().__init__()
        self.first, self.head = Linear(in_channels, hidden), Linear(hidden, classes)
        self.choosers = nn.ModuleList(Linear(hidden, experts) for _ in range(2))
        self.experts = nn.ParameterList(Linear(2 * hidden, experts * hidden).weight for _ in range(2))
        self.temperature, self.dropout = temperature, dropout

    def forward(
        self, view: DeviceGraph, rows: Tensor | None, seed: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the logits [rows, classes] and the scalar penalty.

        Args:
            seed: makes e a Gumbel-softmax sample of π. With None, e is π itself.
        """
        rate, penalties = self.dropout * self.training, []
        h = self.first.forward_with_relu(view.features, rate)
        for layer, (chooser, experts) in enumerate(zip(self.choosers, self.experts, strict=True)):
            log_prior = chooser(h).T.contiguous().log_softmax(0)
            if seed is None:
                choice = log_prior.exp()
            else:
                choice = (
                    (log_prior + ops.sample_gumbel(log_prior.shape, seed + layer)) / self.temperature
                ).softmax(0)
            penalties.append((choice * log_prior).sum(0).mean())
            layer_rows = rows if layer else None
            ego, choice = ops.select_rows(h, layer_rows), ops.select_rows(choice.T, layer_rows)
            proposals = ops.matmul(torch.cat([view.propagate(h, layer_rows, loops=False), ego], 1), experts)
            mixed = ego + (proposals.view(*choice.shape, -1) * choice[..., None]).sum(1)
            h = ops.bias_relu_dropout(mixed, h.new_zeros(h.shape[1]), rate)
        return self.head(h), torch.stack(penalties).mean()
