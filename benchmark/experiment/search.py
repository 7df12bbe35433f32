"""The runs that a cell requires under a profile."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchmark.experiment.cell import Cell, SortedItems, sort_items
from benchmark.experiment.methods import get_bytewise_revision, get_code_digest, get_revision
from benchmark.experiment.profiles import Profile
from benchmark.experiment.records import DatasetKey, DataVersion, Record, RecordStore, RunKey
from decaf.errors import resolve_name

# The `backbone` argument of a method that uses none, so that all its cells share their runs.
PLACEHOLDER_BACKBONE = "gcn"


class Candidate(NamedTuple):
    """A backbone, empty for a method that uses none, and the complete settings of a method."""

    backbone: str
    settings: SortedItems


@dataclass(frozen=True)
class Search:
    """A cell with its candidates listed, the defaults first.

    Attributes:
        method: The method's name in records.
        profile_name: The profile that gave the candidates and `seed_count`.
        unsupported_reason: Why the method cannot run on this dataset, if that is known without reading it.
        code_digest: That of the current training code, or None if records of any code are equivalent.
        bytewise_revision: What older records of an external method have instead of `revision`.
    """

    cell: Cell
    dataset_key: DatasetKey
    method: str
    revision: str
    candidates: tuple[Candidate, ...]
    seed_count: int
    profile_name: str
    unsupported_reason: str | None = None
    code_digest: str | None = field(default=None, compare=False)
    bytewise_revision: str = field(default="", compare=False)

    @classmethod
    def from_cell(cls, cell: Cell, profile: Profile) -> Search:
        """Return the search that the current code defines for `cell` under `profile`."""
        profile = profile.resolve_for_cell(cell)
        method, spec = cell.method_class, cell.dataset_spec
        setting_names = [*method.get_setting_specs(), *spec.settings]
        fixed = {key: value for key, value in profile.fixed.items() if key in setting_names}
        for key, value in (*profile.per_method.get(method.name, {}).items(), *cell.fixed):
            fixed[resolve_name(key, setting_names, "setting")] = value
        data_settings = spec.resolve_settings({key: fixed.pop(key) for key in spec.settings if key in fixed})
        backbones = cell.backbone_names
        candidates = tuple(
            Candidate(backbone, sort_items(settings))
            for backbone in (backbones if method.uses_backbone else [""])
            for settings in method.get_candidates(profile.search, backbone or PLACEHOLDER_BACKBONE, fixed)
        )
        reason = (
            None if spec.environment_count is None else method.get_unsupported_reason(spec.environment_count)
        )
        # A user's graph is recorded without its path, under a name that no built-in dataset can have.
        dataset = f"own:{spec.title}" if Path(spec.name).is_absolute() else spec.name
        return cls(
            cell=cell,
            dataset_key=DatasetKey(dataset, sort_items(data_settings)),
            method=method.name,
            revision=get_revision(method),
            candidates=candidates,
            seed_count=profile.seed_count,
            profile_name=profile.name,
            unsupported_reason=reason,
            code_digest=get_code_digest(method),
            bytewise_revision=get_bytewise_revision(method),
        )

    @property
    def has_several_settings(self) -> bool:
        """Whether any backbone has more than one candidate."""
        return len(self.candidates) > len({candidate.backbone for candidate in self.candidates})

    def create_run_key(self, data_version: DataVersion, candidate: Candidate, seed: int) -> RunKey:
        return RunKey(self.dataset_key, data_version, self.method, self.revision, *candidate, seed)

    def find_record(self, store: RecordStore, key: RunKey) -> Record | None:
        """Return the record of `key` that the current code produced, or else a stale one."""
        record = store.get(key, self.code_digest)
        if record is None and self.bytewise_revision:
            older_key = key._replace(revision=self.bytewise_revision)
            # A method with its own network was recorded with the backbone of its cell.
            backbone = key.backbone or (*self.cell.backbones, PLACEHOLDER_BACKBONE)[0]
            record = store.get(older_key) or store.get(older_key._replace(backbone=backbone))
        return record and record.check_scores()

    def is_stale(self, record: Record) -> bool:
        """Return whether other training code than the current one produced `record`."""
        return self.code_digest not in (None, record.code_digest)
