"""One cell's result, as `run` and `compare` print it."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import fmean, stdev
from typing import Any

from benchmark.cli.details import create_details, format_details
from benchmark.cli.options import BAD_INPUT, INCOMPLETE
from benchmark.experiment.cell import Cell
from benchmark.experiment.outcome import Outcome
from benchmark.experiment.profiles import Profile
from benchmark.experiment.search import Search
from benchmark.experiment.status import Status
from benchmark.report.reference import get_paper_cell, get_published_cell
from benchmark.sweep.costs import format_run_count
from benchmark.sweep.fill import SweepResult
from decaf.configurable import METRICS, get_headline_metric

_WARNINGS = {
    "reached_epoch_limit": "reached the epoch limit",
    "predicts_one_class": "predict nearly one class",
}


def get_exit_status(sweep: SweepResult) -> int:
    if any(record.status == Status.FAILED for record in sweep.read_failures):
        return BAD_INPUT
    return INCOMPLETE if any(outcome.status != Status.OK for outcome in sweep.outcomes.values()) else 0


def _compute_statistics(outcome: Outcome, metric: str, test: str | None = None) -> dict[str, Any]:
    scores = list(outcome.scores(test, metric).values())
    return {
        "mean": fmean(scores) if scores else None,
        "std": stdev(scores) if len(scores) > 1 else None,
        "scores": scores,
    }


def get_profile_metric(cell: Cell, profile: Profile) -> str:
    """Return the headline metric of `cell` under `profile`."""
    return get_headline_metric(dict(Search.from_cell(cell, profile).candidates[0].settings))


def create_summary(cell: Cell, profile: Profile, sweep: SweepResult) -> dict[str, Any]:
    """Return the object that `--json` prints."""
    method, spec, outcome = cell.method_class, cell.dataset_spec, sweep.outcomes[cell]
    new_records = [record for record in sweep.new_records if record.method == method.name]
    metric = get_profile_metric(cell, profile)

    def get_reference_scores(test: str) -> dict[str, Any]:
        if metric != "macro_f1":  # The only metric of the reference tables.
            return {}
        reference_scores: dict[str, Any] = {}
        for source, get_cell in (("paper", get_paper_cell), ("published", get_published_cell)):
            printed = get_cell(spec.name, cell.backbone_names[0], method.name, test)
            reference_scores[source] = printed.score
            # Some tables, such as Facebook's, give only the backbone that validation selected.
            if not printed.score and (printed := get_cell(spec.name, "best", method.name, test)).score:
                reference_scores[f"{source}_best_backbone"] = printed.score
            if printed.protocol:
                reference_scores[f"{source}_protocol"] = printed.protocol
        return reference_scores

    first_record = outcome.records[0] if outcome.records else None
    tests = [name for name in first_record.test if name] if first_record else []
    return {
        "method": method.name,
        "dataset": spec.name,
        "backbone": cell.backbone_names[0] if method.uses_backbone else None,
        "profile": profile.name,
        "status": outcome.status,
        "reason": outcome.reason,
        "metric": metric,
        **_compute_statistics(outcome, metric),
        "seeds": [record.seed for record in outcome.records],
        **get_reference_scores(""),
        "tests": {
            name: _compute_statistics(outcome, metric, name) | get_reference_scores(name) for name in tests
        },
        **create_details(outcome.records, metric),
        "missing_tests": outcome.missing_tests,
        "is_stale": outcome.is_stale,
        "settings": outcome.settings | (first_record.data_settings if first_record else {}),
        "choices": [record.choices for record in outcome.records],
        "reached_epoch_limit": [record.reached_epoch_limit for record in outcome.records],
        "predicts_one_class": [record.predicts_one_class for record in outcome.records],
        "trainings": len(new_records),
        "epochs": sum(record.epochs for record in new_records),
        "train_seconds": round(sum(record.train_seconds for record in new_records), 3),
        "caveat": method.caveat,
    }


def _format_score(mean: float, std: float | None) -> str:
    return f"{mean:.2f}" if std is None else f"{mean:.2f} ± {std:.2f}"


def _format_with_references(result: dict[str, Any]) -> str:
    if result["mean"] is None:
        return "undefined, since the test nodes have only one class"
    references = [
        f"{key.replace('_best_backbone', ', best backbone')} {_format_score(*score)}"
        for key, score in result.items()
        if key.removesuffix("_best_backbone") in ("paper", "published") and score
    ]
    return _format_score(result["mean"], result["std"]) + (
        f"  ({'; '.join(references)})" if references else ""
    )


def format_summary(result: dict[str, Any]) -> Iterator[str]:
    """Yield the lines of text for a result of `create_summary`."""
    backbone = f" with {result['backbone']}" if result["backbone"] else ""
    yield f"{result['method']} on {result['dataset']}{backbone}, profile {result['profile']}"
    if result["status"] != Status.OK:
        yield "{status}: {reason}".format_map(result)
    if result["seeds"]:
        yield f"test {METRICS[result['metric']]}: {_format_with_references(result)}"
        yield "by seed: " + " ".join(f"{score:.2f}" for score in result["scores"])
        for name, test in result["tests"].items():
            yield f"  {name}: {_format_with_references(test)}"
        for name, file in result["missing_tests"].items():
            yield f"  {name}: not scored, missing {file}"
        protocols = (part.get("published_protocol") for part in (result, *result["tests"].values()))
        for protocol in dict.fromkeys(filter(None, protocols)):
            yield f"published under: {protocol}"
        yield from format_details(result)
        yield "settings: " + " ".join(f"{key}={value}" for key, value in result["settings"].items())
        yield "{}, {epochs} epochs, {train_seconds:.1f} s".format(
            format_run_count(result["trainings"]), **result
        )
    for field, text in _WARNINGS.items():
        if count := result[field].count(True):
            yield f"warning: {count} of {len(result[field])} seeds {text}"
    if result["caveat"]:
        yield "note on {method}: {caveat}".format_map(result)
