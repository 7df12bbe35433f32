"""The paper's tables, and the studies that go beyond them."""

from dataclasses import replace

from benchmark.report.declaration import Case, Row, Table
from decaf.settings import BACKBONES

_BACKBONE_TITLES = {"sgc": "SGC", "gcn": "GCN", "gat": "GAT", "h2gcn": "H2GCN", "best": "Best GNN"}
BASELINES: tuple[str, ...] = ("erm", "irm", "rex", "eerm", "cit", "flood", "stablegl")

_STANDARD_BACKBONES = ("sgc", "gcn", "gat")
_HOMOPHILOUS = {
    "cora": "Cora",
    "citeseer": "Citeseer",
    "amazon-photo": "Amazon-Photo",
    "coauthor-cs": "Coauthor-CS",
}
_HETEROPHILOUS = {"squirrel": "Squirrel", "roman-empire": "Roman-empire", "tolokers": "Tolokers"}
_SYNTHETIC = ("h-feat", "qtr-feat", "full-feat")
# The first ten that differ on Squirrel, whose five classes can be assigned in only twenty ways.
_GROUPINGS = (*range(8), 10, 13)
_SHIFTS = {"scm-covariate": "Covariate", "scm-concept-x": "Concept-X", "scm-concept-a": "Concept-A"}
_SCHOOLS = {
    "facebook-1": "Johns Hopkins + Caltech + Amherst",
    "facebook-2": "Bingham + Duke + Princeton",
    "facebook-3": "WashU + Brandeis + Carnegie",
}

_SEVERAL_GRAPHS = tuple(map(Row, (*BASELINES, "decaf")))
_ONE_GRAPH = tuple(row for row in _SEVERAL_GRAPHS if row.method != "rex")
_LATER_BASELINES = tuple(map(Row, ("groupdro", "canet", "srgnn")))
_PRIOR_CONTROLS = ("erm-balanced", "logit-adjusted", "mlp", "chance")
_CONTROLS = tuple(
    Row(method, is_control=True)
    for method in (*_PRIOR_CONTROLS, "decaf-printed", "decaf-released", "decaf-plus")
)
_ABLATIONS = (
    Row("decaf"),
    Row("decaf", (("effects", "features"),), "feature effect alone"),
    Row("decaf", (("effects", "neighbourhood"),), "neighbourhood effect alone"),
    Row("decaf", (("effect_space", "logit"),), "effects on logits"),
    Row("decaf", (("effect_space", "probability"),), "effects on probabilities"),
    Row("decaf", (("resample_confounder", True),), "Equations 12-13 as printed"),
    Row("decaf", (("propensity", False),), "no propensity term"),
    Row("decaf", (("effects", "outcomes"),), "sum of the outcome models"),
)
_WITH_GCN = tuple(Case(name, ("gcn",), title) for name, title in _HOMOPHILOUS.items())


def _create_facebook_cases(*training_sets: str) -> tuple[Case, ...]:
    return tuple(
        Case(name, tuple(BACKBONES), school.title(), span=_SCHOOLS[name], test=school)
        for name in training_sets
        for school in ("penn", "brown", "texas")
    )


def _create_synthetic_cases(*choices: tuple[str, ...]) -> tuple[Case, ...]:
    cases = (Case(name, backbones, name) for backbones in choices for name in _SYNTHETIC)
    return tuple(replace(case, block=_BACKBONE_TITLES[case.backbone]) for case in cases)


