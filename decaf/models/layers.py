"""Linear maps and perceptrons on the operators, for sparse or dense inputs."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from decaf import ops


class Linear(nn.Module):
    """x W + b, with Glorot weights W [in_channels, out_channels] and a zero bias."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(in_channels, out_channels)))
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, x: ops.CSRMatrix | Tensor) -> Tensor:
        """Map `x` [rows, in_channels] to [rows, out_channels]."""
        return ops.linear(x, self.weight, self.bias)

    def forward_with_relu(self, x: ops.CSRMatrix | Tensor, dropout: float = 0.0) -> Tensor:
        """Return dropout(relu(x W + b)) [rows, out_channels], at the rate `dropout`."""
        return ops.bias_relu_dropout(ops.matmul(x, self.weight), self.bias, dropout)


class Perceptron(nn.Module):
    """A perceptron with one hidden layer: linear, ReLU, dropout, linear."""

    def __init__(self, in_channels: int, hidden: int, out_channels: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.first, self.last = Linear(in_channels, hidden), Linear(hidden, out_channels)
        self.dropout = dropout

    def embed(self, x: ops.CSRMatrix | Tensor) -> Tensor:
        """Map `x` [rows, in_channels] to the hidden layer [rows, hidden]."""
        return self.first.forward_with_relu(x, self.dropout * self.training)

    def forward(self, x: ops.CSRMatrix | Tensor) -> Tensor:
        """Map `x` [rows, in_channels] to [rows, out_channels]."""
        return self.last(self.embed(x))
