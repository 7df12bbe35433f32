"""DeCaf with none of our departures from the paper's text."""

from decaf import DeCaf, Needs


class PrintedDeCaf(DeCaf):
    """No class weights, effects on logits for every node, Equations 12 and 13, whole-graph backgrounds."""

    name = "decaf-printed"
    title = "DeCaf (as printed)"
    revision = 2
    needs = Needs(test_inputs=True)

    balance: bool = False
    effect_space: str = "logit"
    resample_confounder: bool = True
    background_nodes: str = "all"
    isolated_nodes: str = "effects"
