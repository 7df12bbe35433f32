"""The files that `run` and `compare` write from the selected model."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from benchmark.cli import options
from decaf.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from benchmark.experiment.cell import Cell
    from benchmark.experiment.profiles import Profile
    from benchmark.experiment.records import Record
    from benchmark.sweep.fill import Resources


@dataclass(frozen=True)
class ExportOptions:
    """The paths of the files, each None unless it was requested."""

    predictions_path: options.Predictions = None
    model_path: Annotated[
        Path | None,
        Option("--save", dir_okay=False, help="Write the first seed's model, for `predict` and `explain`."),
    ] = None

    @property
    def is_requested(self) -> bool:
        return any(vars(self).values())

    def check_paths(
        self,
        cells: "Sequence[Cell]",
        profile: "Profile",
        profile_name: str,
        resources: "Resources",
        output_directory: Path,
    ) -> None:
        """Raise `InputError` if a file cannot be written, or would replace one that the command reads.

        Args:
            cells: The cells to train, on one dataset.
            profile_name: The value of `--profile`, which may be a file.
            output_directory: The parent of the records.
        """
        from benchmark.cli import outputs

        spec = cells[0].dataset_spec
        if self.predictions_path and "" not in spec.test_names:
            raise InputError(f"--predictions needs a dataset of one graph, and {spec.name} has several.")
        input_paths = chain(
            outputs.list_dataset_files(spec, profile.fixed, resources.data_directory),
            outputs.list_source_files(name for cell in cells for name in (cell.method, *cell.backbones)),
            filter(Path.is_file, [Path(profile_name)]),
            output_directory.glob("records/**/*.jsonl"),
        )
        outputs.check_output_paths(
            {"--predictions": self.predictions_path, "--save": self.model_path}, input_paths
        )

    def write_files(self, cell: "Cell", record: "Record", resources: "Resources") -> None:
        """Repeat the run of `record`, since records store no weights, and write the requested files."""
        from benchmark import data
        from benchmark.prediction import Predictor
        from benchmark.sweep.worker import create_method

        dataset = data.load(cell.dataset_spec.name, resources.data_directory, record.data_settings)
        method = create_method(cell, record.run_key, resources.device)
        predictor = Predictor.fit_dataset(method, dataset, record.data_settings)
        if self.model_path:
            predictor.save(self.model_path)
        if self.predictions_path:
            graph = dataset.split(record.seed).whole
            assert graph is not None
            predictor.predict_graph(dataset.node_ids, graph).write_csv(self.predictions_path)
