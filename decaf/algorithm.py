"""DeCaf: Algorithm 1 of the paper, stage by stage."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from decaf.decoupled import GAMMAS, Decoupled, Effects
from decaf.lazy import LazyModule, models, torch
from decaf.method import setting
from decaf.stage import Stage, step_optimizer

if TYPE_CHECKING:
    from torch import Tensor, nn

    from decaf import causal
    from decaf.batch import Batch
    from decaf.causal import CausalModel, Sample
    from decaf.graph import Task
    from decaf.models import DeviceGraph
else:
    causal = LazyModule("decaf.causal")

# Effects need tensors [nodes, classes, backgrounds], so nodes are split into chunks of this many elements.
_CHUNK_ELEMENT_COUNT = 2**22


class DeCaf(Decoupled):
    """Estimate the effects of a node's features and of its neighbourhood, each adjusted for the other.

    Args:
        step_size: updates of an effect network for each update of its propensity network.
        effect_space: take effects on logits, on probabilities, or on whichever validates better.
        effects: predict from both effects, from one, or from the two outcome models' log-probabilities.
        resample_confounder: use Equations 12 and 13 as printed, instead of Equation 11.
        propensity: keep the term e(c).
        background_nodes: draw counterfactual treatments from training nodes, or from the graph scored.
        isolated_nodes: predict a node without edges from the `features` outcome model, or from the `effects`,
            which then rest on an embedding of no neighbourhood.
    """

    name = "decaf"
    title = "DeCaf"
    revision = 2
    citation = "Han, Rangwala and Ning, AISTATS 2025, PMLR 258:2332–2340"
    capturable = True

    step_size: int = setting(1, standard=(1, 3, 10), paper=(1, 3, 10), low=1)
    effect_space: str = setting("auto", choices=("auto", "logit", "probability"))
    effects: str = setting("both", choices=("both", "features", "neighbourhood", "outcomes"))
    resample_confounder: bool = setting(False)
    propensity: bool = setting(True)
    background_nodes: str = setting("train", choices=("train", "all"))
    isolated_nodes: str = setting("features", choices=("features", "effects"))

    def build(self) -> dict[str, nn.Module]:
        encoder = self.make_backbone(include_self=False)
        sizes = self.num_features, encoder.width, self.num_classes, self.effect_width
        options = self.backgrounds, self.propensity, self.resample_confounder
        return {
            "model": encoder,
            "feature_outcome": models.Perceptron(
                self.num_features, self.hidden, self.num_classes, self.dropout
            ),
            "scm_a": causal.NeighbourhoodModel(*sizes, *options),
            "scm_x": causal.FeatureModel(*sizes, *options),
        }

    def create_stages(self) -> Iterator[Stage]:
        yield self.create_classifier_stage("model", lambda batch: self.model(batch.view, batch.rows))
        yield self.create_classifier_stage(
            "feature_outcome", lambda batch: self.nets["feature_outcome"](batch.features)
        )
        if self.effects == "outcomes":
            self.select_mixture(["log-probability"])
            return
        with torch.no_grad():
            samples = {
                batch: self._compute_sample(batch.view, batch.rows) for batch in self.train + self.valid
            }
            # The samples that background treatments come from, keyed by the first batch that uses them.
            if self.background_nodes == "all":
                backgrounds = {batch: [self._compute_sample(batch.view)] for batch in self.valid}
            else:
                backgrounds = {self.valid[0]: [samples[batch] for batch in self.train]}
        yield self._create_effect_stage("scm_a", samples, backgrounds)
        yield self._create_effect_stage("scm_x", samples, backgrounds)
        spaces = ("logit", "probability") if self.effect_space == "auto" else (self.effect_space,)
        self.select_mixture(spaces, {"features": (1.0,), "neighbourhood": (0.0,)}.get(self.effects, GAMMAS))

    def _compute_sample(
        self, view: DeviceGraph, rows: Tensor | None = None, a: Tensor | None = None
    ) -> Sample:
        x = view.select_features(rows)
        a = self.model.embed(view, rows) if a is None else a
        return causal.Sample(x, a, self.nets["feature_outcome"](x), self.model.head(a))

    def _create_effect_stage(
        self, name: str, samples: dict[Batch, Sample], backgrounds: dict[Batch, list[Sample]]
    ) -> Stage:
        scm: CausalModel = self.nets[name]  # type: ignore[assignment]
        effect_optimizer = self.adam(scm.effect_net.parameters())
        propensity_optimizer = self.adam(scm.propensity_net.parameters())
        indices = {batch: scm.draw_background_indices(backgrounds[batch], self.seed) for batch in backgrounds}

        def step(epoch: int) -> None:
            inputs = [
                (batch, samples[batch], scm.compute_fixed_propensity(samples[batch])) for batch in self.train
            ]
            for _ in range(self.step_size):
                risks = [batch.risk(scm.compute_outcome(sample, e)) for batch, sample, e in inputs]
                step_optimizer(effect_optimizer, risks)
            if self.propensity:
                losses = [scm.compute_propensity_loss(sample, batch.weights) for batch, sample, _ in inputs]
                step_optimizer(propensity_optimizer, losses)

        def compute_effect(batch: Batch) -> Tensor:
            if batch in backgrounds:
                scm.set_background(backgrounds[batch], indices[batch])
            return scm.compute_effect(samples[batch], "logit")

        return Stage(
            f"{name}_epoch", scm, step, compute_effect, min(self.epochs, self.effect_epochs), self.warmup()
        )

    def estimate_effects(self, view: DeviceGraph, rows: Tensor | None, space: str) -> Effects:
        scms: list[CausalModel] = [self.nets["scm_x"], self.nets["scm_a"]]  # type: ignore[list-item]
        if self.background_nodes == "all":
            background = [self._compute_sample(view)]
            for scm in scms:
                scm.set_background(background, scm.draw_background_indices(background, self.seed))
        a = self.model.embed(view, rows)
        rows = torch.arange(view.num_nodes, device=view.device) if rows is None else rows
        chunk_size = max(
            1, _CHUNK_ELEMENT_COUNT // (self.num_classes * max(self.backgrounds, self.effect_width))
        )
        effects = a.new_empty(2, len(a), self.num_classes)
        for start in range(0, len(a), chunk_size):
            chunk = slice(start, start + chunk_size)
            sample = self._compute_sample(view, rows[chunk], a[chunk])
            for effect, scm, logits in zip(effects, scms, (sample.x_logits, sample.a_logits), strict=True):
                is_outcome = self.effects == "outcomes"
                effect[chunk] = logits.log_softmax(1) if is_outcome else scm.compute_effect(sample, space)
        return Effects(*effects)

    def estimate_isolated_logits(self, view: DeviceGraph, rows: Tensor | None) -> Tensor | None:
        if self.isolated_nodes == "effects":
            return None
        return self.nets["feature_outcome"](view.select_features(rows))

    def working_bytes(self, task: Task) -> int:
        node_count = sum(len(part.index) for part in task.train + task.valid)
        effect_bytes = 8 * node_count * task.num_classes * self.effect_width
        return super().working_bytes(task) + effect_bytes + 16 * _CHUNK_ELEMENT_COUNT
