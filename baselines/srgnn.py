"""Shift-robust graph neural networks."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from decaf import Method, Needs, setting
from decaf.lazy import models, np, ops, torch
from decaf.stage import compute_mean

if TYPE_CHECKING:
    from torch import Tensor


class SRGNN(Method):
    """A reweighted risk, plus λ times the moment discrepancy between training nodes and a uniform sample.

    The sample is drawn from all nodes of each training graph, so on one graph it holds test inputs.
    The moments are those of the embedding's tanh, since the discrepancy is defined for bounded values.

    Args:
        min_weight: the least weight of a training node; 1 turns the reweighting off.
    """

    name = "srgnn"
    title = "SR-GNN"
    revision = 2
    citation = "Zhu et al., NeurIPS 2021"
    caveat = "it trains towards the whole graph, so it reads test nodes, or does little if every node trains"
    needs = Needs(test_inputs=True)
    capturable = True

    penalty: float = setting(1e-4, standard=(1e-4, 0.01, 1.0), paper=(1e-4, 0.01, 0.1, 1.0, 1e-6))
    min_weight: float = setting(0.2, high=1)

    def start(self) -> None:
        from baselines.support.matching import compute_matching_weights

        super().start()
        self.comparisons = []
        for batch in self.train:
            weights = compute_matching_weights(batch.nodes, self.min_weight, self.rng).astype(np.float32)
            sample = self.rng.choice(batch.view.num_nodes, len(batch.rows), replace=False)
            rows, inverse = np.unique(
                np.stack([batch.nodes.index, sample]).astype(np.int64), return_inverse=True
            )
            comparison = _Comparison(
                *(torch.tensor(a, device=self.torch_device) for a in (rows, *inverse, weights))
            )
            self.comparisons.append(comparison._replace(weights=batch.weights * comparison.weights))

    def loss(self, epoch: int) -> Tensor:
        terms = []
        with models.share_first_layer(self.nets):
            for batch, (rows, train_index, sample_index, weights) in zip(
                self.train, self.comparisons, strict=True
            ):
                embedding = self.model.embed(batch.view, rows)
                train, sample = (ops.select_rows(embedding, index) for index in (train_index, sample_index))
                discrepancy = compute_moment_discrepancy(train.tanh(), sample.tanh())
                terms.append(batch.risk(self.model.head(train), weights) + self.penalty * discrepancy)
        return compute_mean(terms)


class _Comparison(NamedTuple):
    """The union `rows` of the training nodes and the sample, their indices in it, and the risk's weights."""

    rows: Tensor
    train_index: Tensor
    sample_index: Tensor
    weights: Tensor


def compute_moment_discrepancy(a: Tensor, b: Tensor) -> Tensor:
    """Return the summed distances between the means and central moments 2 to 5 of two samples [n, width]."""

    def compute_moments(h: Tensor) -> Tensor:
        powers = [h - h.mean(0)]
        for _ in range(4):
            powers.append(powers[-1] * powers[0])
        return torch.stack([values.mean(0) for values in (h, *powers[1:])])

    return torch.linalg.vector_norm(compute_moments(a) - compute_moments(b), dim=1).sum()
