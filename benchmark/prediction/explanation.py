"""Why a model gives one node its class."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from tabulate import tabulate

from benchmark.data.predictions import Predictions
from benchmark.prediction.inputs import NamedInput
from benchmark.prediction.occlusion import Occlusion, rank_inputs
from decaf.decoupled import Decoupled
from decaf.graph import Graph
from decaf.method import Method


@dataclass(frozen=True)
class Contribution:
    """The part of the log-odds that is due to the input `name`. `detail` describes the input's value."""

    name: str
    log_odds: float
    detail: str = ""


@dataclass(frozen=True)
class Explanation:
    """One node's prediction and its causes. `dataclasses.asdict` gives the JSON form.

    Attributes:
        alternative: The most probable of the other classes.
        threshold: With two classes, the probability above which the last is predicted. None means argmax.
        log_odds: The logit of `prediction` less that of `alternative`.
        effects: DeCaf's weighted feature and neighbourhood effects, which sum to `log_odds`. Empty for other
            methods, and for a node without edges that the feature model alone predicts.
        columns: How far `log_odds` falls when one of the node's columns is set to its training mean.
        neighbour_columns: The same when a column of all its neighbours is.
        neighbours: The same when all columns of one neighbour are.
    """

    node: str
    prediction: str
    alternative: str
    probabilities: dict[str, float]
    threshold: float | None
    log_odds: float
    neighbour_count: int
    effects: list[Contribution]
    columns: list[Contribution]
    neighbour_columns: list[Contribution]
    neighbours: list[Contribution]

    @property
    def headline(self) -> str:
        text = f"{self.node}: {self.prediction}, probability {self.probabilities[self.prediction]:.3f}"
        if self.threshold is None:
            return text
        return f"{text} (the threshold for {[*self.probabilities][-1]} is {self.threshold:.3f})"

    def list_sections(self) -> Iterator[tuple[str, list[Contribution]]]:
        """Yield the title and the contributions of each part that has any."""
        shown = f"{len(self.neighbours)} of {self.neighbour_count}"
        sections = {
            "DeCaf's effects, which sum to the log-odds": self.effects,
            "Its own columns, against the training mean": self.columns,
            "Its neighbours' columns, against the training mean": self.neighbour_columns,
            f"Its neighbours ({shown}), against the training mean": self.neighbours,
        }
        return ((title, contributions) for title, contributions in sections.items() if contributions)

    def format_text(self) -> str:
        """Return the explanation for a terminal."""
        parts = [
            f"{self.headline}\nlog-odds of {self.prediction} against {self.alternative}: "
            f"{self.log_odds:+.2f}. A positive contribution favours {self.prediction}."
        ]
        for title, contributions in self.list_sections():
            rows = [(f"{entry.log_odds:+.2f}", entry.name, entry.detail) for entry in contributions]
            parts.append(
                f"{title}\n{tabulate(rows, tablefmt='plain', disable_numparse=True, colalign=['right'])}"
            )
        return "\n\n".join(parts + ["The node has no edges."] * (not self.neighbour_count))


def explain_node(
    method: Method,
    graph: Graph,
    predictions: Predictions,
    node: int,
    inputs: Sequence[NamedInput],
    feature_means: np.ndarray,
    top_count: int,
) -> Explanation:
    """Explain the prediction for the node with the index `node`.

    Args:
        predictions: Those of the fitted `method` on `graph`.
        inputs: The node's inputs.
        feature_means: [features], the values that replace an input.
        top_count: The maximum length of each list of columns or neighbours.
    """
    node_ids, class_names, classes = predictions.node_ids, predictions.class_names, predictions.classes
    occlusion, predicted = Occlusion(method, graph, node), int(classes[node])
    alternative = next(int(label) for label in np.argsort(-occlusion.logits) if label != predicted)

    def compute_log_odds(logits: np.ndarray) -> float:
        return float(logits[predicted] - logits[alternative])

    log_odds, neighbours = compute_log_odds(occlusion.logits), occlusion.neighbours

    def measure_replacement(nodes: np.ndarray, features: np.ndarray) -> float:
        return log_odds - compute_log_odds(occlusion.replace_features(nodes, features, feature_means))

    def rank_columns(nodes: np.ndarray) -> list[tuple[NamedInput, float]]:
        def measure_columns(indices: list[int]) -> float:
            features = np.concatenate([inputs[index].features for index in indices])
            return measure_replacement(nodes, features)

        ranking = rank_inputs(len(inputs) if len(nodes) else 0, measure_columns)
        return [(inputs[index], value) for index, value in ranking[:top_count]]

    def measure_neighbours(indices: list[int]) -> float:
        # Removing the edge instead would raise the other neighbours' weights, and credit this one with that.
        return measure_replacement(neighbours[indices], np.arange(graph.num_features))

    ranked_neighbours = [
        (neighbours[i], value) for i, value in rank_inputs(len(neighbours), measure_neighbours)
    ]
    effects = method.split_logits(graph, node) if isinstance(method, Decoupled) else {}
    return Explanation(
        node=node_ids[node],
        prediction=class_names[predicted],
        alternative=class_names[alternative],
        probabilities=dict(zip(class_names, predictions.probabilities[node].tolist(), strict=True)),
        threshold=predictions.threshold,
        log_odds=log_odds,
        neighbour_count=len(neighbours),
        effects=[
            Contribution(name, compute_log_odds(logits), f"weight {weight:g}")
            for name, (weight, logits) in effects.items()
        ],
        columns=[
            Contribution(entry.name, value, entry.value) for entry, value in rank_columns(np.array([node]))
        ],
        neighbour_columns=[Contribution(entry.name, value) for entry, value in rank_columns(neighbours)],
        neighbours=[
            Contribution(node_ids[index], value, f"predicted {class_names[classes[index]]}")
            for index, value in ranked_neighbours[:top_count]
        ],
    )
