"""A data set of texts, one of measurements and one of pixels, with level columns as labels."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from experiments import fashion_mnist
from experiments._data import imageclef_files
from lexjax.abstention import node_paths

_PIXEL_ROWS = 20_000  # The kernel SVM's time grows with the square of the rows.


class Task(NamedTuple):
    """Training and test rows."""

    x: Any
    y: np.ndarray
    test_x: Any
    test_y: np.ndarray


def load(kind: str, folder: Path) -> Task:
    """The data set of this kind, from the folder of its files."""
    parts: list[tuple[Any, Any]]
    if kind == "text":
        files = (folder / f"{name}.csv" for name in ("train", "test"))
        frames = [pd.read_csv(file, keep_default_na=False) for file in files]
        parts = [(frame["text"].to_numpy(object), frame[["domain", "intent"]]) for frame in frames]
    elif kind == "table":
        parts = [
            (data.features, [paths[0] for paths in node_paths(data.targets, data.taxonomy)])
            for data in imageclef_files.load(folder, "A")
        ]
    else:
        data = fashion_mnist.load_data(folder).limited(_PIXEL_ROWS, None)
        parts = [
            (images.reshape(len(images), -1), np.array(data.paths)[classes])
            for images, classes in (data.train, data.test)
        ]
    (x, y), (test_x, test_y) = parts
    return Task(x, np.array(y, str), test_x, np.array(test_y, str))
