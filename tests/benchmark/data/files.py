"""Writers of generated content in the upstream formats."""

from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.io import savemat

from benchmark.data import sources
from benchmark.data.sources import GraphCounts

INPUTS = Path(__file__).parent / "tabular/inputs"


def to_dense(x):
    return x.toarray() if sp.issparse(x) else x


def get_edge_set(graph):
    return set(zip(*(end.tolist() for end in sp.triu(graph.adjacency).nonzero()), strict=True))


def draw_random_edges(rng, nodes, count, skew=0.0):
    """Return exactly `count` distinct pairs [count, 2]. A positive skew makes the degrees log-normal."""
    weights = rng.lognormal(0, skew, nodes)
    candidates = np.sort(rng.choice(nodes, (2 * count + 50, 2), p=weights / weights.sum()), axis=1)
    keys = np.unique(candidates[candidates[:, 0] < candidates[:, 1]] @ [nodes, 1])
    return np.stack(np.divmod(rng.choice(keys, count, replace=False), nodes), axis=1)


def write_school(path, edges, info):
    path.parent.mkdir(parents=True, exist_ok=True)
    directed = sp.csc_matrix((np.ones(len(edges)), np.transpose(edges)), shape=(len(info), len(info)))
    savemat(path, {"A": directed + directed.T, "local_info": np.array(info, np.uint16)}, do_compression=True)


def write_random_school(data_dir, name, values=(6, 3, 200, 200, 100, 20, 3000)):
    nodes, edges = sources.SCHOOL_COUNTS[name][:2]
    rng = np.random.default_rng(list(name.encode()))
    info = rng.integers(0, values, (nodes, 7))
    write_school(data_dir / "facebook100" / f"{name}.mat", draw_random_edges(rng, nodes, edges, 0.8), info)


def write_small_facebook(data_dir, monkeypatch):
    for name in sources.SCHOOL_COUNTS:
        monkeypatch.setitem(sources.SCHOOL_COUNTS, name, GraphCounts(40, 60))
        write_random_school(data_dir, name, (3, 3, 9, 9, 5, 4, 200))


def write_elliptic(data_dir, ids, steps, x, classes, edges):
    paths = [data_dir / file.path for file in sources.ELLIPTIC_FILES]
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    with paths[0].open("w") as file:
        for transaction, step, row in zip(ids, steps, x, strict=True):
            file.write(f"{transaction},{step},{','.join(map(repr, row.tolist()))}\n")
    paths[1].write_text("txId1,txId2\n" + "".join(f"{a},{b}\n" for a, b in edges))
    paths[2].write_text("txId,class\n" + "".join(f"{i},{c}\n" for i, c in zip(ids, classes, strict=True)))
    return paths


def write_random_elliptic(data_dir):
    """Write 49 steps with the node and edge counts of `ELLIPTIC_COUNTS`."""
    nodes, edges = sources.ELLIPTIC_COUNTS[:2]
    rng = np.random.default_rng(0)
    ids, index = 230_000_001 + rng.permutation(nodes), np.arange(nodes)
    payments = np.concatenate([np.stack([ids[:-gap], ids[gap:]], 1) for gap in (49, 98)])[:edges]
    classes = np.array(["2", "1", "unknown", "2", "unknown"])[index // 49 % 5]
    return write_elliptic(data_dir, ids, index % 49 + 1, rng.normal(size=(nodes, 165)), classes, payments)


def write_small_elliptic(data_dir, monkeypatch):
    monkeypatch.setattr(sources, "ELLIPTIC_COUNTS", GraphCounts(49 * 5, 49 * 4, 2, 165))
    return write_random_elliptic(data_dir)


def write_heterophilous(path, counts=(30, 40, 3, 4), **overrides):
    """Write the format of heterophilous-graphs. An override of None omits that array."""
    rng = np.random.default_rng(0)
    nodes, edges, classes, features = counts
    parts = np.stack([rng.permutation(nodes) % 3 for _ in range(2)])
    arrays = {
        "node_features": rng.normal(size=(nodes, features)).astype(np.float32),
        "node_labels": np.arange(nodes) % classes,
        "edges": draw_random_edges(rng, nodes, edges),
    }
    arrays |= {f"{name}_masks": parts == part for part, name in enumerate(("train", "val", "test"))}
    arrays = {key: value for key, value in (arrays | overrides).items() if value is not None}
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **arrays)
    return arrays
