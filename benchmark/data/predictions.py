"""Every node's prediction, with the user's ids and labels, as a table or a CSV file."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmark.csv_output import write_csv_rows
from decaf.errors import InputError
from decaf.files import open_output_file
from decaf.metrics import predict_classes

if TYPE_CHECKING:
    import pandas as pd

LEADING_COLUMNS = ("id", "prediction")


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's output on one graph, in the columns `id`, `prediction`, and `p_LABEL` for each class.

    Attributes:
        node_ids: The user's ids in node order.
        class_names: The name of each column of `probabilities`.
        probabilities: [nodes, classes].
        threshold: With two classes, the probability above which the second is predicted. None means argmax.
    """

    node_ids: Sequence[str]
    class_names: Sequence[str]
    probabilities: np.ndarray
    threshold: float | None = None

    @property
    def classes(self) -> np.ndarray:
        """Each node's predicted index [nodes] in `class_names`."""
        return predict_classes(self.probabilities, self.threshold)

    @property
    def column_names(self) -> list[str]:
        return [*LEADING_COLUMNS, *(f"p_{name}" for name in self.class_names)]

    def to_data_frame(self) -> pd.DataFrame:
        """Return one row for each node."""
        import pandas as pd

        columns = (self.node_ids, np.array(self.class_names, object)[self.classes], *self.probabilities.T)
        return pd.DataFrame(dict(zip(self.column_names, columns, strict=True)))

    def write_csv(self, path: Path) -> None:
        """Atomically write one row for each node to `path`, with six significant digits."""
        rows = (
            (node_id, self.class_names[label], *[f"{value:.6g}" for value in row.tolist()])
            for node_id, label, row in zip(
                self.node_ids, self.classes.tolist(), self.probabilities, strict=True
            )
        )
        try:
            with open_output_file(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as text_file:
                write_csv_rows(text_file, chain([self.column_names], rows))
        except BrokenPipeError:
            raise
        except OSError as error:
            raise InputError(f"Cannot write the predictions to {path}: {error.strerror}.") from error
