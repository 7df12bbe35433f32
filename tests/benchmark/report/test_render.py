import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from benchmark.experiment.cell import Cell
from benchmark.experiment.outcome import outcome
from benchmark.experiment.records import Record
from benchmark.experiment.search import Search
from benchmark.report.reference import PAPER_CSV, read_rows
from benchmark.report.render import render_ranking, render_table
from benchmark.report.tables import TABLES


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.glob("*/*")}


def index_rows(path, *columns):
    return {tuple(row[column] for column in columns): row for row in read_rows(path)}


def create_squirrel_cells(method):
    return [Cell("squirrel", method, ("h2gcn",))]


def test_a_cell_is_the_mean_and_sample_deviation_and_the_best_is_bold(
    tmp_path, store, profile, add_cell_records
):
    add_cell_records(store, create_squirrel_cells("erm"), profile, lambda cell, test, seed: 10 + 10 * seed)
    add_cell_records(store, create_squirrel_cells("decaf"), profile, lambda cell, test, seed: 21 + seed)
    add_cell_records(store, create_squirrel_cells("irm"), profile, lambda *_: 90, seeds=[0])
    add_cell_records(store, create_squirrel_cells("erm-balanced"), profile, lambda *_: 50)
    render_table(TABLES["2"], profile, store, tmp_path)
    markdown = (tmp_path / "tables/table2.md").read_text()
    assert "| ERM | 20.00 ± 10.00 | not run | not run |" in markdown
    assert "| DeCaf | **22.00 ± 1.00** |" in markdown
    assert "| IRM | 90.00 (partial, n=1) |" in markdown
    assert "50.00" not in markdown
    assert r"DeCaf & \textbf{22.00\,$\pm$\,1.00} &" in (tmp_path / "tables/table2.tex").read_text()
    assert "**50.00 ± 0.00**" in (tmp_path / "comparisons/table2.md").read_text()
    for fact in (
        "macro-F1",
        "sample standard deviation over n=3",
        "Profile: trial",
        "Device: cpu",
        "No setting is searched",
    ):
        assert fact in markdown
    assert "are used only by DeCaf." in markdown and "Squirrel: PLL" in markdown
    assert "FLOOD" in markdown.splitlines()[2] and "whole graph" in markdown


def test_incomplete_cells_have_reasons(tmp_path, store, profile, add_cell_records):
    add_cell_records(store, create_squirrel_cells("erm"), profile, seeds=[0, 1])
    add_cell_records(
        store, create_squirrel_cells("irm"), profile, status="diverged", reason="the loss is nan"
    )
    add_cell_records(store, create_squirrel_cells("eerm"), profile, status="oom", reason="needs 90 GB")
    settings = dict(Search.from_cell(Cell("roman-empire", "erm", ("h2gcn",)), profile).dataset_key.settings)
    store.add(
        Record(dataset="roman-empire", data_settings=settings, status="missing-data", reason="no r.npz")
    )
    rendered = render_table(
        TABLES["2"].restrict([], ["erm", "irm", "eerm", "cit", "rex"]), profile, store, tmp_path
    )
    cells = index_rows(tmp_path / "tables/table2.csv", "dataset", "method")
    statuses = [cells["squirrel", method]["status"] for method in ("erm", "irm", "eerm", "cit", "rex")]
    assert statuses == ["partial", "failed", "oom", "not-run", "refused"]
    assert (cells["roman-empire", "erm"]["status"], cells["roman-empire", "erm"]["mean"]) == (
        "missing-data",
        "",
    )
    for reason in ("2 of 3 seeds", "the loss is nan", "needs 90 GB", "no r.npz", "not run yet"):
        assert reason in " ".join(rendered.incomplete_reasons)
        assert all(
            reason in (tmp_path / f"tables/table2.{kind}").read_text() for kind in ("md", "tex", "csv")
        )
    assert "refused" in rendered.text and "refused" not in " ".join(rendered.incomplete_reasons)


