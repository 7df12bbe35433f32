"""Reference scores for a new result: the paper's, and those published with this project.

`paper_tables.csv` transcribes Tables 1-4, 11 and 12 of Han, Rangwala and Ning, "DeCaf: A Causal Decoupling
Framework for OOD Generalization on Node Classification", AISTATS 2025 (arXiv:2410.20295).
"""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

PAPER_CSV = Path(__file__).with_name("paper_tables.csv")
# A copy of the published cells, since an installed package has no results directory.
PUBLISHED_CSV = Path(__file__).with_name("published_tables.csv")
COLUMNS = ("table", "dataset", "test", "backbone", "method", "mean", "std", "status")


class PrintedCell(NamedTuple):
    """A cell as printed.

    Attributes:
        status: ok, oom or misprint; empty if the cell is not printed.
        score: The mean and standard deviation of an ok cell.
        protocol: The profile, revision and settings of one of our published cells.
    """

    status: str
    score: tuple[float, float] | None
    protocol: str = ""


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@cache
def _read_cells(path: Path) -> dict[tuple[str, ...], PrintedCell]:
    """Return the cells by dataset, backbone, method and test graph. A later row replaces an earlier one."""
    return {
        (row["dataset"], row["backbone"], row["method"], row["test"]): PrintedCell(
            row["status"],
            (float(row["mean"]), float(row["std"])) if row["status"] == "ok" else None,
            row.get("protocol", ""),
        )
        for row in read_rows(path)
    }


def get_paper_cell(dataset: str, backbone: str, method: str, test: str = "") -> PrintedCell:
    """Return the paper's cell. `backbone` may be "best"."""
    return _read_cells(PAPER_CSV).get((dataset, backbone, method, test), PrintedCell("", None))


def get_paper_score(dataset: str, backbone: str, method: str, test: str = "") -> tuple[float, float] | None:
    """Return the paper's mean and standard deviation, or None for an absent, oom or misprinted cell."""
    return get_paper_cell(dataset, backbone, method, test).score


def get_published_cell(dataset: str, backbone: str, method: str, test: str = "") -> PrintedCell:
    """Return our published cell, which has a score only if it is complete. `backbone` may be "best"."""
    return _read_cells(PUBLISHED_CSV).get((dataset, backbone, method, test), PrintedCell("", None))
