"""Figures 3 and 4, and our scores against the paper's."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from benchmark.data.catalog import MissingData, find_dataset
from benchmark.data.hotelling import compute_graph_shifts
from benchmark.report.captions import (
    describe_conditions,
    describe_stale_entries,
    list_incomplete_reasons,
    list_method_caveats,
)
from benchmark.report.entries import Entry, Results, format_row_title
from benchmark.report.files import write_file
from benchmark.report.protocol_labels import list_protocols
from benchmark.report.tables import BASELINES

# Okabe and Ito's palette, which stays distinct under colour blindness.
_PALETTE = ("#000000", "#E69F00", "#56B4E9", "#009E73", "#C9BB00", "#0072B2", "#CC79A7", "#D55E00")
COLOURS = dict(zip((*BASELINES, "decaf"), _PALETTE, strict=True))
WIDTH_INCHES = 11


class Drawing(NamedTuple):
    """A figure, or None if there is nothing to draw, with the reasons for any omissions."""

    name: str
    figure: Figure | None
    omissions: Sequence[str] = ()

    def save(self, output_directory: Path, file_suffix: str = "") -> list[Path]:
        """Write PNG and PDF. The files carry no date, so the same figure gives the same bytes."""
        if self.figure is None:
            return []
        paths = []
        for suffix, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
            content = io.BytesIO()
            with rc_context({"pdf.fonttype": 42}):  # Many publishers refuse the default, Type 3.
                self.figure.savefig(content, format=suffix, dpi=130, metadata=metadata)
            paths.append(output_directory / "figures" / f"{self.name}{file_suffix}.{suffix}")
            write_file(paths[-1], content.getvalue())
        return paths


def _create_figure(height: float, caption: str) -> Figure:
    figure = Figure(figsize=(WIDTH_INCHES, height), layout="constrained")
    figure.supxlabel(textwrap.fill(caption, 170), fontsize=8, x=0.01, ha="left", parse_math=False)
    return figure


def _get_snapshot_scores(entry: Entry) -> dict[int, float]:
    steps = find_dataset(entry.case.dataset).test_names
    return {int(step): fmean(scores.values()) for step in steps if (scores := entry.outcome.scores(step))}


def draw_figure_3(results: Results) -> Drawing:
    """Plot Elliptic's scores across test snapshots, for the methods that are complete."""
    curves = [(entry.row, _get_snapshot_scores(entry)) for entry in results if entry.is_complete]
    if not curves:
        return Drawing("figure3", None, list_incomplete_reasons(results))
    caption = (
        f"Each snapshot's test macro-F1 is a mean over {results.protocol.seed_count} seeds. Left: mean, "
        "sample standard deviation (box) and range (whiskers) across snapshots; the dashed line is ERM's "
        "mean."
    )
    figure = _create_figure(
        5, " ".join([caption, describe_conditions(results), *list_incomplete_reasons(results)])
    )
    figure.suptitle(results.table.title)
    summary_axes, time_axes = figure.subplots(1, 2, sharey=True)
    for position, (row, curve) in enumerate(curves):
        colour, scores = COLOURS[row.method], np.array(list(curve.values()))
        mean, deviation = scores.mean(), scores.std(ddof=1)
        summary_axes.bar(position, 2 * deviation, 0.6, mean - deviation, color=colour, alpha=0.45)
        error_lengths = np.abs([[mean - scores.min()], [scores.max() - mean]])
        summary_axes.errorbar(position, mean, error_lengths, color=colour, marker="o", capsize=5)
        time_axes.plot(list(curve), scores, color=colour, label=format_row_title(row))
        if row.method == "erm":
            summary_axes.axhline(mean, color=colour, linestyle="--", linewidth=1)
    summary_axes.set_xticks(range(len(curves)), [format_row_title(row) for row, _ in curves], fontsize=9)
    summary_axes.set_ylabel("Test macro-F1 (%)")
    time_axes.set_xlabel("Time step")
    time_axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return Drawing("figure3", figure, list_incomplete_reasons(results))


def draw_figure_4(data_directory: Path) -> Drawing:
    """Plot the shift between graphs, for those of Facebook-100 and Elliptic whose files are present."""
    shifts, missing = {}, []
    for collection, title in (("facebook", "Facebook-100"), ("elliptic", "Elliptic")):
        try:
            shifts[title] = compute_graph_shifts(collection, data_directory)
        except MissingData as error:
            missing.append(f"{title} is left out. {error}")
    return Drawing("figure4", _plot_shift_matrices(shifts) if shifts else None, missing)


