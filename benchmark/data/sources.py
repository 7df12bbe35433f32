"""The URL, checksum and expected size of each upstream file."""

from __future__ import annotations

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from decaf.errors import InputError

_PLANETOID_URL = "https://github.com/kimiyoung/planetoid/raw/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data"
_GNN_BENCHMARK_URL = (
    "https://github.com/shchur/gnn-benchmark/raw/1e72912a0810cdf27ae54fd589a3b43358a2b161/data/npz"
)
_HETEROPHILOUS_URL = "https://github.com/yandex-research/heterophilous-graphs/raw/a431395582e929d88271309716bea4fe24ce6318/data"
_NON_HOMOPHILY_URL = (
    "https://github.com/CUAI/Non-Homophily-Large-Scale/raw/82f8f05c5c3ec16bd5b505cc7ad62ab5e09051e6/data"
)
_FACEBOOK_ARCHIVE_URL = "https://archive.org/download/oxford-2005-facebook-matrix/facebook100.zip"
_ELLIPTIC_URL = "https://data.pyg.org/datasets/elliptic"
_OGB_URL = "https://snap.stanford.edu/ogb/data/nodeproppred"

with Path(__file__).with_name("checksums.csv").open() as _file:
    _SHA256_BY_PATH = {row["path"]: row["sha256"] for row in csv.DictReader(_file)}


@dataclass(frozen=True)
class RemoteFile:
    """One upstream file.

    Attributes:
        path: Its path relative to the data directory.
        url: Its URL, or that of a zip archive that contains it.
        sha256: The hash of upstream's file. Only zip files and their members may lack one.
        aliases: Other file names under which it is accepted in the same directory.
    """

    path: str
    url: str
    sha256: str | None = None
    aliases: tuple[str, ...] = ()

    @property
    def is_archive_member(self) -> bool:
        """Whether the file must be extracted from the archive at `url`."""
        return self.url.endswith(".zip") and not self.path.endswith(".zip")


class GraphCounts(NamedTuple):
    """The counts of a graph's nodes, undirected edges, classes and features. None matches any count."""

    nodes: int
    edges: int
    classes: int | None = None
    features: int | None = None


def check_counts(actual: GraphCounts, expected: GraphCounts, path: Path) -> None:
    """Raise an `InputError` that names `path` unless the `actual` counts are the `expected` ones."""
    mismatches = [
        f"expected {expected_count:,} {name}, found {actual_count:,}"
        for name, actual_count, expected_count in zip(GraphCounts._fields, actual, expected, strict=True)
        if expected_count not in (None, actual_count)
    ]
    if mismatches:
        raise InputError(f"{path}: {'; '.join(mismatches)}. Replace it with the upstream data.")


def _declare_file(path: str, url: str, aliases: tuple[str, ...] = ()) -> RemoteFile:
    return RemoteFile(path, url, _SHA256_BY_PATH.get(path), aliases)


def _declare_files(directory: str, base_url: str, *file_names: str) -> tuple[RemoteFile, ...]:
    return tuple(_declare_file(f"{directory}/{name}", f"{base_url}/{name}") for name in file_names)


def _declare_planetoid_files(name: str) -> tuple[RemoteFile, ...]:
    suffixes = ("allx", "ally", "tx", "ty", "graph", "test.index")
    return _declare_files(name, _PLANETOID_URL, *(f"ind.{name}.{suffix}" for suffix in suffixes))


def _declare_school_file(school: str) -> RemoteFile:
    path = f"facebook100/{school}.mat"
    upstream_name = f"{school}.mat".replace("JohnsHopkins", "Johns Hopkins")
    if school in ("Amherst41", "Cornell5", "JohnsHopkins55", "Penn94"):
        return _declare_file(
            path, f"{_NON_HOMOPHILY_URL}/facebook100/{quote(upstream_name)}", (upstream_name,)
        )
    return _declare_file(path, _FACEBOOK_ARCHIVE_URL)


GRAPH_FILES = {
    "cora": _declare_planetoid_files("cora"),
    "citeseer": _declare_planetoid_files("citeseer"),
    "amazon-photo": _declare_files("amazon-photo", _GNN_BENCHMARK_URL, "amazon_electronics_photo.npz"),
    "coauthor-cs": _declare_files("coauthor-cs", _GNN_BENCHMARK_URL, "ms_academic_cs.npz"),
    "squirrel": _declare_files("squirrel", _HETEROPHILOUS_URL, "squirrel_filtered.npz"),
    "roman-empire": _declare_files("roman-empire", _HETEROPHILOUS_URL, "roman_empire.npz"),
    "tolokers": _declare_files("tolokers", _HETEROPHILOUS_URL, "tolokers.npz"),
}
GRAPH_COUNTS = {
    "cora": GraphCounts(2_708, 5_278, 7, 1_433),
    "citeseer": GraphCounts(3_327, 4_552, 6, 3_703),
    "amazon-photo": GraphCounts(7_650, 119_081, 8, 745),
    "coauthor-cs": GraphCounts(18_333, 81_894, 15, 6_805),
    "squirrel": GraphCounts(2_223, 46_998, 5, 2_089),
    "roman-empire": GraphCounts(22_662, 32_927, 18, 300),
    "tolokers": GraphCounts(11_758, 519_000, 2, 10),
}

SCHOOL_COUNTS = {
    "JohnsHopkins55": GraphCounts(5_180, 186_586),
    "Caltech36": GraphCounts(769, 16_656),
    "Amherst41": GraphCounts(2_235, 90_954),
    "Bingham82": GraphCounts(10_004, 362_894),
    "Duke14": GraphCounts(9_895, 506_442),
    "Princeton12": GraphCounts(6_596, 293_320),
    "WashU32": GraphCounts(7_755, 367_541),
    "Brandeis99": GraphCounts(3_898, 137_567),
    "Carnegie49": GraphCounts(6_637, 249_967),
    "Penn94": GraphCounts(41_554, 1_362_229),
    "Brown11": GraphCounts(8_600, 384_526),
    "Texas80": GraphCounts(31_560, 1_219_650),
    "Cornell5": GraphCounts(18_660, 790_777),
    "Yale4": GraphCounts(8_578, 405_450),
}
SCHOOL_FILES = {school: _declare_school_file(school) for school in SCHOOL_COUNTS}

ELLIPTIC_FILES = tuple(
    _declare_file(f"elliptic/{name}", f"{_ELLIPTIC_URL}/{name}.zip", (f"{name}.gz", f"{name}.zip"))
    for name in ("elliptic_txs_features.csv", "elliptic_txs_edgelist.csv", "elliptic_txs_classes.csv")
)
ELLIPTIC_COUNTS = GraphCounts(203_769, 234_355, 2, 165)

OGB_FILES = {
    f"ogbn-{name}": _declare_file(f"ogb/{name}.zip", f"{_OGB_URL}/{name}.zip")
    for name in ("arxiv", "products", "mag")
}
