"""The test scores beyond the headline: by metric, by class and by environment."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from tabulate import tabulate

from benchmark.experiment.records import Record
from decaf.configurable import METRICS
from decaf.metrics import compute_class_scores

# Larger tables are left to `--json`.
MAX_PRINTED_CLASSES, MAX_PRINTED_CONFUSION_CLASSES = 50, 10
_TITLES = METRICS | {"calibration_error": "calibration error"}


def create_details(records: Sequence[Record], metric: str) -> dict[str, Any]:
    """Return the further keys of `--json` for one cell's `records`, whose headline is `metric`.

    Scores are means over the seeds. `confusion` sums the seeds, and `per_class` follows from it.
    """
    class_names, confusion = _pool_confusion_matrices(records)
    class_scores = compute_class_scores(confusion) | {"support": confusion.sum(1).tolist()}
    environments = _average_environments(records, metric)
    worst_name = min(environments, key=environments.__getitem__) if len(environments) > 1 else None
    return {
        "valid": _average_scores(record.valid for record in records),
        "test": _average_scores(record.test[name] for record in records for name in _list_tests(record)),
        "class_names": class_names,
        "positive_class": records[0].positive_class if records else None,
        "thresholds": [record.threshold for record in records],
        "per_class": {
            name: {key: values[index] for key, values in class_scores.items()}
            for index, name in enumerate(class_names)
        },
        "confusion": confusion.tolist(),
        "environments": environments,
        "worst_environment": None
        if worst_name is None
        else {"name": worst_name, "score": environments[worst_name]},
    }


def _list_tests(record: Record) -> list[str]:
    """Return the test sets that the headline averages over."""
    return [""] if "" in record.test else list(record.test)


def _average_scores(score_sets: Iterable[Mapping[str, float]]) -> dict[str, float]:
    values = defaultdict(list)
    for scores in score_sets:
        for name, score in scores.items():
            values[name].append(score)
    return {name: fmean(scores) for name, scores in values.items()}


def _average_environments(records: Sequence[Record], metric: str) -> dict[str, float]:
    """Return `metric` in each environment of the test nodes, or on each test graph, where it is defined."""
    groups = (record.environments if "" in record.test else record.test for record in records)
    return _average_scores(
        {name: scores[metric] for name, scores in group.items() if metric in scores} for group in groups
    )


def _pool_confusion_matrices(records: Sequence[Record]) -> tuple[list[str], np.ndarray]:
    """Return the class names and the summed counts. Seeds may order their classes differently."""
    matrices = [
        (record.class_names[: len(counts)] or list(map(str, range(len(counts)))), counts)
        for record in records
        for name in _list_tests(record)
        if (counts := record.confusion.get(name))
    ]
    class_names = list(dict.fromkeys(name for names, _ in matrices for name in names))
    total, index_by_name = (
        np.zeros((len(class_names),) * 2, np.int64),
        {n: i for i, n in enumerate(class_names)},
    )
    for names, counts in matrices:
        indices = [index_by_name[name] for name in names]
        total[np.ix_(indices, indices)] += counts
    return class_names, total


def format_details(result: Mapping[str, Any]) -> Iterator[str]:
    """Yield the text for a result that holds `metric`, `seeds` and the keys of `create_details`."""
    scores, metric, class_names = result["test"], result["metric"], result["class_names"]
    other_titles = {name: title for name, title in _TITLES.items() if name != metric and name in scores}
    yield "test " + ", ".join(f"{title} {scores[name]:.2f}" for name, title in other_titles.items())
    if worst := result["worst_environment"]:
        yield f"worst environment: {worst['name']}, {METRICS[metric]} {worst['score']:.2f}"
    if result["positive_class"]:
        thresholds = " ".join(f"{value:.3f}" for value in result["thresholds"] if value is not None)
        rule = f", predicted above a probability of {thresholds} (by seed, chosen on validation)"
        yield f"positive class: {result['positive_class']}{rule * bool(thresholds)}"
    if len(class_names) > MAX_PRINTED_CLASSES:
        yield f"--json has the scores and the confusion matrix of the {len(class_names)} classes"
    elif class_names:
        predicted_names = class_names if len(class_names) <= MAX_PRINTED_CONFUSION_CLASSES else []
        rows = [
            [
                name,
                *(f"{entry[key]:.2f}" for key in ("precision", "recall", "f1")),
                entry["support"],
                *counts[: len(predicted_names)],
            ]
            for (name, entry), counts in zip(result["per_class"].items(), result["confusion"], strict=True)
        ]
        if (seed_count := len(result["seeds"])) > 1:
            yield f"test nodes by class, summed over {seed_count} seeds:"
        headers = ["class", "precision", "recall", "F1", "nodes", *(f"as {name}" for name in predicted_names)]
        yield _format_table(headers, rows)


def format_method_scores(results: Sequence[Mapping[str, Any]], metric: str) -> str:
    """Return a table of the validation `metric` and further test scores, with a row for each of `results`."""
    positive_class = results[0]["positive_class"]
    class_keys = ("precision", "recall") if positive_class else ()
    other_metrics = [name for name in ("macro_f1", "average_precision") if name != metric]
    headers = [
        "method",
        f"validation {METRICS[metric]}",
        *(f"test {METRICS[name]}" for name in other_metrics),
    ]
    headers += [f"{positive_class} {key}" for key in class_keys]
    rows = []
    for result in results:
        values = [result["valid"].get(metric), *map(result["test"].get, other_metrics)]
        values += [result["per_class"].get(positive_class, {}).get(key) for key in class_keys]
        rows.append([result["method"], *("–" if value is None else f"{value:.2f}" for value in values)])
    return _format_table(headers, rows)


def _format_table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return tabulate(rows, headers, disable_numparse=True, colalign=["left"] + ["right"] * (len(headers) - 1))
