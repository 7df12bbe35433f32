import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from baselines import ERM, FLOOD, ReleasedDeCaf
from benchmark.prediction import Predictor
from benchmark.prediction.occlusion import rank_inputs
from benchmark.prediction.plot import draw_explanation
from decaf import DeCaf, InputError
from decaf.graph import Graph
from tests.fixtures import SMALL_SETTINGS


@pytest.fixture(scope="module")
def predictor(tables):
    return Predictor.fit(DeCaf(**SMALL_SETTINGS, epochs=5), tables)


def list_neighbours(edges, node_id):
    return [*edges.target[edges.source == node_id], *edges.source[edges.target == node_id]]


def test_planted_causes_rank_first():
    # Stars of a labelled centre and two leaves. A centre is `bad` if its own `risk` is high, as in the first
    # quarter, or the `debt` of its first leaf is, as in the second.
    rng, star_count = np.random.default_rng(0), 800
    nodes = pd.DataFrame(rng.integers(10, size=(3 * star_count, 3)), columns=["age", "risk", "debt"])
    by_risk, by_neighbour = np.arange(200), np.arange(200, 400)
    nodes.loc[by_risk, "risk"] += 90
    nodes.loc[by_neighbour + star_count, "debt"] += 90
    nodes["label"] = np.repeat(["bad", "good", ""], [400, 400, 2 * star_count])
    nodes["split"] = np.resize(["test", "valid", "train", "train"], len(nodes))
    leaves = np.arange(star_count, len(nodes))
    stars = nodes.reset_index(names="id"), pd.DataFrame({"source": leaves % star_count, "target": leaves})
    predictor = Predictor.fit(DeCaf(**SMALL_SETTINGS, epochs=150, lr=0.02), stars)

    for node in by_risk[:40:4]:
        explanation = predictor.explain(stars, node)
        top = explanation.columns[0]
        assert (explanation.prediction, top.name, top.detail) == ("bad", "risk", str(nodes.risk[node]))
        assert top.log_odds > 0
    for node in by_neighbour[:40:4]:
        explanation = predictor.explain(stars, node)
        top = explanation.neighbours[0]
        assert (explanation.prediction, top.name) == ("bad", str(node + star_count))
        assert top.log_odds > 0 and explanation.neighbour_columns[0].name == "debt"


@pytest.mark.parametrize(
    "method",
    [
        DeCaf(**SMALL_SETTINGS, epochs=5),
        ERM(**SMALL_SETTINGS, epochs=5, backbone="h2gcn"),
        # These two adapt to the whole graph that they score.
        FLOOD(**SMALL_SETTINGS, epochs=2, refine_steps=1, refine_lr=0.01),
        ReleasedDeCaf(**SMALL_SETTINGS, epochs=2, backgrounds=2),
    ],
    ids=lambda method: method.name,
)
def test_contributions_match_predictions_on_edited_tables(tables, method):
    numeric_columns = ["age", "risk", "flagged"]
    nodes, edges = tables = (
        tables[0].drop(columns="colour").astype(dict.fromkeys(numeric_columns, float)),
        tables[1],
    )
    predictor = Predictor.fit(method, tables)
    explanation, neighbours = predictor.explain(tables, "n5", top_count=20), list_neighbours(edges, "n5")

    def compute_decrease(nodes, edges):
        row = predictor.predict((nodes, edges)).iloc[5]
        log_odds = np.log(row[f"p_{explanation.prediction}"] / row[f"p_{explanation.alternative}"])
        return pytest.approx(explanation.log_odds - log_odds, abs=1e-4)

    def replace_with_means(node_ids, names):
        edited = nodes.copy()
        edited.loc[nodes.id.isin(node_ids), names] = nodes[nodes.split == "train"][names].mean().tolist()
        return edited

    columns, neighbour_columns, by_neighbour = (
        {entry.name: entry.log_odds for entry in entries}
        for entries in (explanation.columns, explanation.neighbour_columns, explanation.neighbours)
    )
    assert compute_decrease(nodes, edges) == 0
    assert columns["age"] == compute_decrease(replace_with_means(["n5"], ["age"]), edges)
    assert neighbour_columns["age"] == compute_decrease(replace_with_means(neighbours, ["age"]), edges)
    assert by_neighbour[neighbours[0]] == compute_decrease(
        replace_with_means(neighbours[:1], numeric_columns), edges
    )
    assert by_neighbour.keys() == set(neighbours)
    if method.name.startswith("decaf"):
        assert sum(entry.log_odds for entry in explanation.effects) == pytest.approx(
            explanation.log_odds, abs=1e-4
        )


def test_a_node_without_edges_has_only_columns(tables, predictor):
    node = pd.DataFrame([{"id": "$x^$", "age": 31.5, "risk": 95, "flagged": None, "colour": "$blue$"}])
    explanation = predictor.explain((node, tables[1][:0]), "$x^$")
    assert not (explanation.effects or explanation.neighbours or explanation.neighbour_columns)
    expected = {"age": "31.5", "risk": "95", "flagged": "empty, or the mean", "colour": "$blue$"}
    assert {entry.name: entry.detail for entry in explanation.columns} == expected
    assert "no edges" in explanation.format_text()
    (figure := draw_explanation(explanation)).draw_without_rendering()
    assert [bar.get_width() for bar in figure.axes[0].patches] == [
        entry.log_odds for entry in explanation.columns
    ]


def test_an_unknown_id_is_named(tables, predictor):
    with pytest.raises(InputError, match="No node has the id 'nobody'"):
        predictor.explain(tables, "nobody")


def test_many_inputs_are_ranked_in_few_measurements():
    weights, calls = np.random.default_rng(0).normal(0, 0.01, 20_000), []
    weights[[17, 12_345, 19_999]] = 9, -7, 5
    ranking = rank_inputs(len(weights), lambda indices: calls.append(indices) or weights[indices].sum())
    assert ranking[:3] == [(17, 9), (12_345, -7), (19_999, 5)] and len(calls) < 800


def test_sparse_and_dense_features_give_one_explanation(tables, predictor):
    node_ids, graph = predictor.read_graph(tables)
    dense, sparse = (
        predictor.explain_graph(node_ids, Graph(x, graph.adjacency), "n5", 5)
        for x in (graph.x, sp.csr_array(graph.x))
    )
    for expected, actual in zip(dense.list_sections(), sparse.list_sections(), strict=True):
        assert [entry.log_odds for entry in actual[1]] == pytest.approx(
            [entry.log_odds for entry in expected[1]], abs=1e-4
        )
