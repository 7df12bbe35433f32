"""Each dataset's statistics, beside those in Tables 7–10 of Han, Rangwala and Ning (2025)."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmark.data import catalog, sources
from benchmark.data.catalog import DatasetSpec, MissingData
from benchmark.data.compression import compute_sha256
from benchmark.data.description import DatasetDescription
from benchmark.data.download import find_file
from benchmark.data.loading import load, load_single_graph
from benchmark.data.readers.elliptic import load_snapshots
from benchmark.data.readers.facebook import load_schools

_COLUMNS = ("nodes", "edges", "classes", "features", "positive")
_HEADINGS = {
    "7": "Table 7: single graphs. Edges are undirected; the paper halves Squirrel's and Tolokers'.",
    "8": "Table 8: Facebook-100. Edges count both directions. Positive is the mean of gender code − 1, in %.",
    "9": "Table 9: Elliptic, whose step 7 is the paper's snapshot 1. Positive is % illicit, of the labelled.",
    "10": "Table 10: synthetic graphs. Edges count both directions, and match the paper's in expectation.",
    "": "Other graphs. Edges are undirected.",
}
_ELLIPTIC_STEP_RANGES = {
    f"steps {steps[0]}-{steps[-1]}": steps
    for steps in (*(range(start, start + 6) for start in range(7, 43, 6)), range(43, 50))
}
with Path(__file__).with_name("paper_statistics.csv").open() as _file:
    _PAPER_ROWS = {row["graph"]: row for row in csv.DictReader(_file)}


@dataclass
class DatasetStatistics:
    """Accumulates the statistics of datasets.

    Attributes:
        data_dir: The data directory.
        rows: Each graph's values by column name, or None if its file is missing.
        missing_messages: The error message of each missing file or group of files.
        hash_mismatches: The paths of files that have the expected counts, but not upstream's SHA-256.
        descriptions: What was understood of each user's graph.
    """

    data_dir: Path
    rows: dict[str, dict[str, int] | None] = field(default_factory=dict)
    missing_messages: list[str] = field(default_factory=list)
    hash_mismatches: list[str] = field(default_factory=list)
    descriptions: list[DatasetDescription] = field(default_factory=list)

    def add_dataset(self, spec: DatasetSpec, settings: Mapping[str, object] | None = None) -> None:
        """Fetch, read and verify a dataset. A missing Facebook school affects only its own row.

        Args:
            spec: The dataset.
            settings: The settings to read a user's graph with.
        """
        if spec.is_user_graph and (description := load(spec.name, self.data_dir, settings).description):
            self.descriptions.append(description)
            return
        names: Sequence[str] = [spec.name]
        if spec.loader == "facebook":
            train_schools = catalog.FACEBOOK_TRAIN_SCHOOLS[spec.name]
            names = [*train_schools, *catalog.FACEBOOK_VALID_SCHOOLS, *catalog.FACEBOOK_TEST_SCHOOLS.values()]
        for name in (name for name in names if name not in self.rows):
            try:
                self.rows.update(_compute_rows(spec, name, self.data_dir))
            except MissingData as error:
                self.rows |= dict.fromkeys(_ELLIPTIC_STEP_RANGES if spec.loader == "elliptic" else [name])
                self.missing_messages.append(str(error))
            else:
                files = _get_remote_files(name)
                self.hash_mismatches += [
                    file.path for file in files if _has_hash_mismatch(file, self.data_dir)
                ]

    def format_tables(self) -> str:
        """Return the rows as plain text, grouped by the paper's tables, and then the descriptions."""
        blocks = []
        for table, heading in _HEADINGS.items():
            graphs = [graph for graph in self.rows if _get_paper_table(graph) == table]
            if not graphs:
                continue
            columns = [column for column in _COLUMNS if any(self._format_cell(g, column) for g in graphs)]
            rows = [[graph, *(self._format_cell(graph, column) for column in columns)] for graph in graphs]
            headers = ["graph", *(f"{column} (paper)" if table else column for column in columns)]
            alignment = ["left"] + ["right"] * len(columns)
            blocks.append(f"{heading}\n{tabulate(rows, headers, colalign=alignment, disable_numparse=True)}")
        return "\n\n".join([*blocks, *(description.format_text() for description in self.descriptions)])

    def _format_cell(self, graph: str, column: str) -> str:
        row, paper_value = self.rows[graph], _PAPER_ROWS.get(graph, {}).get(column)
        text = f"{row[column]:,}" if row and column in row else ""
        return f"{text or 'missing'} ({int(paper_value):,})" if paper_value else text


def _get_paper_table(graph: str) -> str:
    return _PAPER_ROWS.get(graph, {}).get("table", "")


def _get_remote_files(name: str) -> Sequence[sources.RemoteFile]:
    if name in sources.SCHOOL_FILES:
        return [sources.SCHOOL_FILES[name]]
    return sources.ELLIPTIC_FILES if name == "elliptic" else sources.GRAPH_FILES.get(name, ())


def _has_hash_mismatch(file: sources.RemoteFile, data_dir: Path) -> bool:
    path = find_file(file, data_dir)
    return bool(file.sha256 and path and compute_sha256(path) != file.sha256)


def _compute_rows(spec: DatasetSpec, name: str, data_dir: Path) -> Iterator[tuple[str, dict[str, int]]]:
    if spec.loader == "facebook":
        [school] = load_schools([name], data_dir)
        positive = round(100 * (school.gender.mean() - 1))
        yield name, {"nodes": len(school.gender), "edges": 2 * school.edges.shape[1], "positive": positive}
    elif spec.loader == "elliptic":
        snapshots = load_snapshots(data_dir)
        for row_name, steps in _ELLIPTIC_STEP_RANGES.items():
            node_count = sum(snapshots[step].graph.num_nodes for step in steps)
            edge_count = sum(snapshots[step].graph.num_edges for step in steps)
            positive = round(100 * np.concatenate([snapshots[step].labels for step in steps]).mean())
            yield row_name, {"nodes": node_count, "edges": edge_count, "positive": positive}
    elif spec.loader == "shift":
        split = load(name, data_dir).split(0)
        for part in (*split.task.train, *split.task.valid, *split.test.values()):
            graph = part.graph
            counts = (graph.num_nodes, graph.num_edges, split.task.num_classes, graph.num_features)
            yield f"{name} {graph.name}", sources.GraphCounts(*counts)._asdict()
    else:
        row = load_single_graph(spec, data_dir).counts._asdict()
        if _get_paper_table(name) == "10":
            row["edges"] *= 2
        yield name, row
