"""The metadata of each dataset, available without reading a file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from decaf.errors import InputError, resolve_name
from decaf.settings import SettingSpec, Value

AUTO = "auto"
GRAPH_FILE_SUFFIXES = (".npz", ".graphml", ".mat")
TABLE_SETTING_NAMES = (
    *(f"{role}_column" for role in ("id", "label", "source", "target")),
    *(f"{role}_file" for role in ("nodes", "edges", "features", "labels", "split")),
    "ignore_columns",
    "unlabelled",
)


class MissingData(Exception):
    """Files are missing and could not be downloaded. `files` lists their paths within the data directory."""

    def __init__(self, message: str, files: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.files = list(files)


@dataclass(frozen=True)
class DatasetSpec:
    """A dataset's declaration.

    Attributes:
        name: Its key for `find_dataset`. For a user's graph, the absolute path.
        title: Its name in reports.
        loader: Selects the function that reads or generates it.
        backbone: Its default backbone.
        test_names: The names of its test graphs. A single test graph has the empty name.
        environment_count: The number of training environments, or None if it depends on the files.
        settings: The settings that it accepts, by name.
        caveat: A sentence for the captions of its results.
    """

    name: str
    title: str
    loader: str
    backbone: str = "gcn"
    test_names: tuple[str, ...] = ("",)
    environment_count: int | None = 1
    settings: dict[str, SettingSpec] = field(default_factory=dict, compare=False)
    caveat: str = ""

    @property
    def is_user_graph(self) -> bool:
        return self.loader in ("csv", "file")

    def resolve_settings(self, overrides: Mapping[str, object]) -> dict[str, Value]:
        """Return the parsed `overrides` and the other settings' defaults, without those that are `AUTO`."""
        values = {name: spec.default for name, spec in self.settings.items()}
        for key, value in overrides.items():
            name = resolve_name(key, self.settings, f"setting of {self.title}")
            values[name] = self.settings[name].parse(name, value)
        return {name: value for name, value in values.items() if value != AUTO}


_INDUCTIVE_SETTINGS = {"inductive": SettingSpec(False)}
_LEAVE_OUT_SETTINGS = _INDUCTIVE_SETTINGS | {"grouping": SettingSpec(0, high=2**32 - 1)}
USER_GRAPH_SPEC = DatasetSpec(
    "",
    "a user's graph",
    "csv",
    environment_count=None,
    settings=_LEAVE_OUT_SETTINGS
    | dict.fromkeys(("split", "positive_class", *TABLE_SETTING_NAMES), SettingSpec(AUTO)),
)
_SYNTHETIC_CAVEAT = (
    "The synthetic graphs are generated from the paper's description; its own were not released."
)
_FACEBOOK_CAVEAT = (
    "Facebook's task is gender code 2 against everyone else, by default including missing values."
)

FACEBOOK_TRAIN_SCHOOLS = {
    "facebook-1": ("JohnsHopkins55", "Caltech36", "Amherst41"),
    "facebook-2": ("Bingham82", "Duke14", "Princeton12"),
    "facebook-3": ("WashU32", "Brandeis99", "Carnegie49"),
}
FACEBOOK_VALID_SCHOOLS = ("Cornell5", "Yale4")
FACEBOOK_TEST_SCHOOLS = {"penn": "Penn94", "brown": "Brown11", "texas": "Texas80"}

ELLIPTIC_TRAIN_STEPS = range(7, 12)
ELLIPTIC_VALID_STEPS = range(12, 17)
ELLIPTIC_TEST_STEPS = range(17, 50)

# Each generated graph's shift magnitude at strength 1.
SHIFT_TRAIN_POSITIONS, SHIFT_VALID_POSITIONS = (0.0, 0.1, 0.2), (0.3, 0.4)
SHIFT_TEST_POSITIONS = {"near": 0.6, "middle": 0.8, "far": 1.0}


def _declare_leave_out_dataset(
    name: str, title: str, loader: str, backbone: str = "gcn", caveat: str = ""
) -> DatasetSpec:
    return DatasetSpec(name, title, loader, backbone, settings=_LEAVE_OUT_SETTINGS, caveat=caveat)


def _declare_facebook_dataset(name: str, title: str) -> DatasetSpec:
    return DatasetSpec(
        name,
        title,
        "facebook",
        test_names=tuple(FACEBOOK_TEST_SCHOOLS),
        environment_count=len(FACEBOOK_TRAIN_SCHOOLS[name]),
        settings={"drop_missing": SettingSpec(False)},
        caveat=_FACEBOOK_CAVEAT,
    )


