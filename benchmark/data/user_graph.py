"""Create the dataset of a user's graph: select its split and positive class, check it, and describe it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from benchmark.data.dataset import UNLABELLED, Dataset, Split
from benchmark.data.description import DatasetDescription, Provenance
from benchmark.data.leave_out import EXTRA_TEST_PARTS, NO_PART, PART_NAMES, TRAIN, VALID
from benchmark.data.single_graph import SingleGraph
from decaf.errors import InputError

COLUMN_SPLIT_PREFIX = "column:"
_SPLITS = ("given", "stratified", "leave-out")


def parse_split_setting(settings: Mapping[str, Any], has_given_split: bool) -> str:
    """Return the setting `split`. Its default is `given` if the graph has a split, else `stratified`."""
    split = settings.get("split", "given" if has_given_split else "stratified").strip().lower()
    if split not in _SPLITS and not split.startswith(COLUMN_SPLIT_PREFIX):
        raise InputError(
            f"Setting 'split' must be one of {', '.join(_SPLITS)} or column:NAME, not '{split}'."
        )
    return split


def _check_parts(graph: SingleGraph, parts: np.ndarray, context: str) -> None:
    """Check one given split `parts` [nodes], in which unlabelled nodes have no part."""
    classes = {name: np.unique(graph.labels[parts == part]) for part, name in enumerate(PART_NAMES)}
    for name, labels in classes.items():
        if not len(labels):
            raise InputError(
                f"{context}: the part '{name}' has no labelled node. Provide train, valid and test nodes, "
                "or use --set split=stratified."
            )
    if len(classes["train"]) == 1:
        class_name = graph.class_names[classes["train"][0]][:40]
        raise InputError(
            f"{context}: '{class_name}' is the only class among the training nodes; expected at least two."
        )
    for name, labels in classes.items():
        if not np.isin(labels, classes["train"]).any():
            raise InputError(
                f"{context}: no class of the part '{name}', such as '{graph.class_names[labels[0]][:40]}', "
                "occurs in training. Check the split and the spelling of the labels, or select another "
                "column with --set label_column=NAME."
            )


def _select_positive_label(graph: SingleGraph, name: str, requested_name: str | None) -> int | None:
    """Return the label of the positive class, from the training and validation nodes of the first split."""
    # The class counts of a drawn split's parts are the same for every seed.
    is_task_node = np.isin(graph.draw_parts(0), (TRAIN, VALID))
    labels, counts = np.unique(graph.labels[is_task_node], return_counts=True)
    if requested_name is None:
        return int(labels[0] if counts[0] < counts[1] else labels[1]) if len(labels) == 2 else None
    if len(labels) != 2:
        raise InputError(f"'positive_class' needs two classes, but {name} has {len(labels)}.")
    class_names = [graph.class_names[label] for label in labels]
    key = re.sub(r"^(-?\d+)\.0+$", r"\1", requested_name.strip()).casefold()
    for label, class_name in zip(labels, class_names, strict=True):
        if key == class_name.casefold():
            return int(label)
    raise InputError(
        f"Setting 'positive_class' must be '{class_names[0]}' or '{class_names[1]}', not '{requested_name}'."
    )


def _describe_split(graph: SingleGraph, split: Split, name: str, split_name: str) -> DatasetDescription:
    parts = {"train": split.task.train, "valid": split.task.valid, "test": [split.test[""]]}
    parts |= {part_name: [split.test[part_name]] for part_name in EXTRA_TEST_PARTS if part_name in split.test}
    class_counts = {}
    for part_name, nodes in parts.items():
        labels = np.concatenate([entry.labels for entry in nodes])
        class_counts[part_name] = tuple(np.bincount(labels, minlength=len(split.class_names)).tolist())
    return DatasetDescription(
        **asdict(graph.provenance or Provenance()),
        name=name,
        node_count=graph.graph.num_nodes,
        edge_count=graph.graph.num_edges,
        feature_count=split.task.num_features,
        split=split_name,
        class_names=split.class_names,
        class_counts=class_counts,
        unlabelled_count=int((graph.labels == UNLABELLED).sum()),
        environment_count=len(split.task.train),
        positive_class=split.class_names[1] if split.task.num_classes == 2 else None,
    )


def create_user_dataset(graph: SingleGraph, name: str, settings: Mapping[str, Any]) -> Dataset:
    """Create the dataset of a user's graph.

    Args:
        graph: The reader's output.
        name: The dataset's name.
        settings: The dataset's resolved settings.

    Raises:
        InputError: A setting does not fit the graph, or the split cannot be trained on or scored.
    """
    split_name = parse_split_setting(settings, graph.parts is not None)
    if settings["grouping"] and split_name != "leave-out":
        raise InputError(f"'grouping' applies only to split=leave-out, but {name} has split={split_name}.")
    if split_name in ("stratified", "leave-out"):
        graph = replace(graph, parts=None, is_stratified=split_name == "stratified")
        graph.check_class_sizes(name)
    elif graph.parts is None:
        raise InputError(f"{name} has no split column or masks for split={split_name}.")
    else:
        given_parts = np.where(graph.labels == UNLABELLED, NO_PART, graph.parts)
        for index, parts in enumerate(given_parts):
            _check_parts(graph, parts, f"{name}, split {index}" if len(given_parts) > 1 else name)
        graph = replace(graph, parts=given_parts)
    graph = replace(graph, positive_label=_select_positive_label(graph, name, settings.get("positive_class")))
    dataset = graph.create_dataset(name, settings["inductive"], settings["grouping"])
    return replace(dataset, description=_describe_split(graph, dataset.split(0), name, split_name))
