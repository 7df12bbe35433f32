import numpy as np
import pytest
from typer.testing import CliRunner

from benchmark.cli import app
from benchmark.data.catalog import MissingData
from benchmark.experiment.profiles import PROFILES
from benchmark.experiment.records import RecordStore
from benchmark.report import figures
from benchmark.report.entries import Results
from benchmark.report.tables import FIGURE_3, TABLES
from benchmark.sweep import fill
from tests.benchmark.data.files import write_small_elliptic


@pytest.fixture
def run_figure_command(tmp_path, monkeypatch):
    monkeypatch.setenv("DECAF_OFFLINE", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    options = ["--out", str(tmp_path), "--data-dir", str(tmp_path / "data"), "--profile", "smoke"]
    return lambda *arguments: CliRunner().invoke(app, ["figure", *arguments, *options])


def test_figure_3_shows_the_spread_across_snapshots(store, profile, add_cell_records):
    cells = FIGURE_3.restrict([], ["erm"]).get_cells()
    add_cell_records(store, cells, profile, lambda _, step, seed: int(step) + 10 * (seed - 1))
    drawing = figures.draw_figure_3(Results.from_profile(FIGURE_3, profile, store))
    summary_axes, time_axes = drawing.figure.axes
    steps = np.arange(17, 50)
    [box] = summary_axes.patches
    assert (box.get_center()[1], box.get_height()) == pytest.approx((33, 2 * steps.std(ddof=1)))
    assert summary_axes.collections[0].get_segments()[0][:, 1] == pytest.approx([17, 49])
    assert time_axes.lines[0].get_xydata() == pytest.approx(np.c_[steps, steps])
    assert "7 cells" in drawing.omissions[0]


def test_figure_4_draws_the_dataset_that_is_present(tmp_path, monkeypatch):
    features = np.array([[0.0, 2], [2, 0]])

    def compute_shifts(collection, data_dir):
        if collection == "elliptic":
            raise MissingData("features.csv is missing")
        return ["Amherst", "Brown"], features, 10 * features

    monkeypatch.setattr(figures, "compute_graph_shifts", compute_shifts)
    drawing = figures.draw_figure_4(tmp_path)
    panels = {axes.get_title(): axes.images[0] for axes in drawing.figure.axes if axes.images}
    assert {title: image.get_array()[0, 1] for title, image in panels.items()} == {
        "Facebook-100: node features": 2,
        "Facebook-100: neighbourhoods": 20,
    }
    assert {image.get_clim() for image in panels.values()} == {(2, 20)}
    assert drawing.omissions == ["Elliptic is left out. features.csv is missing"]


def test_our_scores_are_plotted_against_the_papers(store, profile, add_cell_records):
    scores = {"erm": 40, "decaf": 47, "erm-balanced": 45}
    cells = TABLES["2"].restrict(["tolokers"], scores).get_cells()
    add_cell_records(store, cells, profile, lambda cell, *_: scores[cell.method])
    cellwise, gains = figures.draw_paper_comparison(
        [Results.from_profile(TABLES["2"], profile, store)]
    ).figure.axes
    points = {line.get_label(): line.get_xydata().tolist() for line in cellwise.lines}
    assert (points["ERM"], points["DeCaf"]) == ([[46.94, 40]], [[60.14, 47]])
    assert [line.get_xdata()[0] for line in gains.lines[:3]] == pytest.approx([13.2, 7, 5])


def test_the_command_writes_the_same_png_and_pdf_each_time(tmp_path, run_figure_command, add_cell_records):
    add_cell_records(RecordStore(tmp_path), FIGURE_3.get_cells(), PROFILES["smoke"])
    runs = []
    for _ in range(2):
        assert run_figure_command("3", "--render-only").exit_code == 0
        runs.append(
            [(tmp_path / f"figures/figure3-smoke.{suffix}").read_bytes() for suffix in ("png", "pdf")]
        )
    assert runs[0] == runs[1] and [content[:4] for content in runs[0]] == [b"\x89PNG", b"%PDF"]


def test_without_data_the_command_names_the_files_and_draws_nothing(tmp_path, run_figure_command):
    result = run_figure_command("all", "--jobs", "1")
    assert result.exit_code == 3 and not (tmp_path / "figures").exists()
    assert "figure3: no data" in result.output and "elliptic_txs" in result.output
    assert "Facebook-100 is left out" in result.output and "No cell" in result.output


def test_an_unknown_figure_is_bad_input(run_figure_command):
    result = run_figure_command("5")
    assert result.exit_code == 2 and "Unknown figure" in result.output


def test_elliptic_goes_from_its_files_to_both_figures(tmp_path, run_figure_command, monkeypatch):
    write_small_elliptic(tmp_path / "data", monkeypatch)
    # Only this process knows the small files' counts, so it must do the training itself.
    monkeypatch.setattr(
        fill, "Resources", lambda real=fill.Resources, **options: real(**options | {"jobs": 0})
    )
    result = run_figure_command("3", "--seeds", "1", "--device", "cpu")
    assert result.exit_code == 0, result.output
    assert sorted(len(record.test) for record in RecordStore(tmp_path)) == [33] * 8
    assert "Facebook-100 is left out" in run_figure_command("4").output
    assert {path.name for path in tmp_path.glob("figures/*.pdf")} == {
        "figure3-smoke-seeds=1.pdf",
        "figure4.pdf",
    }
