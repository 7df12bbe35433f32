"""A fitted method with all that it needs to score a user's files."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import baselines
from benchmark import data
from benchmark.data.catalog import find_dataset
from benchmark.data.features.encoder import FeatureEncoder
from benchmark.data.predictions import Predictions
from benchmark.data.tabular.graph import create_dataframe_dataset
from benchmark.data.unlabelled import build_unlabelled_graph, read_unlabelled_graph
from benchmark.experiment.methods import find_method
from benchmark.prediction.explanation import Explanation, explain_node
from benchmark.prediction.inputs import compute_feature_means, list_inputs
from benchmark.sweep.scoring import get_threshold_metric, select_task_threshold
from decaf import storage
from decaf.errors import InputError
from decaf.graph import Graph
from decaf.method import Method

if TYPE_CHECKING:
    import pandas as pd

    # A dataset's name or path, or the tables of its nodes and its edges.
    GraphSource = str | os.PathLike[str] | tuple[pd.DataFrame, pd.DataFrame]

_ENCODER_PREFIX = "encoder."


@dataclass(frozen=True, eq=False)
class Predictor:
    """A model that takes a user's columns and returns the user's labels. Create one with `fit` or `load`.

    Wherever a `source` is expected, it is a dataset's name or path, or a pair of DataFrames `(nodes, edges)`.

    Attributes:
        class_names: The name of each output. With two, the second is the positive class.
        encoder: Maps columns to features. None if the features are used as given.
        threshold: The probability above which the positive class is predicted. None means argmax.
        feature_means: [features] over the training nodes. None if `Method.save` wrote the file.
        file_settings: The dataset settings that selected the training files, such as `nodes_file`. They
            also apply to any other directory that has a file of that name.
    """

    method: Method
    class_names: tuple[str, ...]
    encoder: FeatureEncoder | None = None
    threshold: float | None = None
    feature_means: np.ndarray | None = None
    file_settings: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if len(self.class_names) != (class_count := self.method.num_classes):
            raise ValueError(f"class_names must have {class_count} entries, not {len(self.class_names)}.")
        if self.threshold is not None and not (class_count == 2 and 0 <= self.threshold <= 1):
            raise ValueError(f"threshold needs two classes and a value from 0 to 1, not {self.threshold}.")

    @classmethod
    def fit(
        cls, method: Method, source: GraphSource, settings: Mapping[str, object] | None = None
    ) -> Predictor:
        """Train `method` on the split of its seed, as `benchmark run` does, but without a search.

        Args:
            settings: Dataset settings, such as `label_column`.
        """
        if isinstance(source, tuple):
            return cls.fit_dataset(method, create_dataframe_dataset(*source, settings), settings or {})
        return cls.fit_dataset(method, data.load(source, settings=settings), settings or {})

    @classmethod
    def fit_dataset(cls, method: Method, dataset: data.Dataset, settings: Mapping[str, object]) -> Predictor:
        """Train `method` on `dataset`, which was loaded with `settings`."""
        split = dataset.split(method.seed)
        task = split.task
        method.fit_task(task)
        probabilities = [method.compute_probabilities(part.graph)[part.index] for part in task.valid]
        part_means = [compute_feature_means(part.graph, part.index) for part in task.train]
        return cls(
            method,
            split.class_names[: task.num_classes],
            split.encoder,
            select_task_threshold(task, probabilities, get_threshold_metric(dataset, task, method)),
            np.average(part_means, 0, [len(part.index) for part in task.train]).astype(np.float32),
            {key.lower(): str(value) for key, value in settings.items() if key.lower().endswith("_file")},
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Atomically write one `.npz` file without pickle, which the method's own `load` also reads."""
        header, state, arrays = self.method.to_stored_model()
        header |= {
            "class_names": self.class_names,
            "threshold": self.threshold,
            "file_settings": dict(self.file_settings),
        }
        if self.feature_means is not None:
            arrays["feature_means"] = self.feature_means
        if self.encoder is not None:
            header["encoder"], encoder_arrays = self.encoder.to_state()
            arrays |= {_ENCODER_PREFIX + name: array for name, array in encoder_arrays.items()}
        storage.write_model(Path(path), storage.StoredModel(header, state, arrays))

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], device: str = "auto", method: type[Method] | str | None = None
    ) -> Predictor:
        """Read a file that `save` or `Method.save` wrote. No code is imported because the file names it.

        Args:
            method: The model's class, its Python file or its installed name. Required unless it is built in.
        """
        path = Path(path)
        header, _, arrays = stored = storage.read_model(path)
        with storage.report_invalid_model(path):
            fitted = _resolve_method_class(header["method"], method, path).from_stored_model(
                stored, path, device
            )
            encoder_arrays = {
                name.removeprefix(_ENCODER_PREFIX): array
                for name, array in arrays.items()
                if name.startswith(_ENCODER_PREFIX)
            }
            return cls(
                fitted,
                tuple(map(str, header.get("class_names", range(fitted.num_classes)))),
                FeatureEncoder.from_state(header["encoder"], encoder_arrays) if "encoder" in header else None,
                header.get("threshold"),
                arrays.get("feature_means"),
                header.get("file_settings", {}),
            )

    def predict(self, source: GraphSource, settings: Mapping[str, object] | None = None) -> pd.DataFrame:
        """Return the columns `id`, `prediction` and `p_LABEL` for every node. No label is needed.

        Args:
            settings: Dataset settings that select files and columns, such as `nodes_file`.
        """
        return self.predict_graph(*self.read_graph(source, settings)).to_data_frame()

    def explain(
        self,
        source: GraphSource,
        node: object,
        top_count: int = 5,
        settings: Mapping[str, object] | None = None,
    ) -> Explanation:
        """Explain the prediction for the node whose id is `node`.

        Args:
            top_count: The maximum number of columns, and of neighbours, to list.
            settings: As for `predict`.
        """
        return self.explain_graph(*self.read_graph(source, settings), str(node), top_count)

    def read_graph(
        self,
        source: GraphSource,
        settings: Mapping[str, object] | None = None,
        data_directory: Path | None = None,
    ) -> tuple[list[str], Graph]:
        """Return the node ids of `source`, and its graph in the encoding of training.

        Args:
            settings: As for `predict`.
            data_directory: The directory of the built-in datasets; None for the default.
        """
        if isinstance(source, tuple):
            if self.encoder is None:
                raise InputError("The model was not trained on named columns, so it cannot read DataFrames.")
            return build_unlabelled_graph(*source, self.encoder, settings)
        spec = find_dataset(source)
        if spec.is_user_graph:
            path = Path(spec.name)
            # A name that leads out of the directory would select the training data again.
            file_settings = {
                key: name
                for key, name in self.file_settings.items()
                if (file := Path(os.path.normpath(path / name))).is_relative_to(path) and file.is_file()
            }
            return read_unlabelled_graph(path, self.encoder, {**file_settings, **(settings or {})})
        if self.encoder is not None:
            raise InputError(f"The model reads named columns, and the dataset {spec.name} has none.")
        if (graph := data.load(spec.name, data_directory, settings).split(self.method.seed).whole) is None:
            raise InputError(f"Prediction needs a dataset of one graph, and {spec.name} has several.")
        return _list_index_ids(graph), graph

    def predict_graph(self, node_ids: Sequence[str] | None, graph: Graph) -> Predictions:
        """Return the predictions for a result of `read_graph`. Without `node_ids`, the ids are indices."""
        node_ids = _list_index_ids(graph) if node_ids is None else node_ids
        return Predictions(
            node_ids, self.class_names, self.method.compute_probabilities(graph), self.threshold
        )

    def explain_graph(
        self, node_ids: Sequence[str], graph: Graph, node_id: str, top_count: int
    ) -> Explanation:
        """Return the explanation of the node `node_id` in a result of `read_graph`."""
        if node_id not in node_ids:
            raise InputError(f"No node has the id '{node_id}'. The first id is '{node_ids[0]}'.")
        predictions, node = self.predict_graph(node_ids, graph), node_ids.index(node_id)
        inputs = list(list_inputs(self.encoder, compute_feature_means(graph, np.array([node]))))
        means = self.feature_means
        if means is None:
            means = compute_feature_means(graph, np.arange(graph.num_nodes))
        return explain_node(self.method, graph, predictions, node, inputs, means, top_count)


def _list_index_ids(graph: Graph) -> list[str]:
    return list(map(str, range(graph.num_nodes)))


def _resolve_method_class(name: str, requested: type[Method] | str | None, path: Path) -> type[Method]:
    if requested is not None:
        return find_method(requested) if isinstance(requested, str) else requested
    if name not in baselines.methods():
        raise InputError(
            f"{path} holds a model of '{name}', which is not built in. Loading it runs that method's code: "
            "name its Python file or its installed name with --method (in Python, `method=`)."
        )
    return baselines.methods()[name]
