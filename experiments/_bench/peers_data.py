"""The data sets of the comparison with peers, with level columns as labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from experiments import fashion_mnist
from experiments._data import imageclef_files
from lexjax.abstention import node_paths

TEXTS = ("clinc150", "hwu64", "onet", "wordnet")
KINDS = dict.fromkeys(TEXTS, "text") | {"imageclef": "table", "fashion_mnist": "pixels"}
FEW_ROWS = 5
CUTS = {f"{name}-{FEW_ROWS}": name for name in TEXTS}
SETS = (*KINDS, *CUTS)

_PIXEL_ROWS = 20_000  # The kernel SVM's time grows with the square of the rows.
_TEXT_COLUMNS = ("text", "title", "gloss")


class Task(NamedTuple):
    """Training and test rows. Labels are [rows, depth], with "" below a shallow leaf."""

    x: Any
    y: np.ndarray
    test_x: Any
    test_y: np.ndarray


def load(kind: str, folder: Path) -> Task:
    """The data set of this kind, from the folder of its files."""
    parts: list[tuple[Any, Any]]
    if kind == "text":
        parts = [_read_texts(folder, name) for name in ("train", "test")]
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
    depth = max(map(len, [*y, *test_y]))
    return Task(x, _padded(y, depth), test_x, _padded(test_y, depth))


def cut(task: Task, seed: int) -> Task:
    """`task` with at most `FEW_ROWS` training rows of each leaf, and all its test rows."""
    shuffled = pd.DataFrame(task.y).sample(frac=1, random_state=seed)
    rows = np.sort(shuffled.groupby(list(shuffled.columns)).head(FEW_ROWS).index)
    return task._replace(x=task.x[rows], y=task.y[rows])


def _read_texts(folder: Path, name: str) -> tuple[np.ndarray, list[list[str]]]:
    """A column of texts. The others are the levels, coarsest first, or one column `path`."""
    files = [file for end in ("csv", "csv.gz") if (file := folder / f"{name}.{end}").is_file()]
    if not files:
        raise FileNotFoundError(f"{folder / name}.csv is missing; BUILD.md describes the files.")
    frame = pd.read_csv(files[0], dtype=str, keep_default_na=False)
    columns = [column for column in _TEXT_COLUMNS if column in frame]
    if not columns or frame.shape[1] < 2:
        raise ValueError(f"{files[0]} needs labels, and one of the columns {_TEXT_COLUMNS}.")
    texts = frame.pop(columns[0]).to_numpy(object)
    paths = frame["path"].str.split(" > ") if "path" in frame else frame.to_numpy()
    return texts, paths.tolist()


def _padded(paths: Sequence[Sequence[str]], depth: int) -> np.ndarray:
    return np.array([[*path, *[""] * (depth - len(path))] for path in paths], str)
