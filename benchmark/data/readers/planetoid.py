"""Cora and Citeseer, in the pickled files of Yang, Cohen and Salakhutdinov (2016)."""

import pickle
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmark.data.compression import compute_sha256
from benchmark.data.dataset import UNLABELLED
from benchmark.data.single_graph import SingleGraph, create_class_names
from decaf.errors import InputError
from decaf.graph import Graph


def read_planetoid(paths: Sequence[Path], hashes: Sequence[str | None]) -> SingleGraph:
    """Read a Planetoid dataset. Unpickling can execute code, so all hashes are verified first.

    Args:
        paths: The files allx, ally, tx, ty, graph and test.index, in this order.
        hashes: The expected SHA-256 of each.
    """
    for path, expected in zip(paths, hashes, strict=True):
        if (actual := compute_sha256(path)) != expected:
            raise InputError(f"{path}: expected SHA-256 {expected}, found {actual}. Delete or replace it.")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Old module paths.
        allx, ally, tx, ty, neighbours = (pickle.loads(p.read_bytes(), encoding="latin1") for p in paths[:-1])
    # Citeseer's test index skips 15 nodes, which therefore have neither features nor a label.
    node_indices = np.concatenate([np.arange(allx.shape[0]), np.loadtxt(paths[-1], dtype=int, ndmin=1)])
    node_count = node_indices.max() + 1
    rows = sp.vstack([allx, tx], format="coo")
    x = sp.csr_array((rows.data, (node_indices[rows.row], rows.col)), shape=(node_count, rows.shape[1]))
    labels = np.full(node_count, UNLABELLED)
    labels[node_indices] = np.vstack([ally, ty]).argmax(1)
    edges = np.array([(node, other) for node, others in neighbours.items() for other in others])
    return SingleGraph(Graph.from_edges(x, edges.T), labels, create_class_names(ally.shape[1]))
