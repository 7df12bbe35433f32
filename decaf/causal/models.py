"""Robinson's decomposition, outcome = m(c) + g(c) (h(t) − e(c)), for a confounder c and a treatment t.

With k classes and a neighbourhood embedding of width o, one factor of the product is a k × o matrix
for each node. An MLP gives it as `basis · code`, with a code of a few dozen entries, and every
formula here works on the codes, so that no [nodes, k, o] tensor exists.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from decaf import ops
from decaf.models import Linear, Perceptron


class Sample(NamedTuple):
    """Some nodes' features x and embedding a, with the logits that each gives alone."""

    x: ops.CSRMatrix | Tensor
    a: Tensor
    x_logits: Tensor
    a_logits: Tensor


class MatrixPerceptron(nn.Module):
    """An MLP with one hidden layer, whose output is a [classes, embedding] matrix. It starts at zero."""

    def __init__(self, in_channels: int, width: int, class_count: int, embedding: int) -> None:
        super().__init__()
        self.first = Linear(in_channels, width)
        self.basis = nn.Parameter(torch.zeros(embedding, class_count, width + 1))

    def encode(self, inputs: ops.CSRMatrix | Tensor) -> Tensor:
        """Return the code [nodes, width + 1]: the hidden layer, and a constant 1 for the output's bias."""
        return functional.pad(self.first.forward_with_relu(inputs), (0, 1), value=1.0)

    def apply_basis(self, vectors: Tensor) -> Tensor:
        """Multiply each basis matrix by each of `vectors` [n, embedding], giving [n, classes, code]."""
        return ops.matmul(vectors, self.basis.flatten(1)).view(-1, *self.basis.shape[1:])

    def apply_matrices(self, code: Tensor, vectors: Tensor) -> Tensor:
        """Multiply the matrix of each node's `code` by its row of `vectors`, giving [nodes, classes]."""
        return ops.batched_matvec(self.apply_basis(vectors), code)


class CausalModel(nn.Module):
    """What SCM-A and SCM-X share. The product term is linear in the treatment's representation.

    Attributes:
        effect_net, propensity_net: the two networks that are updated in turn.
    """

    effect_net: MatrixPerceptron
    propensity_net: nn.Module
    mean_treatment: Tensor
    treatments: Tensor
    mean_product: Tensor
    mean_probabilities: Tensor

    def __init__(
        self, treatment_width: int, class_count: int, backgrounds: int, propensity: bool, resample: bool
    ) -> None:
        super().__init__()
        self.propensity, self.resample = propensity, resample
        self.register_buffer("mean_treatment", torch.zeros(treatment_width))
        self.register_buffer("treatments", torch.zeros(backgrounds, treatment_width))
        self.register_buffer("mean_product", torch.zeros(class_count))
        self.register_buffer("mean_probabilities", torch.zeros(class_count))

    def represent_treatment(self, sample: Sample) -> Tensor:
        """Return the representation [nodes, treatment_width] of each node's own treatment."""
        raise NotImplementedError

    def compute_product(self, sample: Sample, treatment: Tensor) -> Tensor:
        """g(c) h(t) [nodes, classes], for one treatment a node."""
        raise NotImplementedError

    def compute_pairwise_products(self, sample: Sample, treatments: Tensor) -> Tensor:
        """g(c) h(t) [nodes, classes, treatments], for every pair of node and treatment."""
        raise NotImplementedError

    def compute_propensity(self, sample: Sample) -> Tensor:
        """Return the propensity network's term, in the form that `compute_outcome` takes."""
        raise NotImplementedError

    def compute_outcome(self, sample: Sample, propensity: Tensor | None) -> Tensor:
        """Return the logits [nodes, classes] under each node's own treatment, less any `propensity` term."""
        raise NotImplementedError

    def compute_propensity_loss(self, sample: Sample, weights: Tensor) -> Tensor:
        """Return the squared error of e(c) as a prediction of h(t), summed under `weights` [nodes]."""
        raise NotImplementedError

    @torch.no_grad()
    def compute_fixed_propensity(self, sample: Sample) -> Tensor | None:
        """Return `compute_propensity` without a gradient, or None if the model has no propensity term."""
        return self.compute_propensity(sample) if self.propensity else None

    def draw_background_indices(self, samples: Sequence[Sample], seed: int) -> Tensor:
        """Return the indices [backgrounds] of random nodes among the concatenated `samples`."""
        node_count, count = sum(len(sample.a) for sample in samples), len(self.treatments)
        indices = np.random.default_rng(seed).choice(node_count, count, replace=node_count < count)
        return torch.tensor(indices, device=self.treatments.device)

    @torch.no_grad()
    def set_background(self, samples: Sequence[Sample], indices: Tensor) -> None:
        """Take counterfactual treatments from `samples`: their exact mean, and those at `indices`."""
        sample_treatments = [self.represent_treatment(sample) for sample in samples]
        treatments = torch.cat(sample_treatments)
        self.mean_treatment.copy_(treatments.mean(0))
        self.treatments.copy_(treatments[indices])
        if self.resample:
            products = torch.cat(list(map(self.compute_product, samples, sample_treatments)))
            outcomes = torch.cat(
                [self.compute_outcome(sample, self.compute_fixed_propensity(sample)) for sample in samples]
            )
            self.mean_product.copy_(products[indices].mean(0))
            self.mean_probabilities.copy_(outcomes[indices].softmax(1).mean(0))

    def compute_effect(self, sample: Sample, space: str) -> Tensor:
        """Return the outcome [nodes, classes] under a node's treatment less its mean under the background.

        The node keeps its own confounder (Equation 11), unless `resample` (Equations 12 and 13).

        Args:
            space: `logit` or `probability`.
        """
        treatment = self.represent_treatment(sample)
        if space == "logit":
            if self.resample:
                return self.compute_product(sample, treatment) - self.mean_product
            return self.compute_product(sample, treatment - self.mean_treatment)
        outcome = self.compute_outcome(sample, self.compute_fixed_propensity(sample))
        if self.resample:
            return outcome.softmax(1) - self.mean_probabilities
        untreated = outcome - self.compute_product(sample, treatment)
        counterfactuals = untreated[..., None] + self.compute_pairwise_products(sample, self.treatments)
        return outcome.softmax(1) - counterfactuals.softmax(1).mean(2)


