"""The variant of DeCaf in its authors' release, which differs from their paper."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from decaf import DeCaf, Needs, setting
from decaf.batch import Batch
from decaf.decoupled import Decoupled, Effects
from decaf.lazy import models, nn, np, torch
from decaf.stage import Stage, step_optimizer

if TYPE_CHECKING:
    from torch import Tensor

    from decaf.models import DeviceGraph

_MAX_LOG_ODDS = 30  # Keeps sums of odds finite.


class ReleasedDeCaf(Decoupled):
    """Each SCM is m + g + h − g ⊙ e: batch-normalised MLPs with one output a class, on frozen embeddings.

    The encoder keeps self-loops. Effects are on probabilities, against treatments shuffled among
    the nodes being scored, so a node's prediction depends on which others are scored with it. With two
    classes, the losses are unweighted and the effects are on the odds.

    Args:
        effect_lr: the learning rate of g, h and e.
    """

    name = "decaf-released"
    title = "DeCaf (as released)"
    revision = 2
    citation = DeCaf.citation
    needs = Needs(test_inputs=True)
    capturable = True

    weight_decay: float = 1e-3
    effect_lr: float = setting(5e-4)

    def start(self) -> None:
        if self.num_classes == 2:
            self.train = [
                Batch.from_nodes(batch.nodes, np.ones(len(batch.rows)), batch.view) for batch in self.train
            ]

    def build(self) -> dict[str, nn.Module]:
        def create_mlp(in_channels: int) -> nn.Module:
            width = self.effect_width
            last = models.Linear(width, self.num_classes)
            activation = nn.Sequential(nn.ReLU(), nn.Dropout(self.dropout))
            return nn.Sequential(models.Linear(in_channels, width), nn.BatchNorm1d(width), activation, last)

        encoder = self.make_backbone()
        nets: dict[str, nn.Module] = {"model": encoder}
        for scm, confounder, treatment in (
            ("x", encoder.width, self.hidden),
            ("a", self.hidden, encoder.width),
        ):
            nets[f"features_{scm}"] = models.Perceptron(
                self.num_features, self.hidden, self.num_classes, self.dropout
            )
            nets[f"m_{scm}"] = create_mlp(confounder)
            nets[f"scm_{scm}"] = nn.ModuleDict(
                {"g": create_mlp(confounder), "h": create_mlp(treatment), "e": create_mlp(confounder)}
            )
        return nets

    def create_stages(self) -> Iterator[Stage]:
        yield self.create_classifier_stage("model", lambda batch: self.model(batch.view, batch.rows))
        with torch.no_grad():
            embeddings = {
                batch: self.model.embed(batch.view, batch.rows) for batch in self.train + self.valid
            }
        yield from self._create_scm_stages("x", embeddings)
        yield from self._create_scm_stages("a", embeddings)
        self.select_mixture([self._get_effect_space()])

    def _get_effect_space(self) -> str:
        return "odds" if self.num_classes == 2 else "probability"

    def _compute_inputs(self, scm: str, x: Any, a: Tensor) -> tuple[Tensor, Tensor]:
        """Return the confounder and the treatment of the SCM `x` or `a`."""
        features = self.nets[f"features_{scm}"].embed(x)  # type: ignore[operator]
        return (a, features) if scm == "x" else (features, a)

    def _create_scm_stages(self, scm: str, embeddings: dict[Batch, Tensor]) -> Iterator[Stage]:
        feature_net, outcome_net = self.nets[f"features_{scm}"], self.nets[f"m_{scm}"]
        yield self.create_classifier_stage(f"features_{scm}", lambda batch: feature_net(batch.features))
        with torch.no_grad():
            inputs = {batch: self._compute_inputs(scm, batch.features, a) for batch, a in embeddings.items()}
        yield self.create_classifier_stage(f"m_{scm}", lambda batch: outcome_net(inputs[batch][0]))
        with torch.no_grad():
            m = {batch: outcome_net(confounder) for batch, (confounder, _) in inputs.items()}
        g, h, e = self.nets[f"scm_{scm}"].children()
        effect_optimizer = self.adam([*g.parameters(), *h.parameters()], self.effect_lr)
        propensity_optimizer = self.adam(e.parameters(), self.effect_lr)
        permutations = {batch: list(self._draw_permutations(len(batch.rows))) for batch in self.valid}

        def compute_outcome(batch: Batch) -> Tensor:
            confounder, treatment = inputs[batch]
            return m[batch] + g(confounder) * (1 - e(confounder).detach()) + h(treatment)

        def compute_propensity_loss(batch: Batch) -> Tensor:
            confounder, treatment = inputs[batch]
            return batch.weights @ (e(confounder) - h(treatment).detach()).square().sum(1)

        def step(epoch: int) -> None:
            step_optimizer(effect_optimizer, [batch.risk(compute_outcome(batch)) for batch in self.train])
            step_optimizer(propensity_optimizer, [compute_propensity_loss(batch) for batch in self.train])

        def compute_effect(batch: Batch) -> Tensor:
            return self._compute_effect(scm, self._get_effect_space(), *inputs[batch], permutations[batch])

        epoch_limit = min(self.epochs, self.effect_epochs)
        yield Stage(f"scm_{scm}_epoch", self.nets[f"scm_{scm}"], step, compute_effect, epoch_limit)

    def _compute_effect(
        self, scm: str, space: str, confounder: Tensor, treatment: Tensor, permutations: Iterable[Tensor]
    ) -> Tensor:
        g, h, e = self.nets[f"scm_{scm}"].children()
        untreated = self.nets[f"m_{scm}"](confounder) + g(confounder) * (1 - e(confounder))
        # Classes go first, because a softmax along a short last axis is slow.
        untreated, treated = untreated.T.contiguous(), h(treatment).T.contiguous()
        transform = _compute_centred_odds if space == "odds" else lambda logits: logits.softmax(0)
        counterfactual = torch.zeros_like(treated)
        for permutation in permutations:
            counterfactual += transform(untreated + treated.index_select(1, permutation))
        return (transform(untreated + treated) - counterfactual / self.backgrounds).T

    def _draw_permutations(self, node_count: int) -> Iterator[Tensor]:
        for index in range(self.backgrounds):
            permutation = np.random.default_rng([self.seed, 2, index]).permutation(node_count)
            yield torch.tensor(permutation, device=self.torch_device)

    def estimate_effects(self, view: DeviceGraph, rows: Tensor | None, space: str) -> Effects:
        x, a = view.select_features(rows), self.model.embed(view, rows)
        return Effects(
            *(
                self._compute_effect(
                    scm, space, *self._compute_inputs(scm, x, a), self._draw_permutations(len(a))
                )
                for scm in "xa"
            )
        )


def _compute_centred_odds(logits: Tensor) -> Tensor:
    """Map `logits` [2, nodes] to two scores [2, nodes] that differ by the odds of class 1."""
    half_odds = (logits[1] - logits[0]).clamp(max=_MAX_LOG_ODDS).exp() / 2
    return torch.stack([-half_odds, half_odds])
