"""A table's declaration joined with the records: one entry for each method in each case."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from benchmark.experiment.outcome import Outcome, evaluate_search
from benchmark.experiment.profiles import Profile
from benchmark.experiment.protocol import Protocol
from benchmark.experiment.records import RecordStore
from benchmark.experiment.search import Search
from benchmark.experiment.status import Status
from benchmark.report.declaration import Case, Row, Table
from benchmark.report.formats import Bold
from benchmark.report.reference import PrintedCell, get_paper_cell
from benchmark.report.tables import BASELINES

STALE_REASON = "recorded by other training code than the current one"
STATUS_LABELS = {
    Status.NOT_RUN: "not run",
    Status.MISSING_DATA: "no data",
    Status.OUT_OF_MEMORY: "OOM",
    Status.FAILED: "failed",
    Status.REFUSED: "refused",
}


def format_row_title(row: Row) -> str:
    return ", ".join(filter(None, (row.method_info.title, row.variant)))


def format_mean_and_std(scores: Sequence[float]) -> str:
    """Return the mean ± the sample standard deviation, or only the mean of a single score."""
    return f"{fmean(scores):.2f}" + (f" ± {stdev(scores):.2f}" if len(scores) > 1 else "")


@dataclass(frozen=True)
class Entry:
    """One printed cell. Its status differs from its outcome's where only its own test graph is absent."""

    case: Case
    row: Row
    outcome: Outcome
    scores: dict[int, float]
    status: Status
    reason: str

    @classmethod
    def from_outcome(cls, case: Case, row: Row, result: Outcome, metric: str = "macro_f1") -> Entry:
        if case.test in result.missing_tests:
            return cls(
                case, row, result, {}, Status.MISSING_DATA, f"{result.missing_tests[case.test]} is missing"
            )
        scores = result.scores(case.test or None, metric)
        if result.records and not scores and metric != "macro_f1":
            return cls(
                case, row, result, {}, Status.FAILED, f"{metric} is undefined on test nodes of one class"
            )
        return cls(case, row, result, scores, result.status, result.reason)

    @property
    def is_complete(self) -> bool:
        return self.status == Status.OK

    @property
    def is_stale(self) -> bool:
        return bool(self.scores) and self.outcome.is_stale

    @property
    def mean(self) -> float:
        return fmean(self.scores.values())

    @property
    def paper(self) -> PrintedCell:
        """The paper's cell for this dataset, backbone and method. It prints no variant of a method."""
        if self.row.variant:
            return PrintedCell("", None)
        return get_paper_cell(self.case.dataset, self.case.backbone, self.row.method, self.case.test)

    @property
    def paper_difference(self) -> float | None:
        """Our mean minus the paper's, both as printed."""
        paper_score = self.paper.score
        return round(self.mean, 2) - paper_score[0] if paper_score and self.is_complete else None

    @property
    def effect_spaces(self) -> list[str]:
        """The effect space that DeCaf selected on each seed. Empty for other methods."""
        records = self.outcome.records if self.scores else ()
        return [space for record in records if (space := record.choices.get("effect_space"))]

    def format_score(self, competitors: Iterable[Entry] = ()) -> str:
        """Return the score, in bold if it is complete and no complete competitor prints a higher mean."""
        if not self.scores:
            return STATUS_LABELS[self.status]
        text = format_mean_and_std(list(self.scores.values()))
        if not self.is_complete:
            return f"{text} (partial, n={len(self.scores)})"
        others = [
            round(competitor.mean, 2)
            for competitor in competitors
            if competitor.is_complete and competitor is not self
        ]
        return Bold(text) if others and round(self.mean, 2) >= max(others) else text

    def get_csv_fields(self) -> dict[str, object]:
        """Return this cell's row of a CSV file."""
        scores = list(self.scores.values())
        conditions = self.case.create_cell(self.row).fixed + (("profile", self.case.profile),) * bool(
            self.case.profile
        )
        return {
            "dataset": self.case.dataset,
            "test": self.case.test,
            "backbone": self.case.backbone,
            "method": self.row.method_info.name,
            "mean": self.mean if scores else None,
            "std": stdev(scores) if len(scores) > 1 else None,
            "status": self.status,
            "variant": " ".join(f"{key}={str(value).lower()}" for key, value in conditions),
            "seeds": len(scores),
            "chosen_backbone": self.outcome.backbone if scores else "",
            "effect_space": " ".join(self.effect_spaces),
            "reason": "; ".join(filter(None, (self.reason, STALE_REASON * self.is_stale))),
        }


@dataclass(frozen=True)
class Results:
    """The entries of a table's selected cases and rows."""

    table: Table
    protocol: Protocol
    cases: Sequence[Case]
    rows: Sequence[Row]
    entries: dict[tuple[Case, Row], Entry]

    @classmethod
    def from_profile(cls, table: Table, profile: Profile, store: RecordStore) -> Results:
        """Return the results of `table` under `profile` and the current code."""
        return cls.from_protocol(table, table.create_protocol(profile), store)

    @classmethod
    def from_protocol(cls, table: Table, protocol: Protocol, store: RecordStore) -> Results:
        """Return the results of `table` under `protocol`. A cell that `protocol` lacks is not run."""
        cases, rows = table.get_selected_cases(), table.get_selected_rows()
        outcomes = {cell: evaluate_search(search, store) for cell, search in protocol.searches.items()}
        not_run = Outcome(Status.NOT_RUN, "not in this table's protocol")
        entries = {
            (case, row): Entry.from_outcome(case, row, outcomes.get(case.create_cell(row), not_run))
            for case in (*cases, *table.reference_cases)
            for row in rows
        }
        return cls(table, protocol, cases, rows, entries)

    def get_searches(self, rows: Iterable[Row] = ()) -> list[Search]:
        """Return the searches of `rows` (default: all) in the selected cases."""
        cells = (case.create_cell(row) for row in rows or self.rows for case in self.cases)
        return [self.protocol.searches[cell] for cell in cells if cell in self.protocol.searches]

    def __iter__(self) -> Iterator[Entry]:
        return (entry for case in self.cases for entry in self.get_column(case))

    def get_profile_name(self, entry: Entry) -> str:
        search = self.protocol.searches.get(entry.case.create_cell(entry.row))
        return search.profile_name if search else self.protocol.profile_name

    def get_column(self, case: Case) -> list[Entry]:
        return [self.entries[case, row] for row in self.rows]

    def drop_controls(self) -> Results:
        """Return the results without the control rows, unless there are no others."""
        rows = [row for row in self.rows if not row.is_control] or self.rows
        return Results(self.table, self.protocol, self.cases, rows, self.entries)

    def get_complete_entry(self, case: Case, method: str) -> Entry | None:
        """Return the entry of `method` without a variant, or None if it is absent or incomplete."""
        default_entries = (
            entry for entry in self.get_column(case) if entry.row.method == method and not entry.row.variant
        )
        return next((entry for entry in default_entries if entry.is_complete), None)

    def get_baselines(self, case: Case) -> list[Entry]:
        """Return the entries of the paper's baselines, including ERM, that support `case`."""
        return [
            entry
            for entry in self.get_column(case)
            if entry.row.method in BASELINES and entry.status != Status.REFUSED
        ]

    def get_best_baseline(self, case: Case) -> Entry | None:
        """Return the baseline with the highest test mean, as in the paper; None unless all are complete."""
        baselines = self.get_baselines(case)
        if baselines and all(entry.is_complete for entry in baselines):
            return max(baselines, key=lambda entry: entry.mean)
        return None
