"""The tables of a speed measurement, in Markdown and JSON."""

from __future__ import annotations

import json
import platform
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import joblib
import torch
from tabulate import tabulate

from decaf.files import write_atomically

_REPORTED_PACKAGES = ("torch", "triton", "numba", "torch-geometric", "dgl")


@dataclass
class ReportTable:
    """Formatted rows under a title and an explanatory note."""

    title: str
    header: Sequence[str]
    note: str = ""
    rows: list[Sequence[str]] = field(default_factory=list)

    def format_markdown(self) -> str:
        table = tabulate(self.rows, self.header, "github", disable_numparse=True)
        return "\n\n".join(filter(None, (f"## {self.title}", self.note, table)))


class Report:
    """Results that accumulate. Each addition is logged to stderr and saved, so a kill loses nothing.

    Args:
        environment: the result of `describe_environment`.
        path: the Markdown file, or None. A `.json` file beside it also has the unrounded `measurements`.

    Attributes:
        failures: one message for each measurement or check that failed.
        notes: other messages, such as missing datasets.
    """

    def __init__(self, environment: str, path: Path | None = None) -> None:
        self.environment, self._path = environment, path
        self.tables: list[ReportTable] = []
        self.measurements: list[dict[str, Any]] = []
        self.failures: list[str] = []
        self.notes: list[str] = []

    def add_table(self, title: str, header: Sequence[str], note: str = "") -> ReportTable:
        """Append an empty table and return it."""
        self.tables.append(ReportTable(title, header, note))
        self._publish(f"## {title}\n{' | '.join(header)}")
        return self.tables[-1]

    def add_row(self, table: ReportTable, cells: Sequence[str], **measurement: Any) -> None:
        """Append `cells` to `table`, and keep the values in `measurement` that they were formatted from."""
        table.rows.append(cells)
        if measurement:
            self.measurements.append({"table": table.title, **measurement})
        self._publish(" | ".join(cells))

    def add_note(self, message: str) -> None:
        self.notes.append(message)
        self._publish(message)

    def add_failure(self, subject: str, reason: str | BaseException) -> None:
        """Record that `subject` failed. An exception's first line is kept, and its cause is logged."""
        if isinstance(reason, BaseException):
            print(reason.__cause__ or "", file=sys.stderr)
            reason = ": ".join([type(reason).__name__, *str(reason).strip().splitlines()[:1]])
        self.failures.append(f"{subject}: {reason}")
        self._publish(f"FAILED {self.failures[-1]}")

    def format_markdown(self) -> str:
        sections = [self.environment, *(table.format_markdown() for table in self.tables)]
        for title, messages in (("Notes", self.notes), ("Failures", self.failures)):
            if messages:
                sections += [f"## {title}", "\n".join(f"- {message}" for message in messages)]
        return "\n\n".join(sections) + "\n"

    def _publish(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)
        if self._path is None:
            return
        names = "environment", "measurements", "notes", "failures"
        content = {name: getattr(self, name) for name in names} | {"tables": list(map(asdict, self.tables))}
        for suffix, text in ((".md", self.format_markdown()), (".json", json.dumps(content, indent=1))):
            with write_atomically(self._path.with_suffix(suffix)) as temporary_path:
                temporary_path.write_text(text, encoding="utf-8")


def describe_environment(device: torch.device, thread_count: int) -> str:
    """Return one paragraph with the device, the thread count and the versions of the libraries."""
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    versions = {"Python": platform.python_version(), "CUDA": torch.version.cuda}
    versions |= {
        package: found.version for package in _REPORTED_PACKAGES for found in distributions(name=package)
    }
    listing = ", ".join(f"{package} {version}" for package, version in versions.items() if version)
    return f"Device: {device} ({name}). CPU cores: {joblib.cpu_count()}. Threads: {thread_count}. {listing}."


def format_number(value: float) -> str:
    """Format `value` with three significant digits, or as an integer if it has more."""
    exponent = int(f"{value:.2e}".partition("e")[2])
    return f"{value:.{max(0, 2 - exponent)}f}"
