"""Synthetic records, so that reports are tested without training."""

import zlib

import numpy as np
import pytest

from benchmark.data.catalog import find_dataset
from benchmark.experiment.profiles import Profile
from benchmark.experiment.records import DataVersion, Record, RecordStore
from benchmark.experiment.search import Search


def _draw_score(cell, test, seed):
    return np.random.default_rng(zlib.crc32(repr((cell, test, seed)).encode())).uniform(40, 80)


def _add_cell_records(
    store, cells, profile, score=_draw_score, seeds=None, missing=None, digest="digest", **fields
):
    """Record `score(cell, test, seed)` for each cell's last candidate, which wins on validation."""
    for cell in cells:
        search = Search.from_cell(cell, profile)
        tests = [test for test in find_dataset(cell.dataset).test_names if test not in (missing or {})]
        data = DataVersion(digest, tuple(sorted((test, "digest") for test in tests)))
        *other_candidates, best_candidate = search.candidates
        runs = [(candidate, 0, 1) for candidate in other_candidates]
        runs += [(best_candidate, seed, 2) for seed in seeds or range(profile.seed_count)]
        for candidate, seed, valid in runs:
            results = {
                "valid": {"macro_f1": valid},
                # The other candidates have the best test scores, which must not affect selection.
                "test": {test: {"macro_f1": score(cell, test, seed) if valid == 2 else 99} for test in tests},
                "choices": {"effect_space": "logit" if seed else "probability"}
                if "decaf" in cell.method
                else {},
                "missing_tests": missing or {},
                "device": "cpu",
                "code_digest": search.code_digest,
            }
            store.add(Record.from_run_key(search.create_run_key(data, candidate, seed), **results | fields))


@pytest.fixture
def add_cell_records():
    return _add_cell_records


@pytest.fixture
def store():
    return RecordStore()


@pytest.fixture
def profile():
    return Profile("trial", seed_count=3, search="none")
