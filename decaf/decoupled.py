"""What DeCaf and its variants share: a prediction that mixes two causal effects."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

from decaf.lazy import LazyModule, np, torch
from decaf.method import Method, map_graphs, setting

if TYPE_CHECKING:
    from torch import Tensor

    from decaf import validation
    from decaf.graph import Graph
    from decaf.models import DeviceGraph
else:
    validation = LazyModule("decaf.validation")

GAMMAS = tuple(tenths / 10 for tenths in range(11))
_SCALES = tuple(2.0**power for power in range(-3, 9))


class Effects(NamedTuple):
    """Ψ_x and Ψ_a, each [nodes, classes]."""

    features: Tensor
    neighbourhood: Tensor

    def mix(self, gamma: float) -> Tensor:
        """Return γ Ψ_x + (1 − γ) Ψ_a."""
        return torch.lerp(self.neighbourhood, self.features, gamma)


class Decoupled(Method):
    """A method that predicts γ Ψ_x + (1 − γ) Ψ_a, with γ selected on validation.

    Args:
        effect_epochs: the epoch limit of each effect stage, where it is below `epochs`.
        effect_width: the hidden width of the effect and propensity networks.
        backgrounds: the number of counterfactual treatments that an effect on probabilities averages over.
    """

    balance: bool = True
    effect_epochs: int = setting(500, low=1)
    effect_width: int = setting(32, low=1, high=1024)
    backgrounds: int = setting(32, low=1, high=4096)

    def estimate_effects(self, view: DeviceGraph, rows: Tensor | None, space: str) -> Effects:
        """Return both effects [rows, classes] on the outcome `space`."""
        raise NotImplementedError

    def start(self) -> None:
        """Each stage creates its own optimizers."""

    def estimate_isolated_logits(self, view: DeviceGraph, rows: Tensor | None) -> Tensor | None:
        """Return logits [rows, classes] that replace the mixture for nodes without edges, if any do."""
        return None

    def select_mixture(self, spaces: Sequence[str], gammas: Sequence[float] = GAMMAS) -> None:
        """Store in `choices` the best of `spaces` and `gammas` on validation, and then the best scale."""
        with torch.no_grad():
            effects = {
                space: [self.estimate_effects(b.view, b.rows, space) for b in self.valid] for space in spaces
            }
            isolated_logits = [self.estimate_isolated_logits(batch.view, batch.rows) for batch in self.valid]

        def validate(space: str, gamma: float, scale: float = 1) -> validation.ValidationMetrics:
            logits = (
                _merge_logits(batch.view, batch.rows, scale * batch_effects.mix(gamma), replacements)
                for batch, batch_effects, replacements in zip(
                    self.valid, effects[space], isolated_logits, strict=True
                )
            )
            return validation.compute_validation_metrics(self.valid, logits, self.selection_metric)

        space, gamma = max(product(spaces, gammas), key=lambda mixture: validate(*mixture).score)
        # Effects have no natural scale as logits. This one changes the probabilities, and no prediction.
        scale = min(_SCALES, key=lambda scale: validate(space, gamma, scale).loss)
        self.choices |= {"effect_space": space, "gamma": gamma, "scale": scale}

    def final_logits(self, view: DeviceGraph, rows: Tensor | None) -> Tensor:
        effects = self.estimate_effects(view, rows, self.choices["effect_space"])
        mixture = self.choices["scale"] * effects.mix(self.choices["gamma"])
        return _merge_logits(view, rows, mixture, self.estimate_isolated_logits(view, rows))

    def node_effects(self, data: Any) -> Any:
        """Return `Effects` on the CPU for every node of a graph, or a list for a list of graphs."""

        def estimate_on_host(view: DeviceGraph, rows: Tensor | None) -> Effects:
            effects = self.estimate_effects(view, rows, self.choices["effect_space"])
            return Effects(*(effect.cpu() for effect in effects))

        def evaluate_graph(graph: Graph) -> Effects:
            return self._create_predictor().evaluate(self, estimate_on_host, graph)

        return map_graphs(evaluate_graph, data)

    def split_logits(self, graph: Graph, node: int) -> dict[str, tuple[float, np.ndarray]]:
        """Return, for `features` and `neighbourhood`, the weight and the part [classes] of a node's logits.

        The result is empty for a node that `estimate_isolated_logits` predicts.
        """
        is_isolated = graph.adjacency.indptr[node] == graph.adjacency.indptr[node + 1]
        trainer = self._create_predictor()
        if is_isolated and trainer.evaluate(self, self.estimate_isolated_logits, graph, [node]) is not None:
            return {}
        gamma, scale = self.choices["gamma"], self.choices["scale"]
        features, neighbourhood = (effect[node].numpy() for effect in self.node_effects(graph))
        return {
            "features": (gamma, scale * gamma * features),
            "neighbourhood": (1 - gamma, scale * (1 - gamma) * neighbourhood),
        }


def _merge_logits(
    view: DeviceGraph, rows: Tensor | None, mixture: Tensor, isolated_logits: Tensor | None
) -> Tensor:
    return mixture if isolated_logits is None else view.replace_isolated_rows(mixture, isolated_logits, rows)
