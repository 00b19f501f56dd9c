"""The columns that `lexjax predict` adds to each row."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lexjax._base import say
from lexjax._estimator import Answers, as_answers, as_classes
from lexjax._io import Table
from lexjax._taxonomy import Taxonomy

_DIGITS = 6


def column_names(levels: list[str], top: int, table: Table) -> list[str]:
    """All get a suffix if the table has any of them, as an earlier answer does."""
    names = ["predicted_path"]
    for level in levels:
        names += [f"predicted_{'name' if level == 'path' else level}", f"{level}_probability"]
    for rank in range(1, top + 1):
        names += [f"top_{rank}_path", f"top_{rank}_probability"]
    suffix, copy = "", 1
    while any(table.has(name + suffix) for name in names):
        suffix = f"_{(copy := copy + 1)}"
    if suffix:
        say(f"{table.name} has columns of answers already, so the new ones end in {suffix}.")
    return [name + suffix for name in names]


def answer_columns(
    answers: Answers, guess: NDArray[np.int32], tax: Taxonomy, sep: str, top: int
) -> list[pa.Array]:
    """The columns, in the order of their names. A cell is empty where `guess` has stopped."""
    columns = [pa.array(as_answers(guess, tax, sep), pa.large_string(), mask=guess[:, 0] < 0)]
    for level, names in enumerate(as_answers(guess, tax, None).T):
        known, missing = [path[level] for path in tax.levels[level] if path[level:]], names == ""
        if all(isinstance(name, int) and abs(name) < 2**63 for name in known):
            columns.append(pa.array(names, pa.int64(), mask=missing))
        else:
            columns.append(pa.array(list(map(str, names)), pa.large_string(), mask=missing))
        columns.append(_shares(answers.confidence[:, level], missing))
    for rank in range(top):
        paths = as_classes(tax.leaves, sep)[answers.top[:, rank]]
        columns.append(pa.array(paths, pa.large_string(), mask=answers.unreadable))
        columns.append(_shares(answers.chances[:, rank], answers.unreadable))
    return columns


def _shares(values: NDArray[Any], missing: NDArray[np.bool_]) -> pa.Array:
    return pa.array(values.astype(float).clip(0, 1).round(_DIGITS), mask=missing)
