"""The options and exit statuses that commands share."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from decaf.configurable import METRICS
from decaf.device import parse_device
from decaf.errors import InputError, resolve_name

if TYPE_CHECKING:
    from benchmark.sweep.fill import Resources

BAD_INPUT, INCOMPLETE, INTERRUPTED = 2, 3, 130
LOCAL_RESULTS = Path("results/local")
PUBLISHED_RESULTS = Path(__file__).parents[2] / "results" / "published"

DatasetName = Annotated[
    str,
    Option(
        "--dataset", metavar="D", help="A name, an .npz file, or a directory with nodes.csv and edges.csv."
    ),
]
Datasets = Annotated[
    list[str] | None, Option("--dataset", metavar="D", help="Only this dataset. May be repeated.")
]
Backbone = Annotated[
    str | None,
    Option(
        "--backbone",
        metavar="B",
        help="sgc, gcn, gat or h2gcn. Default: the paper's for the dataset, or gcn.",
    ),
]
ProfileName = Annotated[str, Option("--profile", metavar="P", help="smoke, standard, paper, or a TOML file.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
ReuseStale = Annotated[
    bool, Option("--reuse-stale", help="Keep the records of other training code, instead of training again.")
]
Predictions = Annotated[
    Path | None,
    Option(
        "--predictions", dir_okay=False, help="Write every node's predicted class and probabilities as CSV."
    ),
]
Metric = Annotated[
    str | None,
    Option(
        "--metric",
        metavar="NAME",
        help=f"The score that selects epochs, settings and methods, and is reported: {', '.join(METRICS)}.",
    ),
]
Device = Annotated[
    str, Option("--device", metavar="auto|cpu|cuda[:N]", callback=parse_device, help="Where to train.")
]
DataDir = Annotated[
    Path | None,
    Option(
        "--data-dir",
        file_okay=False,
        help="The datasets' directory. Default: DECAF_DATA, or the user's cache.",
    ),
]
OutputDirectory = Annotated[
    Path, Option("--out", file_okay=False, help="The directory for records, tables and figures.")
]


@dataclass(frozen=True)
class ProfileOptions:
    """The options that determine a cell's runs."""

    profile_name: ProfileName = "standard"
    seed_count: Annotated[
        int | None,
        Option("--seeds", metavar="N", min=1, max=1000, help="The number of seeds. Default: the profile's."),
    ] = None
    assignments: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="KEY=VALUE", help="Fix a setting, so that it is not searched. May be repeated."
        ),
    ] = None
    no_search: Annotated[bool, Option("--no-search", help="Use the default settings.")] = False


@dataclass(frozen=True)
class ResourceOptions:
    """The options that determine where runs train. The fields are those of `Resources`."""

    jobs: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="Worker processes. Default: 1 for `run`, else one per GPU or as cores and memory allow.",
        ),
    ] = None
    device: Device = "auto"
    threads: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="CPU threads for each worker. Default: the idle cores for `run` and `compare`, else 1.",
        ),
    ] = None
    concurrent_runs: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Runs that a worker interleaves. Default: 16 on a GPU, else 1."),
    ] = None
    memory: Annotated[
        float | None,
        Option(
            metavar="GB", min=0, max=1e6, help="Host memory for all workers. Default: the available memory."
        ),
    ] = None
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Train on the workers of this Dask scheduler.")
    ] = None
    data_directory: DataDir = None

    def create_resources(self, default_thread_count: int | None = 1) -> "Resources":
        """Return these options as `Resources`. A `default_thread_count` of None means the idle cores."""
        from benchmark.sweep.fill import Resources

        return replace(Resources(**vars(self)), threads=self.threads or default_thread_count)


def parse_assignments(assignments: Iterable[str], setting_names: Sequence[str]) -> dict[str, str]:
    """Return the values of `--set KEY=VALUE` by key. Each key must be one of `setting_names`."""
    values: dict[str, str] = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise InputError(f"--set expects KEY=VALUE, got '{assignment}'.")
        name = resolve_name(key, setting_names, "setting")
        if values.setdefault(name, value) != value:
            raise InputError(f"--set takes one value for {name}, got '{values[name]}' and '{value}'.")
    return values


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with each dataclass parameter replaced by the dataclass's fields, for Typer."""
    groups: dict[str, Any] = {}
    parameters = []
    for name, parameter in inspect.signature(command, eval_str=True).parameters.items():
        if is_dataclass(group := parameter.annotation):
            groups[name] = group
            parameters += [
                parameter.replace(name=field.name, annotation=field.type, default=field.default)
                for field in fields(group)
            ]
        else:
            parameters.append(parameter)

    @wraps(command)
    def call_command(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(**{field.name: arguments.pop(field.name) for field in fields(group)})
        command(**arguments)

    vars(call_command)["__signature__"] = inspect.Signature(parameters)
    call_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call_command
