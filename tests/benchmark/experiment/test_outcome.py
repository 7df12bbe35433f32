from dataclasses import replace
from pathlib import Path

import pytest

from benchmark.experiment.cell import Cell
from benchmark.experiment.outcome import outcome
from benchmark.experiment.profiles import Profile
from benchmark.experiment.records import DataVersion, Record, RecordStore
from benchmark.experiment.search import Search

# A method with three candidates.
CELL = Cell("cora", str(Path(__file__).parents[1] / "sweep/light_method.py"), ("gcn",))
PROFILE = Profile("three seeds", seed_count=3)
DATA = DataVersion("d", (("", "t"),))


def create_record(candidate, seed, valid=50, test=50, cell=CELL, data=DATA, **fields):
    search = Search.from_cell(cell, PROFILE)
    tests = {name: {"macro_f1": test} for name, _ in data.test_digests}
    run = search.create_run_key(data, search.candidates[candidate], seed)
    return replace(Record.from_run_key(run, valid={"macro_f1": valid}, test=tests), **fields)


def create_complete_records(**fields):
    return [create_record(*indices, **fields) for indices in ((0, 0), (1, 0), (2, 0), (0, 1), (0, 2))]


def evaluate_records(records, cell=CELL, profile=PROFILE):
    store = RecordStore()
    for entry in records:
        store.add(entry)
    return outcome(cell, profile, store)


def test_selection_uses_only_the_validation_score_of_seed_0():
    valid = {0: (60, 90, 90), 1: (61, 10, 10), 2: (5, 99, 99)}
    test = {0: 70, 1: 10, 2: 99}
    result = evaluate_records(
        create_record(n, seed, valid[n][seed], test[n] + 10 * seed) for n in valid for seed in range(3)
    )
    assert (result.status, result.settings) == ("ok", create_record(1, 0).settings)
    assert result.scores() == {0: 10, 1: 20, 2: 30}


def test_a_weighted_method_is_chosen_on_balanced_accuracy():
    records = create_complete_records(selection_metric="balanced_accuracy")[:3]
    for entry, (f1, balanced) in zip(records, ((90, 10), (10, 20), (10, 90)), strict=True):
        entry.valid = {"macro_f1": f1, "balanced_accuracy": balanced}
    assert evaluate_records(records).settings == records[2].settings


def test_the_best_backbone_comes_from_the_single_backbones_records():
    on_gat = create_complete_records(cell=replace(CELL, backbones=("gat",)), valid=51, test=1)
    result = evaluate_records(
        create_complete_records(test=99) + on_gat, replace(CELL, backbones=("gcn", "gat"))
    )
    assert (result.status, result.backbone, result.scores()[0]) == ("ok", "gat", 1)


def test_a_method_without_a_backbone_is_trained_once():
    first, second = (Search.from_cell(Cell("cora", "mlp", (name,)), PROFILE) for name in ("gat", "sgc"))
    assert first.candidates == second.candidates


@pytest.mark.parametrize(
    ("kept", "added", "status", "reason", "seeds"),
    [
        ([], [], "not-run", "not run", []),
        ([0, 3, 4], [], "not-run", "1 of 3 candidates", []),
        ([0, 1, 2], [], "partial", "1 of 3 seeds", [0]),
        ([0, 1, 2, 4], [(0, 1, "failed")], "partial", "seed 1: why", [0, 2]),
        ([0, 1, 3, 4], [(2, 0, "oom")], "partial", "candidate did not finish: why", [0, 1, 2]),
        ([0, 1, 3, 4], [(2, 0, "diverged")], "ok", "", [0, 1, 2]),
        ([], [(n, 0, "oom") for n in range(3)], "oom", "why", []),
    ],
)
def test_incomplete_cell_has_status_and_reason(kept, added, status, reason, seeds):
    failures = [
        create_record(candidate, seed, status=status_value, reason="why")
        for candidate, seed, status_value in added
    ]
    result = evaluate_records([create_complete_records()[n] for n in kept] + failures)
    assert (result.status, list(result.scores())) == (status, seeds)
    assert reason in result.reason


@pytest.mark.parametrize(
    "difference",
    [
        {"revision": "0"},
        {"data_digest": "old"},
        {"test_digests": {"": "old"}},
        {"data_settings": {"inductive": True, "grouping": 0}},
        {"settings": create_record(0, 2).settings | {"lr": 0.5}},
    ],
    ids=lambda difference: next(iter(difference)),
)
def test_records_of_other_conditions_do_not_complete_a_cell(difference):
    result = evaluate_records([create_record(0, 2, **difference), *create_complete_records()[:4]])
    assert (result.status, list(result.scores())) == ("partial", [0, 1])


def test_search_uses_only_its_own_candidates():
    assert evaluate_records([create_record(0, seed) for seed in range(3)]).status == "not-run"
    shrunk = evaluate_records(
        [*create_complete_records(), create_record(1, 0, valid=99)], profile=replace(PROFILE, search="none")
    )
    assert (shrunk.status, shrunk.settings) == ("ok", create_record(0, 0).settings)


def test_changed_data_invalidates_records_until_restored():
    store = RecordStore()
    for entry in [
        *create_complete_records(),
        create_record(0, 0, data=DataVersion("new", DATA.test_digests)),
    ]:
        store.add(entry)
    assert outcome(CELL, PROFILE, store).status == "not-run"
    store.set_current_data_version(create_record(0, 0).run_key.dataset_key, DATA)
    assert outcome(CELL, PROFILE, store).status == "ok"


def test_a_further_test_graph_is_used_once_the_cell_has_been_scored_on_it():
    brown, both = DataVersion("d", (("brown", "b"),)), DataVersion("d", (("brown", "b"), ("penn", "p")))
    earlier = create_complete_records(data=brown, missing_tests={"penn": "Penn94.mat"})
    result = evaluate_records([*earlier, create_record(0, 0, data=both)])
    assert (result.status, result.missing_tests, result.scores("penn")) == ("ok", {"penn": "Penn94.mat"}, {})
    later = create_complete_records(data=both)
    later[0].test["penn"] = {"macro_f1": 70}
    assert evaluate_records(earlier + later).scores() == {0: 60, 1: 50, 2: 50}


def test_read_failure_applies_only_to_cells_without_records():
    read_failure = Record(
        dataset="cora",
        data_settings=create_record(0, 0).data_settings,
        status="missing-data",
        reason="missing x",
    )
    assert (evaluate_records([read_failure]).status, evaluate_records([read_failure]).reason) == (
        "missing-data",
        "missing x",
    )
    assert evaluate_records([*create_complete_records(), read_failure]).status == "ok"
    assert evaluate_records([read_failure, create_record(0, 0)]).status == "not-run"