class NeighbourhoodModel(CausalModel):
    """SCM-A: m(x) + g(x) (a − e(x)). The neighbourhood is the treatment."""

    def __init__(
        self, features: int, embedding: int, class_count: int, width: int, *options: int | bool
    ) -> None:
        super().__init__(embedding, class_count, *options)  # type: ignore[arg-type]
        self.effect_net = MatrixPerceptron(features, width, class_count, embedding)
        self.propensity_net = Perceptron(features, width, embedding)

    def represent_treatment(self, sample: Sample) -> Tensor:
        return sample.a

    def compute_product(self, sample: Sample, treatment: Tensor) -> Tensor:
        return self.effect_net.apply_matrices(self.effect_net.encode(sample.x), treatment)

    def compute_pairwise_products(self, sample: Sample, treatments: Tensor) -> Tensor:
        basis_products = self.effect_net.apply_basis(treatments).permute(2, 1, 0)
        return ops.matmul(self.effect_net.encode(sample.x), basis_products.flatten(1)).view(
            -1, *basis_products.shape[1:]
        )

    def compute_propensity(self, sample: Sample) -> Tensor:
        return self.propensity_net(sample.x)

    def compute_outcome(self, sample: Sample, propensity: Tensor | None) -> Tensor:
        return sample.x_logits + self.compute_product(
            sample, sample.a if propensity is None else sample.a - propensity
        )

    def compute_propensity_loss(self, sample: Sample, weights: Tensor) -> Tensor:
        return weights @ functional.mse_loss(self.compute_propensity(sample), sample.a, reduction="none").sum(
            1
        )


class FeatureModel(CausalModel):
    """SCM-X: m(a) + (h(x) − e(a)) a. The features are the treatment, represented by h's code."""

    propensity_net: MatrixPerceptron

    def __init__(
        self, features: int, embedding: int, class_count: int, width: int, *options: int | bool
    ) -> None:
        super().__init__(width + 1, class_count, *options)  # type: ignore[arg-type]
        self.effect_net = MatrixPerceptron(features, width, class_count, embedding)
        self.propensity_net = MatrixPerceptron(embedding, width, class_count, embedding)

    def represent_treatment(self, sample: Sample) -> Tensor:
        return self.effect_net.encode(sample.x)

    def compute_product(self, sample: Sample, treatment: Tensor) -> Tensor:
        return self.effect_net.apply_matrices(treatment, sample.a)

    def compute_pairwise_products(self, sample: Sample, treatments: Tensor) -> Tensor:
        basis_products = self.effect_net.apply_basis(sample.a)
        return ops.matmul(basis_products.flatten(0, 1), treatments.T).view(*basis_products.shape[:2], -1)

    def compute_propensity(self, sample: Sample) -> Tensor:
        return self.propensity_net.apply_matrices(self.propensity_net.encode(sample.a), sample.a)

    def compute_outcome(self, sample: Sample, propensity: Tensor | None) -> Tensor:
        logits = sample.a_logits + self.compute_product(sample, self.represent_treatment(sample))
        return logits if propensity is None else logits - propensity

    def compute_propensity_loss(self, sample: Sample, weights: Tensor) -> Tensor:
        with torch.no_grad():
            target_code = self.represent_treatment(sample)
        # h(x) − e(a) is linear in the two codes, so its squared norm follows from the bases' Gram matrix.
        codes = torch.cat([target_code, self.propensity_net.encode(sample.a)], 1)
        bases = torch.cat([self.effect_net.basis.detach(), -self.propensity_net.basis], 2).flatten(0, 1)
        return weights @ (ops.matmul(codes, bases.T @ bases) * codes).sum(1)
