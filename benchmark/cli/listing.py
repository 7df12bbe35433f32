"""`benchmark list`: the names that other commands take."""

import json
from dataclasses import asdict
from typing import Annotated, Any

import typer

from benchmark.cli import options

_NEED_HEADINGS = {
    "environments": "several\nenvironments",
    "augmentation": "augmen-\ntation",
    "test_inputs": "test\ninputs",
    "test_time_training": "test-time\ntraining",
}


def list_names(
    as_json: options.Json = False,
    settings: Annotated[bool, typer.Option("--settings", help="Also print each method's settings.")] = False,
) -> None:
    """List the methods with their requirements, and the datasets, backbones, profiles and tables."""
    from tabulate import tabulate

    names = _collect_names()
    if as_json:
        print(json.dumps(names))
        return
    methods = [
        [method["name"], *("yes" if method["needs"][need] else "-" for need in _NEED_HEADINGS)]
        for method in names["methods"]
    ]
    print(tabulate(methods, ["method", *_NEED_HEADINGS.values()]), end="\n\n")
    for method in names["methods"]:
        if method["caveat"]:
            print("{name}: {caveat}".format_map(method))
        if settings:
            print(f"{method['name']}:", *(f"{key}={value}" for key, value in method["settings"].items()))
    datasets = [
        [entry["name"], entry["backbone"], " ".join(entry["settings"])] for entry in names["datasets"]
    ]
    print("\n" + tabulate(datasets, ["dataset", "default backbone", "settings"]), end="\n\n")
    print(tabulate([entry.values() for entry in names["tables"]], ["table", "subject"]), end="\n\n")
    for kind in ("backbones", "profiles"):
        print(f"{kind}:", *(entry["name"] for entry in names[kind]))


def _collect_names() -> dict[str, list[dict[str, Any]]]:
    from benchmark.data.catalog import DATASETS, OGB_DATASETS
    from benchmark.experiment.methods import find_method, get_method_names
    from benchmark.experiment.profiles import PROFILES
    from benchmark.report.tables import TABLES
    from decaf.settings import BACKBONES

    return {
        "methods": [
            {
                "name": method.name,
                "title": method.title,
                "citation": method.citation,
                "caveat": method.caveat,
                "needs": asdict(method.needs),
                "settings": {key: entry.default for key, entry in method.get_setting_specs().items()},
            }
            for method in map(find_method, get_method_names())
        ],
        "datasets": [
            {
                "name": spec.name,
                "title": spec.title,
                "backbone": spec.backbone,
                "settings": spec.resolve_settings({}),
            }
            for spec in (DATASETS | OGB_DATASETS).values()
        ],
        "backbones": [{"name": name} for name in BACKBONES],
        "profiles": [{"name": name} for name in PROFILES],
        "tables": [{"name": table.name, "title": table.title} for table in TABLES.values()],
    }
