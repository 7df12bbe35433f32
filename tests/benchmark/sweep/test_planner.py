import os
from collections import Counter
from dataclasses import replace
from itertools import count, islice

import pytest

from benchmark.data.catalog import find_dataset
from benchmark.experiment.cell import Cell
from benchmark.experiment.profiles import load_profile
from benchmark.experiment.records import DataVersion, Record, RecordStore, RunKey
from benchmark.experiment.search import Search
from benchmark.report.tables import PAPER_TABLES, TABLES
from benchmark.sweep.costs import CostModel
from benchmark.sweep.planner import Planner, select_shard

DATA = DataVersion("d", (("", "t"),))
STANDARD = load_profile("standard")
_SCORES = count()
ALL_CELLS = [cell for name in PAPER_TABLES for cell in TABLES[name].get_cells()]


def create_record(key, **fields):
    """Return a record whose scores make the last of a search's candidates the best."""
    scores = {"macro_f1": next(_SCORES)}
    return Record.from_run_key(
        key, valid=scores, test={name: scores for name, _ in key.data_version.test_digests}, **fields
    )


def test_later_cells_run_while_a_search_waits_and_then_yield_priority():
    searches = [Search.from_cell(Cell("cora", "erm", (backbone,)), STANDARD) for backbone in ("gcn", "gat")]
    planner, candidate_count = Planner(searches, RecordStore()), len(searches[0].candidates)
    assert planner.pop_request().key == searches[0].dataset_key and planner.pop_request() is None
    planner.add_data_version(searches[0].dataset_key, DATA)
    assert len(planner.list_remaining_runs()) == 2 * (candidate_count + 4)

    keys = [planner.pop_request().key for _ in range(candidate_count + 1)]
    assert [(key.backbone, key.seed) for key in keys] == [("gcn", 0)] * candidate_count + [("gat", 0)]
    for key in keys[:-1]:
        planner.add_record(key, create_record(key))
    keys = [request.key for request in iter(planner.pop_request, None)]
    expected = [("gcn", seed) for seed in (1, 2, 3, 4)] + [("gat", 0)] * (candidate_count - 1)
    assert [(key.backbone, key.seed) for key in keys] == expected
    assert {key.settings for key in keys[:4]} == {searches[0].candidates[-1].settings}


def test_paper_profile_is_planned_with_a_constant_number_of_lookups_per_run(monkeypatch):
    searches = [Search.from_cell(cell, load_profile("paper")) for cell in dict.fromkeys(ALL_CELLS)]
    store, lookups = RecordStore(), []
    monkeypatch.setattr(store, "get", lambda *arguments: lookups.append(arguments))
    planner, issued_keys = Planner(searches, store), []
    while requests := list(islice(iter(planner.pop_request, None), 64)):
        issued_keys += [request.key for request in requests]
        for request in requests:
            if isinstance(request.key, RunKey):
                planner.add_record(request.key, create_record(request.key))
            else:
                planner.add_data_version(request.key, DATA)
    assert len(issued_keys) == len(set(issued_keys)) > 20_000
    assert len(lookups) < 10 * len(issued_keys)
    assert {planner.get_outcome(search).status for search in searches} == {"ok"}


def test_shards_cover_every_cell_and_share_no_run():
    shards = [select_shard(ALL_CELLS, STANDARD, number, 7) for number in range(1, 8)]
    assert Counter(cell for cells in shards for cell in cells) == Counter(ALL_CELLS)
    planners = (
        Planner([Search.from_cell(cell, STANDARD) for cell in cells], RecordStore()) for cells in shards
    )
    plans = [planner.list_remaining_runs() for planner in planners]
    assert sum(map(len, plans)) == len(set().union(*plans))
    assert max(map(len, plans)) < 1.5 * min(map(len, plans))


def test_time_is_estimated_from_the_most_similar_records():
    def create_key(dataset, method):
        search = Search.from_cell(Cell(dataset, method, ("gcn",)), STANDARD)
        return search.create_run_key(DATA, search.candidates[0], 0)

    recorded = {("cora", "erm"): 2, ("cora", "eerm"): 10, ("citeseer", "erm"): 30}
    costs = CostModel(
        create_record(create_key(*names), train_seconds=seconds) for names, seconds in recorded.items()
    )
    queries = [("cora", "eerm"), ("cora", "irm"), ("squirrel", "erm")]
    assert [costs.estimate_run_seconds(create_key(*names)) for names in queries] == pytest.approx([10, 6, 14])


def test_planning_and_rendering_at_100_000_records(workspace):
    searches = [Search.from_cell(cell, STANDARD) for cell in dict.fromkeys(ALL_CELLS)]
    runs = set()
    for search in searches:
        data = DataVersion(
            "d", tuple((name, "t") for name in sorted(find_dataset(search.cell.dataset).test_names))
        )
        runs |= {search.create_run_key(data, c, seed) for c in search.candidates for seed in range(5)}
    current = [
        create_record(run, device="cpu", time=2.0, code_digest=searches[0].code_digest) for run in runs
    ]
    older = [replace(current[n % len(current)], revision=f"0.{n}") for n in range(100_000 - len(current))]
    directory = workspace.directory / "results/local/records"
    directory.mkdir(parents=True)
    (directory / "all.jsonl").write_bytes(b"".join(record.to_json_line() for record in older + current))

    for option, expected in (("--dry-run", "0 runs to train"), ("--render-only", "Table 11")):
        start = os.times().children_user
        assert expected in workspace.run_in_subprocess(f"table all {option}").stdout
        # CPU time, with a margin for a slow machine. A quadratic algorithm would take minutes.
        assert os.times().children_user - start < 20
