"""What was understood of a user's graph, as plain data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath

_MAX_LISTED_COUNT = 20


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Where a reader found each element of a graph.

    Attributes:
        files: The paths of the files that it read.
        roles: The column for each role, such as `id`, `label` and `split`.
        used_columns: The type of each feature column.
        dropped_columns: The reason for not using each other column.
        content_digest: The hash of the raw feature columns, if the features are encoded from columns.
    """

    files: tuple[str, ...] = ()
    roles: dict[str, str] = field(default_factory=dict)
    used_columns: dict[str, str] = field(default_factory=dict)
    dropped_columns: dict[str, str] = field(default_factory=dict)
    content_digest: str = ""


@dataclass(frozen=True, kw_only=True)
class DatasetDescription(Provenance):
    """A user's graph and its split for seed 0.

    Attributes:
        split: The value of the setting `split` that applies.
        class_counts: The node count of each of `class_names`, by part name.
        positive_class: The name of class 1 if the task has two classes.
    """

    name: str
    node_count: int
    edge_count: int
    feature_count: int
    split: str
    class_names: tuple[str, ...]
    class_counts: dict[str, tuple[int, ...]]
    unlabelled_count: int
    environment_count: int
    positive_class: str | None

    def format_text(self) -> str:
        """Return the description as lines of plain text."""
        sizes = ", ".join(f"{sum(counts):,} {part}" for part, counts in self.class_counts.items())
        counts_by_class = zip(self.class_names, zip(*self.class_counts.values(), strict=True), strict=True)
        classes = (f"{name} ({'/'.join(f'{n:,}' for n in counts)})" for name, counts in counts_by_class)
        used_columns = _format_groups(self.used_columns)
        if "structure" in self.used_columns.values():
            used_columns = "none, so the features are structural (degree and neighbours' degrees)"
        fields = {
            "Files": _format_list(PurePath(path).name for path in self.files),
            "Roles": "; ".join(f"{role} = {name}" for role, name in self.roles.items()),
            "Split": f"{self.split}: {sizes}; {self.unlabelled_count:,} unlabelled",
            f"Classes ({'/'.join(self.class_counts)})": _format_list(classes),
            "Positive class": self.positive_class,
            "Training environments": self.environment_count if self.environment_count > 1 else None,
            "Columns used": used_columns,
            "Columns dropped": _format_groups(self.dropped_columns),
        }
        size = f"{self.node_count:,} nodes, {self.edge_count:,} edges, {self.feature_count:,} features"
        lines = [f"  {heading}: {text}" for heading, text in fields.items() if text]
        return "\n".join([f"{PurePath(self.name).name}: {size}", *lines])


def _format_list(items: Iterable[str]) -> str:
    texts = list(items)
    remainder = f" and {len(texts) - _MAX_LISTED_COUNT:,} more" if len(texts) > _MAX_LISTED_COUNT else ""
    return ", ".join(texts[:_MAX_LISTED_COUNT]) + remainder


def _format_groups(groups_by_name: Mapping[str, str]) -> str:
    return "; ".join(
        f"{_format_list(name for name in groups_by_name if groups_by_name[name] == group)} ({group})"
        for group in dict.fromkeys(groups_by_name.values())
    )
