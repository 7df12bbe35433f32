"""The file format of a fitted model: one `.npz` archive with a JSON header and plain arrays."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from decaf.errors import InputError, summarize_error
from decaf.files import open_output_file

# Format 2 adds arrays that are not weights. A file without any is written as format 1.
FORMAT_VERSION = 2
_STATE_PREFIX = "nets."


class StoredModel(NamedTuple):
    """The content of a model file.

    Attributes:
        header: JSON values, among them `method`, `revision`, `options`, `sizes` and `choices`.
        state: the state dictionary of the method's `nets`.
        arrays: further arrays by name, such as those of a feature encoder.
    """

    header: dict[str, Any]
    state: dict[str, Tensor]
    arrays: dict[str, np.ndarray]


def write_model(path: Path, model: StoredModel) -> None:
    """Atomically write `model` to `path`."""
    header = {"format": FORMAT_VERSION if model.arrays else 1, **model.header}
    arrays: dict[str, Any] = {
        _STATE_PREFIX + name: tensor.numpy(force=True) for name, tensor in model.state.items()
    }
    arrays |= model.arrays
    with open_output_file(path) as file:
        np.savez(file, header=json.dumps(header), **arrays)


def read_model(path: Path) -> StoredModel:
    """Return what `write_model` wrote to `path`.

    Raises:
        InputError: the file is unreadable, is not a model, or has a later format.
    """
    try:
        with zipfile.ZipFile(path), np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        header = json.loads(str(arrays.pop("header")))
        is_later_format = header["format"] > FORMAT_VERSION
        state_names = [name for name in arrays if name.startswith(_STATE_PREFIX)]
        state = {name.removeprefix(_STATE_PREFIX): torch.tensor(arrays.pop(name)) for name in state_names}
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from error
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a saved model, or is damaged: {error}") from error
    if is_later_format:
        raise InputError(f"{path} has format {header['format']}; this release reads up to {FORMAT_VERSION}.")
    return StoredModel(header, state, arrays)


@contextmanager
def report_invalid_model(path: Path) -> Iterator[None]:
    """Raise `InputError` if the block fails on a missing or malformed entry of the model file `path`."""
    try:
        yield
    except (InputError, torch.OutOfMemoryError):
        raise
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"The model in {path} does not fit its method: {summarize_error(error)}") from error