def test_missing_test_graph_affects_only_its_column(tmp_path, store, profile, add_cell_records):
    scores = {"brown": 51, "texas": 62}
    add_cell_records(
        store,
        TABLES["3"].get_cells(),
        profile,
        lambda _, test, seed: scores[test],
        missing={"penn": "Penn94.mat"},
    )
    rendered = render_table(TABLES["3"], profile, store, tmp_path)
    rows = read_rows(tmp_path / "tables/table3.csv")
    assert list(rows[0])[:8] == list(read_rows(PAPER_CSV)[0])
    assert {
        (row["test"], row["backbone"], row["mean"], row["status"], row["chosen_backbone"]) for row in rows
    } == {
        ("penn", "best", "", "missing-data", ""),
        ("brown", "best", "51.00", "ok", "h2gcn"),
        ("texas", "best", "62.00", "ok", "h2gcn"),
    }
    [reason] = rendered.incomplete_reasons
    assert "Penn94.mat is missing" in reason


def test_a_restricted_run_keeps_the_whole_table(tmp_path, store, profile, add_cell_records):
    add_cell_records(store, TABLES["2"].get_cells(), profile)
    assert render_table(TABLES["2"], profile, store, tmp_path).incomplete_reasons == []
    whole = read_files(tmp_path)
    narrow = render_table(TABLES["2"].restrict(["squirrel"], ["erm"]), profile, store, tmp_path)
    assert read_files(tmp_path) == whole and len(whole) == 6
    assert "Squirrel" in narrow.text and "Tolokers" not in narrow.text and "IRM" not in narrow.text


def test_external_method_appears_in_the_latex_table(tmp_path, store, profile, add_cell_records):
    file = tmp_path / "mine.py"
    file.write_text(
        "from baselines import methods\n"
        "class Mine(methods()['erm']):\n    name = 'my_own'\n    title = 'Mine & 100%'\n"
    )
    table = TABLES["2"].restrict(["squirrel"], [str(file)])
    add_cell_records(store, table.get_cells(), profile, lambda *_: 33)
    assert render_table(table, profile, store, tmp_path).incomplete_reasons == []
    assert r"Mine \& 100\% & 33.00" in (tmp_path / "tables/table2.tex").read_text()
    assert (
        index_rows(tmp_path / "tables/table2.csv", "dataset", "method")["squirrel", "my_own"]["status"]
        == "ok"
    )


def test_one_seed_has_no_deviation(tmp_path, store, profile, add_cell_records):
    single = replace(profile, seed_count=1)
    add_cell_records(store, TABLES["2"].get_cells(), single)
    assert "±" not in render_table(TABLES["2"], single, store, tmp_path).text
    assert {row["std"] for row in read_rows(tmp_path / "comparisons/table2.csv")} == {""}


def test_ranking_orders_complete_methods_and_explains_the_rest(store, profile, add_cell_records):
    add_cell_records(store, create_squirrel_cells("erm"), profile, lambda cell, test, seed: 10 + seed)
    add_cell_records(store, create_squirrel_cells("decaf"), profile, lambda cell, test, seed: 20 + seed)
    add_cell_records(store, create_squirrel_cells("irm"), profile, lambda *_: 90, seeds=[0])
    outcomes = {
        name: outcome(create_squirrel_cells(name)[0], profile, store)
        for name in ("irm", "rex", "erm", "decaf")
    }
    text = render_ranking(outcomes)
    lines = [line.split() for line in text.split("---\n")[1].splitlines()[:4]]
    assert [line[:2] for line in lines] == [["1", "DeCaf"], ["2", "ERM"], ["–", "IRM"], ["–", "REX"]]
    assert " ".join(lines[1][-3:]) == "-10.00 [-10.00, -10.00]"
    assert "1 of 3 seeds" in text and "Class weights (balance=true): DeCaf." in text


def test_reports_need_no_torch():
    code = (
        "import sys, pathlib; from benchmark.report import publish;"
        "root = pathlib.Path(sys.argv[1]);"
        "publish.render_derived_files(root, publish.select_results(root, publish.RecordStore()));"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, Path(__file__).parents[3]]).returncode == 0
