"""`make gpu-check`: test and time one GPU, and write the figures to `gpu-check.md` and `gpu-check.json`."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import joblib
import typer

from benchmark.cli import options
from benchmark.cli.speed import Backbones, CompiledGraphCount, SamplingSeconds, create_request
from benchmark.speed.parts import compare_methods, compare_peers
from benchmark.speed.request import SpeedRequest
from benchmark.speed.scores import compare_scores
from decaf.errors import InputError, resolve_name

# The compiled peers run on the first two: a small, sparse graph and a large, dense one.
PEER_DATASETS = ("cora", "tolokers", "citeseer", "amazon-photo", "squirrel", "h-feat")
# The second has the several environments that some methods need.
METHOD_DATASETS = ("cora", "scm-covariate")
STAGES = ("tests", "peers", "methods", "scores")
REPOSITORY_DIRECTORY = Path(__file__).parents[2]
_MAX_TEST_PROCESS_COUNT = 12


def run_cuda_tests(request: SpeedRequest, log_path: Path) -> None:
    """Run the tests marked `cuda` in parallel processes, and write their output to `log_path`."""
    process_count = min(joblib.cpu_count(), _MAX_TEST_PROCESS_COUNT)
    command = [sys.executable, "-m", "pytest", "-m", "cuda", "-n", str(process_count), "-q", "--tb=short"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    if (index := request.workload.device.index) is not None:  # The tests use the first visible GPU.
        visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
        environment["CUDA_VISIBLE_DEVICES"] = (
            visible_devices.split(",")[index] if visible_devices else str(index)
        )
    with log_path.open("w") as log:
        process = subprocess.Popen(
            [*command, "--durations=10"], cwd=REPOSITORY_DIRECTORY, env=environment,
            stdout=log, stderr=subprocess.STDOUT, start_new_session=True,
        )  # fmt: skip
        try:
            process.wait(request.workers.get_remaining_seconds())
        except subprocess.TimeoutExpired as error:
            raise TimeoutError from error
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # Includes pytest's workers.
    lines = log_path.read_text().splitlines() or [""]
    request.report.add_note(f"Tests marked `cuda`: {lines[-1]}")
    for line in lines:
        if line.startswith(("FAILED ", "ERROR ")):
            request.report.add_failure("pytest", line)
    if process.returncode or " passed" not in lines[-1]:
        request.report.add_failure("pytest", f"exit status {process.returncode}, {lines[-1]}; see {log_path}")


def run_stages(request: SpeedRequest, stages: dict[str, Callable[[SpeedRequest], None]]) -> None:
    """Run `stages` in order. A failed stage does not stop the later ones, but the timeout does."""
    for name, run_stage in stages.items():
        start_time = time.perf_counter()
        try:
            with request.record_failure(f"Stage `{name}`"):
                run_stage(request)
        except TimeoutError:
            request.report.add_failure(f"Stage `{name}`", "reached --timeout, so no later stage ran")
            return
        request.report.add_note(f"Stage `{name}` took {time.perf_counter() - start_time:.0f} s.")


def check_gpu(
    stage_names: Annotated[
        list[str] | None, typer.Argument(metavar="[STAGE]...", help=f"{', '.join(STAGES)}. Default: all.")
    ] = None,
    output_directory: Annotated[
        Path, typer.Option("--out", file_okay=False, help="The directory for the report and the test log.")
    ] = options.LOCAL_RESULTS,
    device: options.Device = "cuda",
    dataset_names: options.Datasets = None,
    backbones: Backbones = None,
    sampling_seconds: SamplingSeconds = 0.2,
    compiled_graph_count: CompiledGraphCount = 2,
    timeout_seconds: Annotated[
        float, typer.Option("--timeout", metavar="S", min=0, help="Stop and fail after this many seconds.")
    ] = 460,
    data_directory: options.DataDir = None,
) -> None:
    """Run the CUDA tests, time the peers and every method, and compare scores with the CPU's.

    The exit status is 1 if anything failed. A missing dataset is reported and skipped.
    """
    stages: dict[str, Callable[[SpeedRequest], None]] = {
        "tests": partial(run_cuda_tests, log_path=output_directory / "gpu-check-tests.log"),
        "peers": partial(compare_peers, default_datasets=PEER_DATASETS),
        "methods": partial(compare_methods, default_datasets=METHOD_DATASETS, repeats_methods=False),
        "scores": compare_scores,
    }
    try:
        selected_names = [resolve_name(name, STAGES, "stage") for name in stage_names or STAGES]
        request = create_request(
            device, 1, sampling_seconds, data_directory, dataset_names, backbones, compiled_graph_count,
            report_path=output_directory / "gpu-check.md", timeout_seconds=timeout_seconds,
        )  # fmt: skip
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(options.BAD_INPUT) from error
    output_directory.mkdir(parents=True, exist_ok=True)
    with request.workers:
        run_stages(request, {name: stages[name] for name in selected_names})
    print(request.report.format_markdown())
    raise typer.Exit(1 if request.report.failures else 0)


if __name__ == "__main__":
    typer.run(check_gpu)
