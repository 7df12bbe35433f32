"""`benchmark merge`: combine the records of several output directories."""

from pathlib import Path
from typing import Annotated

import typer

from benchmark.cli import options
from decaf.errors import InputError


def merge_records(
    directories: Annotated[
        list[Path], typer.Argument(metavar="DIRECTORY...", help="The --out directories of other sweeps.")
    ],
    output_directory: options.OutputDirectory = options.LOCAL_RESULTS,
) -> None:
    """Add other directories' records to --out, except duplicate and superseded ones."""
    from benchmark.experiment.records import RecordStore

    for directory in directories:
        if not (directory / "records").is_dir():
            raise InputError(f"{directory} has no subdirectory named records.")
    store = RecordStore(output_directory)
    store.check_writable()
    added_count = sum(store.merge(RecordStore(directory)) for directory in directories)
    print(f"Added {added_count} records. {output_directory} now has {len(store)}.")