def _plot_shift_matrices(shifts: Mapping[str, tuple[list[str], np.ndarray, np.ndarray]]) -> Figure:
    """Plot a row for each dataset, whose two matrices share a colour scale."""
    figure = _create_figure(
        5 * len(shifts),
        "Hotelling's two-sample T² between the nodes of the first class in every two graphs, in one "
        "projection that all the graphs share. Higher is further apart. T² also grows with the number of "
        "nodes and as their spread narrows, which averaging over neighbours does by itself.",
    )
    for panels, (title, (names, *matrices)) in zip(
        figure.subplots(len(shifts), 2, squeeze=False), shifts.items(), strict=True
    ):
        # A logarithmic scale cannot show the zeros of the diagonal, which stay blank.
        masked = np.ma.masked_less_equal(np.array(matrices), 0)
        norm = LogNorm(masked.min(), masked.max())
        ticks = range(0, len(names), 1 + len(names) // 16)
        labels = [names[tick] for tick in ticks]
        for axes, matrix, part in zip(panels, masked, ("node features", "neighbourhoods"), strict=True):
            image = axes.imshow(matrix, norm=norm, cmap="viridis")
            axes.set_title(f"{title}: {part}")
            axes.set_xticks(ticks, labels, rotation=90, fontsize=8)
            axes.set_yticks(ticks, labels, fontsize=8)
        figure.colorbar(image, ax=panels, label="T²", shrink=0.85)
    return figure


def draw_paper_comparison(tables: Sequence[Results]) -> Drawing:
    """Plot every complete cell of `tables` against the paper's, and the gains over ERM."""
    name = "against-the-paper"
    entries = [entry for results in tables for entry in results if entry.paper_difference is not None]
    if not entries:
        profile_name = tables[0].protocol.profile_name
        return Drawing(name, None, [f"No cell of the paper's tables is complete under {profile_name}."])
    caption = (
        f"Test macro-F1 (%), mean over seeds, of the complete cells. {' '.join(list_protocols(tables))} "
        "The grey band is 5 points either "
        "way. By default DeCaf uses class weights, and the paper's baselines do not."
    )
    notes = [*list_method_caveats(entry.row for entry in entries), *describe_stale_entries(entries)]
    figure = _create_figure(6.5, " ".join([caption, *notes]))
    scores, gains = figure.subplots(1, 2, width_ratios=(5, 4))
    _plot_scores(scores, entries)
    _plot_gains(gains, tables)
    return Drawing(name, figure)


def _plot_scores(axes: Axes, entries: Sequence[Entry]) -> None:
    limits = np.array([0, 100])
    axes.fill_between(limits, limits - 5, limits + 5, color="0.92")
    axes.plot(limits, limits, color="0.6", linewidth=1)
    for row in dict.fromkeys(entry.row for entry in entries):
        points = [
            (entry.paper.score[0], entry.mean) for entry in entries if entry.row == row and entry.paper.score
        ]
        marker = "D" if row.method == "decaf" else "o"
        axes.plot(
            *np.transpose(points),
            marker,
            color=COLOURS[row.method],
            markersize=4,
            label=format_row_title(row),
        )
    axes.set(xlim=limits, ylim=limits, xlabel="The paper's score", ylabel="Our score", title="Cell by cell")
    axes.legend(loc="upper left", frameon=False)


def _plot_gains(axes: Axes, tables: Sequence[Results]) -> None:
    gains = {}
    for results in tables:
        for case in results.cases:
            erm, decaf, weighted = (
                results.get_complete_entry(case, name) for name in ("erm", "decaf", "erm-balanced")
            )
            if erm and decaf and erm.paper.score and decaf.paper.score:
                gains[f"{case.dataset}, {case.test or case.backbone}"] = (
                    decaf.paper.score[0] - erm.paper.score[0],
                    decaf.mean - erm.mean,
                    weighted.mean - erm.mean if weighted else np.nan,
                )
    styles = (
        ("DeCaf, the paper's", "x", "0.3"),
        ("DeCaf, ours", "D", COLOURS["decaf"]),
        ("ERM with class weights", "o", "#0072B2"),
    )
    for series, (label, marker, colour) in zip(zip(*gains.values(), strict=True), styles, strict=False):
        axes.plot(series, list(gains), marker, color=colour, label=label, markersize=5)
    axes.axvline(0, color="0.6", linewidth=1)
    axes.invert_yaxis()
    axes.tick_params("y", labelsize=8)
    axes.grid(axis="y", color="0.92")
    axes.set(xlabel="Points", title="Gain over ERM")
    if gains:
        axes.legend(loc="upper center", bbox_to_anchor=(0.4, -0.1), ncols=3, frameon=False, fontsize=8)
