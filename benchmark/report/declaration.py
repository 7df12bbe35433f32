"""Table declarations: methods (rows) scored in cases. The planner and the renderers both read them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from baselines import methods
from benchmark.experiment.cell import Cell, SortedItems
from benchmark.experiment.methods import find_method
from benchmark.experiment.profiles import Profile
from benchmark.experiment.protocol import Protocol


class MethodInfo(NamedTuple):
    """What a report prints about a method."""

    name: str
    title: str
    caveat: str


@dataclass(frozen=True)
class Row:
    """A method, by name or path. `variant` describes what `fixed` changes in it.

    Attributes:
        is_added: Whether `--method` added the row to its table.
        stored_info: Set if an earlier command added the row. Its method is then never loaded.
    """

    method: str
    fixed: SortedItems = ()
    variant: str = ""
    is_control: bool = False  # Shown in the comparison, but not in the table with the paper's layout.
    is_added: bool = field(default=False, compare=False)
    stored_info: MethodInfo | None = field(default=None, compare=False)

    @property
    def method_info(self) -> MethodInfo:
        if self.stored_info:
            return self.stored_info
        method = find_method(self.method)
        return MethodInfo(method.name, method.title, method.caveat)


@dataclass(frozen=True)
class Case:
    """The conditions that a table's methods share, and where their scores are printed."""

    dataset: str
    backbones: tuple[str, ...]  # Of several, validation chooses one.
    heading: str
    block: str = ""  # The group of rows that the case lies in.
    span: str = ""  # A heading over the columns of one dataset.
    test: str = ""  # One of the dataset's test graphs; empty for the mean over all of them.
    fixed: SortedItems = ()
    profile: str | None = None

    @property
    def backbone(self) -> str:
        return self.backbones[0] if len(self.backbones) == 1 else "best"

    @property
    def group(self) -> str:
        """The block that the case lies in when spans are stacked, for a narrow layout."""
        return self.dataset if self.span else self.block

    @property
    def label(self) -> str:
        return ", ".join(filter(None, (self.group, self.heading)))

    def create_cell(self, row: Row) -> Cell:
        return Cell(
            dataset=self.dataset,
            method=row.method,
            backbones=self.backbones,
            fixed=tuple(sorted(self.fixed + row.fixed)),
            profile=self.profile,
        )


@dataclass(frozen=True)
class Table:
    """Every row is scored in every case.

    Attributes:
        reference_cases: Cases of another table that a finding compares with, under this table's protocol.
        only_datasets: If not empty, the datasets that are trained and reported on.
        only_methods: If not empty, the methods that are trained and reported on.
    """

    name: str
    title: str
    cases: tuple[Case, ...]
    rows: tuple[Row, ...]
    block_heading: str = ""
    note: str = ""
    reference_cases: tuple[Case, ...] = ()
    only_datasets: frozenset[str] = frozenset()
    only_methods: frozenset[str] = frozenset()

    @property
    def stem(self) -> str:
        """The name of the table's files."""
        return f"table{self.name}" if self.name.isdigit() else self.name

    @property
    def heading(self) -> str:
        return f"Table {self.name}" if self.name.isdigit() else f"Study: {self.name}"

    def restrict(self, datasets: Iterable[str] = (), methods: Iterable[str] = ()) -> Table:
        """Return the table restricted to `datasets` and `methods` (empty: all). New methods gain rows."""
        requested_methods = dict.fromkeys(map(_get_canonical_name, methods))
        declared_methods = {row.method for row in self.rows}
        return replace(
            self,
            rows=self.rows
            + tuple(
                Row(method, is_added=True) for method in requested_methods if method not in declared_methods
            ),
            only_datasets=frozenset(name.strip().lower() for name in datasets),
            only_methods=frozenset(requested_methods),
        )

    def remove_restrictions(self) -> Table:
        """Return the table without restrictions, keeping any added rows."""
        return replace(self, only_datasets=frozenset(), only_methods=frozenset())

    def get_selected_cases(self) -> list[Case]:
        return [case for case in self.cases if not self.only_datasets or case.dataset in self.only_datasets]

    def get_selected_rows(self) -> list[Row]:
        """Return the table's own methods, then the controls."""
        rows = [row for row in self.rows if not self.only_methods or row.method in self.only_methods]
        return sorted(rows, key=lambda row: row.is_control)

    def create_protocol(self, profile: Profile) -> Protocol:
        """Return the current code's protocol for the selected cells and the reference cells."""
        reference_cells = [
            case.create_cell(row) for case in self.reference_cases for row in self.get_selected_rows()
        ]
        return Protocol.from_profile(self.get_cells() + reference_cells, profile)

    def get_cells(self) -> list[Cell]:
        """Return the distinct cells to train: the table's own methods in every case, then the controls."""
        rows, cases = self.get_selected_rows(), self.get_selected_cases()
        pairs = sorted(((case, row) for case in cases for row in rows), key=lambda pair: pair[1].is_control)
        return list(dict.fromkeys(case.create_cell(row) for case, row in pairs))


def _get_canonical_name(name_or_path: str) -> str:
    """Return a built-in method's canonical name, or an external method's locator unchanged."""
    method = find_method(name_or_path)
    return method.name if methods().get(method.name) is method else name_or_path
