import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest

from benchmark.data import load, sources
from benchmark.data.catalog import get_cache_directory
from benchmark.data.compression import compute_sha256
from benchmark.data.readers import elliptic
from decaf.errors import InputError
from tests.benchmark.data.files import write_elliptic, write_small_elliptic

IDS = [230425981, 230425980, 5530458]  # The first two are equal in float32.
X = np.random.default_rng(0).normal(size=(3, 165))


@pytest.fixture
def paths(tmp_path, monkeypatch):
    return write_small_elliptic(tmp_path / "data", monkeypatch)


def test_read_transactions_joins_steps_labels_and_edges_by_id(tmp_path):
    paths = write_elliptic(tmp_path, IDS, [7, 7, 9], X, ["1", "2", "unknown"], [(IDS[1], IDS[0])])
    header, *rows = paths[2].read_text().splitlines()
    paths[2].write_bytes("\r\n".join([header, *reversed(rows)]).encode())
    transactions = elliptic.read_transactions(*paths)
    assert (transactions.steps.tolist(), transactions.labels.tolist()) == ([7, 7, 9], [1, 0, -1])
    assert transactions.edges.tolist() == [[1], [0]] and np.array_equal(transactions.x, X.astype(np.float32))


@pytest.mark.parametrize(
    ("ids", "x", "last_class", "message"),
    [
        ([1, 2, 2], X, "1", "transaction 2 twice"),
        ([1, 3, 4], X, "1", "edgelist.csv names transaction 2"),
        ([1, 2, 3], X, "3", "the class '3'"),
        ([1, 2, 3], X[:, :90], "1", "features.csv is not in Elliptic's format"),
    ],
)
def test_invalid_file_raises_input_error(tmp_path, ids, x, last_class, message):
    with pytest.raises(InputError, match=message):
        elliptic.read_transactions(
            *write_elliptic(tmp_path, ids, [1] * 3, x, ["1", "2", last_class], [(1, 2)])
        )


def test_snapshots_are_steps_7_to_49_and_unknown_nodes_only_pass_messages(paths, tmp_path):
    split = load("elliptic", tmp_path / "data").split(0)
    assert (len(split.task.train), len(split.task.valid)) == (5, 5)
    assert list(split.test) == [str(step) for step in range(17, 50)]
    table = pd.read_csv(paths[0], header=None)
    for step, part in enumerate((*split.task.train, *split.task.valid, *split.test.values()), 7):
        np.testing.assert_allclose(part.graph.x, table[table[1] == step].iloc[:, 2:], rtol=1e-6)
        assert (part.index.tolist(), part.labels.tolist(), part.graph.num_edges) == ([0, 1, 3], [0, 1, 0], 4)


@pytest.mark.parametrize("suffix", [".gz", ".zip"])
def test_compressed_files_load_like_plain_files(paths, tmp_path, suffix):
    expected = load("elliptic", tmp_path / "data")
    for path in paths:
        compressed_path = path.with_name(path.name + suffix)
        if suffix == ".gz":
            compressed_path.write_bytes(gzip.compress(path.read_bytes(), compresslevel=1))
        else:
            with zipfile.ZipFile(compressed_path, "w") as archive:
                archive.writestr(f"__MACOSX/._{path.name}", "metadata")
                archive.write(path, f"dataset/{path.name}")
        assert compute_sha256(compressed_path) == compute_sha256(path)
        path.unlink()
    actual = load("elliptic", tmp_path / "data")
    assert (actual.digest, actual.test_digests) == (expected.digest, expected.test_digests)
    compressed_path.write_bytes(compressed_path.read_bytes()[:-30])
    with pytest.raises(InputError, match=f"classes.csv{suffix} is not in Elliptic's"):
        load("elliptic", tmp_path / "data")


def test_counts_are_checked(paths, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "ELLIPTIC_COUNTS", sources.GraphCounts(245, 200, 2, 165))
    with pytest.raises(InputError, match="expected 200 edges, found 196"):
        load("elliptic", tmp_path / "data")


def test_cache_is_used_unless_stale_corrupt_or_other_format(paths, tmp_path, monkeypatch):
    reads, read = [], elliptic.read_transactions
    monkeypatch.setattr(elliptic, "read_transactions", lambda *paths: reads.append(1) or read(*paths))

    def get_digest_and_read_count():
        return load("elliptic", tmp_path / "data").digest, len(reads)

    digest, _ = get_digest_and_read_count()
    assert get_digest_and_read_count() == (digest, 1) and sorted((tmp_path / "data").glob("*/*")) == sorted(
        paths
    )
    [cache_path] = get_cache_directory().rglob("*.npz")
    content = bytearray(cache_path.read_bytes())
    content[len(content) // 2] ^= 1
    cache_path.write_bytes(content)
    assert get_digest_and_read_count() == get_digest_and_read_count() == (digest, 2)
    monkeypatch.setattr(elliptic, "CACHE_FORMAT", elliptic.CACHE_FORMAT + 1)
    assert get_digest_and_read_count() == (digest, 3)
    paths[2].write_text(paths[2].read_text().replace("unknown", "2"))
    assert get_digest_and_read_count()[0] != digest


def test_unwritable_cache_is_ignored(paths, tmp_path, monkeypatch):
    expected = load("elliptic", tmp_path / "data").digest
    monkeypatch.setenv("XDG_CACHE_HOME", str(paths[0]))
    assert load("elliptic", tmp_path / "data").digest == expected
