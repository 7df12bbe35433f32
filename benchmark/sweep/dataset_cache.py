"""The datasets that a worker keeps loaded."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from benchmark import data
from benchmark.experiment.cell import sort_items
from benchmark.experiment.records import DatasetKey, DataVersion
from benchmark.sweep.jobs import Request

# A table visits up to four datasets twice: for its own methods, then for the controls.
MAX_DATASET_COUNT = 4


class DatasetCache:
    """The most recently used datasets. A `Trainer` keeps its device graphs for as long as they are here.

    Args:
        data_directory: Where the datasets' files are.
        split_count: The number of seeds whose splits are kept for each dataset.
    """

    def __init__(self, data_directory: Path, split_count: int) -> None:
        self._data_directory, self._split_count = data_directory, split_count
        self._datasets: dict[DatasetKey, data.Dataset] = {}

    def get_dataset(self, request: Request) -> data.Dataset:
        key = request.dataset_key
        if (dataset := self._datasets.pop(key, None)) is None:
            dataset = data.load(request.cell.dataset_spec.name, self._data_directory, dict(key.settings))
            dataset = replace(dataset, split=lru_cache(self._split_count)(dataset.split))
        self._datasets[key] = dataset
        self.evict_datasets(MAX_DATASET_COUNT)
        return dataset

    def evict_datasets(self, kept_count: int) -> None:
        """Drop all but the `kept_count` most recently used datasets."""
        while len(self._datasets) > kept_count:
            del self._datasets[next(iter(self._datasets))]


def get_data_version(dataset: data.Dataset) -> DataVersion:
    test_digests = {name: digest[:16] for name, digest in dataset.test_digests.items()}
    return DataVersion(dataset.digest[:16], sort_items(test_digests))