_PAPER = (
    Table(
        "1",
        "Homophilous graphs under soft label leave-out",
        tuple(
            Case(name, (backbone,), _BACKBONE_TITLES[backbone], block=title)
            for name, title in _HOMOPHILOUS.items()
            for backbone in _STANDARD_BACKBONES
        ),
        _ONE_GRAPH + _CONTROLS,
        block_heading="Dataset",
    ),
    Table(
        "2",
        "Heterophilous graphs under soft label leave-out, with H2GCN",
        tuple(Case(name, ("h2gcn",), title) for name, title in _HETEROPHILOUS.items()),
        _ONE_GRAPH + _CONTROLS,
    ),
    Table(
        "4",
        "Synthetic graphs under soft label leave-out",
        _create_synthetic_cases(_STANDARD_BACKBONES, ("h2gcn",)),
        _ONE_GRAPH + _CONTROLS,
        block_heading="Backbone",
    ),
    Table(
        "12",
        "Synthetic graphs under soft label leave-out, with every backbone",
        _create_synthetic_cases(*((backbone,) for backbone in BACKBONES)),
        _ONE_GRAPH + _CONTROLS,
        block_heading="Backbone",
        note="REX needs several training graphs, so it has no row here.",
    ),
    Table(
        "3",
        f"Facebook-100, trained on {_SCHOOLS['facebook-1']}",
        _create_facebook_cases("facebook-1"),
        _SEVERAL_GRAPHS + _CONTROLS,
    ),
    Table(
        "11",
        "Facebook-100, all three training sets",
        _create_facebook_cases(*_SCHOOLS),
        _SEVERAL_GRAPHS + _CONTROLS,
        block_heading="Training",
        note="; ".join(f"{name} trains on {schools}" for name, schools in _SCHOOLS.items()) + ".",
    ),
)

_STUDIES = (
    Table(
        "shifts",
        "The paper's three shifts, one at a time, with GCN",
        tuple(Case(name, ("gcn",), title) for name, title in _SHIFTS.items()),
        _SEVERAL_GRAPHS + _LATER_BASELINES + _CONTROLS,
    ),
    Table(
        "like-for-like",
        "Every method with class weights and without, with GCN",
        tuple(
            replace(case, block=block, fixed=(("balance", balance),))
            for block, balance in (("Weighted", True), ("Unweighted", False))
            for case in _WITH_GCN
        ),
        _ONE_GRAPH + _LATER_BASELINES,
        block_heading="Classes",
    ),
    Table(
        "inductive",
        "Training on the subgraph of the training nodes alone, with GCN",
        tuple(replace(case, fixed=(("inductive", True),)) for case in _WITH_GCN),
        _ONE_GRAPH,
        reference_cases=_WITH_GCN,
    ),
    Table("ablation", "DeCaf with one part changed at a time, with GCN", _WITH_GCN, _ABLATIONS),
    Table(
        "refinement",
        "FLOOD with and without its training at test time, with GCN",
        _WITH_GCN,
        (Row("erm"), Row("flood"), Row("flood", (("refine_steps", 0),), "no refinement")),
    ),
    Table(
        "full-search",
        "The paper's full search beside the shorter one, with GCN",
        tuple(
            replace(case, block=block, profile=profile)
            for block, profile in (("Short", None), ("Full", "paper"))
            for case in _WITH_GCN[:2]
        ),
        _ONE_GRAPH,
        block_heading="Search",
        note="The full search always runs under the profile paper.",
    ),
    Table(
        "groupings",
        "Ten ways to assign the classes to training, validation and test",
        tuple(
            Case(name, (backbone,), heading, block=f"Grouping {number}", fixed=(("grouping", number),))
            for number in _GROUPINGS
            for name, backbone, heading in (
                ("coauthor-cs", "gcn", "Coauthor-CS (GCN)"),
                ("squirrel", "h2gcn", "Squirrel (H2GCN)"),
            )
        ),
        (Row("erm"), Row("decaf")),
        block_heading="Classes",
        note="Grouping 0 is the one that every other table uses. Skipped numbers repeat others on Squirrel.",
    ),
)

TABLES = {table.name: table for table in _PAPER + _STUDIES}
PAPER_TABLES = tuple(table.name for table in _PAPER)
# Table 3 is part of Table 11, and Table 12's only valid cells are in Table 4.
DISTINCT_TABLES = ("1", "2", "4", "11")
FIGURE_3 = Table(
    "figure3",
    "Elliptic's test snapshots, with SGC",
    (Case("elliptic", ("sgc",), "Elliptic"),),
    _SEVERAL_GRAPHS,
)
