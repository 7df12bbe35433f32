"""OGB's single-label node datasets (Hu et al., 2020), with their official splits.

The package's dataset classes prompt on the terminal, write into the data directory, and cannot reload their
output with current torch. Therefore only its metadata and its raw file readers are used.
"""

import io
import sys
import zipfile
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

import numpy as np

from benchmark.data.compression import READ_ERRORS
from benchmark.data.download import fetch_files
from benchmark.data.leave_out import NO_PART, PART_NAMES
from benchmark.data.single_graph import SingleGraph, create_class_names
from benchmark.data.sources import OGB_FILES
from decaf.errors import InputError
from decaf.graph import Graph

# Of ogbn-mag, as in OGB's GCN baseline, only the papers and their citations are used.
_PAPER, _CITES = "paper", ("paper", "cites", "paper")


def _import_ogb() -> ModuleType:
    """Import ogb's readers with `outdated` blocked, since ogb uses it for an online version check."""
    outdated = sys.modules.get("outdated")
    sys.modules["outdated"] = None  # type: ignore[assignment]
    try:
        return import_module("ogb.io.read_graph_raw")
    except ImportError as error:
        raise InputError(
            f"OGB's datasets need the extra: run pip install '.[ogb]' in a clone. {error}"
        ) from error
    finally:
        del sys.modules["outdated"]
        if outdated:
            sys.modules["outdated"] = outdated


def read_ogb(name: str, data_dir: Path) -> SingleGraph:
    """Read an OGB dataset from the directory that the ogb package creates, or else from OGB's archive.

    Args:
        name: A key of `OGB_FILES`.
        data_dir: The data directory, which may contain a directory such as `ogbn_arxiv`.
    """
    reader = _import_ogb()
    path = data_dir / name.replace("-", "_")
    try:
        if path.is_dir():
            return _read_directory(reader, name, path)
        [path] = fetch_files([OGB_FILES[name]], data_dir)
        with TemporaryDirectory() as temporary_directory, zipfile.ZipFile(path) as archive:
            archive.extractall(temporary_directory)
            return _read_directory(reader, name, Path(temporary_directory, path.stem))
    except (RuntimeError, LookupError, *READ_ERRORS) as error:
        raise InputError(f"{path} does not contain {name} in OGB's format: {error}") from error


def _read_directory(reader: ModuleType, name: str, directory: Path) -> SingleGraph:
    import pandas as pd

    metadata = pd.read_csv(Path(str(reader.__file__)).parents[1] / "nodeproppred/master.csv", index_col=0)[
        name
    ]
    raw_dir, split_dir = directory / "raw", directory / "split" / metadata["split"]
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # They print their progress.
        if metadata["is hetero"] == "True":
            [graph] = reader.read_csv_heterograph_raw(raw_dir)
            x, edges = graph["node_feat_dict"][_PAPER], graph["edge_index_dict"][_CITES]
            labels_path, split_dir = raw_dir / "node-label" / _PAPER / "node-label.csv.gz", split_dir / _PAPER
        else:
            [graph] = reader.read_csv_graph_raw(raw_dir)
            x, edges, labels_path = graph["node_feat"], graph["edge_index"], raw_dir / "node-label.csv.gz"
    labels = np.loadtxt(labels_path, np.int64)
    parts = np.full((1, len(labels)), NO_PART, np.int8)
    for part, part_name in enumerate(PART_NAMES):
        parts[0, np.loadtxt(split_dir / f"{part_name}.csv.gz", np.int64)] = part
    class_names = create_class_names(int(metadata["num classes"]))
    return SingleGraph(Graph.from_edges(x, edges), labels, class_names, parts, has_declared_classes=True)