def _declare_shift_dataset(name: str, title: str) -> DatasetSpec:
    return DatasetSpec(
        name,
        title,
        "shift",
        test_names=tuple(SHIFT_TEST_POSITIONS),
        environment_count=len(SHIFT_TRAIN_POSITIONS),
        settings={"strength": SettingSpec(1.0, high=2)},
    )


DATASETS = {
    spec.name: spec
    for spec in (
        _declare_leave_out_dataset("cora", "Cora", "published"),
        _declare_leave_out_dataset("citeseer", "Citeseer", "published"),
        _declare_leave_out_dataset("amazon-photo", "Amazon-Photo", "published"),
        _declare_leave_out_dataset("coauthor-cs", "Coauthor-CS", "published"),
        _declare_leave_out_dataset("squirrel", "Squirrel", "published", "h2gcn"),
        _declare_leave_out_dataset("roman-empire", "Roman-empire", "published", "h2gcn"),
        _declare_leave_out_dataset("tolokers", "Tolokers", "published", "h2gcn"),
        _declare_facebook_dataset("facebook-1", "Johns Hopkins + Caltech + Amherst"),
        _declare_facebook_dataset("facebook-2", "Bingham + Duke + Princeton"),
        _declare_facebook_dataset("facebook-3", "WashU + Brandeis + Carnegie"),
        DatasetSpec(
            "elliptic",
            "Elliptic",
            "elliptic",
            "sgc",
            test_names=tuple(map(str, ELLIPTIC_TEST_STEPS)),
            environment_count=len(ELLIPTIC_TRAIN_STEPS),
            caveat="Elliptic trains on steps 7–11, validates on 12–16 and tests on 17–49.",
        ),
        _declare_leave_out_dataset("h-feat", "h-feat", "synthetic", "h2gcn", _SYNTHETIC_CAVEAT),
        _declare_leave_out_dataset("qtr-feat", "qtr-feat", "synthetic", "h2gcn", _SYNTHETIC_CAVEAT),
        _declare_leave_out_dataset("full-feat", "full-feat", "synthetic", "h2gcn", _SYNTHETIC_CAVEAT),
        _declare_shift_dataset("scm-covariate", "Covariate shift"),
        _declare_shift_dataset("scm-concept-x", "Concept shift-X"),
        _declare_shift_dataset("scm-concept-a", "Concept shift-A"),
        _declare_leave_out_dataset("demo", "Demo", "synthetic"),
    )
}

OGB_DATASETS = {
    name: DatasetSpec(name, name, "ogb", settings=_INDUCTIVE_SETTINGS)
    for name in ("ogbn-arxiv", "ogbn-products", "ogbn-mag")
}
_UNSUPPORTED_OGB_REASONS = {
    "ogbn-proteins": "ogbn-proteins has 112 labels per node; only single-label tasks are supported.",
    "ogbn-papers100m": "ogbn-papers100M has 111 million nodes, too many for full-batch training.",
}


def find_dataset(name_or_path: str | os.PathLike[str]) -> DatasetSpec:
    """Return the spec of a dataset.

    Args:
        name_or_path: A dataset name in any letter case, a graph file, or a directory of tables.
            A dataset name takes precedence over a directory of the same name.

    Raises:
        InputError: The name is unknown or unsupported, or the path is neither of these.
    """
    text = os.fspath(name_or_path)
    specs = DATASETS | OGB_DATASETS
    key = text.strip().lower()
    if key in specs:
        return specs[key]
    if key in _UNSUPPORTED_OGB_REASONS:
        raise InputError(_UNSUPPORTED_OGB_REASONS[key])
    path = Path(os.path.abspath(os.path.expanduser(text)))
    if text and os.path.isdir(path):
        return replace(USER_GRAPH_SPEC, name=str(path), title=path.name)
    if os.path.isfile(path):
        if path.suffix.lower() not in GRAPH_FILE_SUFFIXES:
            raise InputError(
                f"{text} is not an .npz, .graphml or .mat file. For tables, pass their directory."
            )
        return replace(USER_GRAPH_SPEC, name=str(path), title=path.name, loader="file")
    if os.sep in text or key.endswith((*GRAPH_FILE_SUFFIXES, ".csv")):
        raise InputError(f"There is no file or directory {text}.")
    return specs[resolve_name(text, specs, "dataset")]


def get_cache_directory() -> Path:
    """Return `decaf-bench` in `$XDG_CACHE_HOME`, or else in `~/.cache`."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "decaf-bench"


def resolve_data_directory(data_dir: str | os.PathLike[str] | None = None) -> Path:
    """Return `data_dir`, else `$DECAF_DATA`, else `data` in the cache directory, with `~` expanded."""
    return Path(data_dir or os.environ.get("DECAF_DATA") or get_cache_directory() / "data").expanduser()
