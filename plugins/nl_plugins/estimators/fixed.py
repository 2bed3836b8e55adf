from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np
import torch
from numpy.typing import NDArray

from nl_plugins.data.matrix_file import read_matrix
from nl_plugins.estimators.constant import ConstantEstimator
from nlcore import Data, Transition, UsageError, option


@attrs.define
class Fixed(ConstantEstimator):
    """A T of your own, with a row for each clean class and a column for each noisy label.

    The file is an .npy or a CSV, such as the transition.csv of a run. Class names in a CSV's header or first
    column are matched to the data's; without them, the order is the data's. Rounded rows are rescaled to 1.
    """

    argument = "path"
    tolerance = 0.05

    path: Path | None = option(None, "The .npy or CSV file that holds T.")

    @classmethod
    def example_options(cls, folder: Path, data: Data) -> dict[str, object]:
        assert data.train.clean is not None
        counted = Transition.counted(data.train.clean, data.train.labels, len(data.classes))
        np.save(folder / "transition.npy", counted.matrix.numpy())
        return {"path": folder / "transition.npy"}

    def setup(self) -> None:
        if self.path is None:
            raise UsageError(
                "The estimator fixed needs a file that holds T. Give it as --estimator fixed:FILE."
            )
        matrix = read_matrix(self.path, self.context.classes)
        _require_chances(matrix, self.path, self.context.classes)
        self.matrix = torch.from_numpy(matrix / matrix.sum(1, keepdims=True)).float().contiguous()


def _require_chances(matrix: NDArray[np.float64], path: Path, classes: Sequence[str]) -> None:
    if len(faults := np.argwhere(~np.isfinite(matrix) | (matrix < 0))):
        row, column = faults[0]
        raise UsageError(
            f"T in {path} has {matrix[row, column]:g} in the row of '{classes[row]}' and the column of "
            f"'{classes[column]}'. No entry may be negative, NaN or infinite: give a chance from 0 to 1."
        )
    rounding = min(0.005 * len(classes), 0.05) + 1e-6  # of entries with two decimals
    row_gaps, column_gap = abs(matrix.sum(1) - 1), abs(matrix.sum(0) - 1).max()
    # Exact columns beside inexact rows are no accident of rounding.
    transposed = column_gap < 1e-5 and row_gaps.max() > 2e-3
    if row_gaps.max() > rounding or transposed:
        row = row_gaps.argmax()
        remedy = (
            "Its columns do, so transpose it: rows are clean classes, and columns are noisy labels."
            if column_gap <= rounding
            else "Correct it; if these are counts or percentages, divide each row by its sum."
        )
        raise UsageError(
            f"Each row of T must sum to 1, but in {path} the row of '{classes[row]}' sums to "
            f"{matrix[row].sum():.4g}. {remedy}"
        )
