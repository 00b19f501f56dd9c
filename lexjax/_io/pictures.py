"""A folder of pictures, or one picture, as a table."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from lexjax._base import count, say
from lexjax._io.folders import scan_folder
from lexjax._io.table import Chunk, Table

_ROWS = 2048


def read(file: str) -> Table:
    """A row per picture: its path, and the folders that lead to it, which are its label."""
    files, labels, skipped = scan_folder(file) if Path(file).is_dir() else ([Path(file)], [()], {})
    for reason, number in Counter(skipped.values()).items():
        first = next(path for path in skipped if skipped[path] == reason)
        say(f"{file}: skipped {count(number, 'file')}, such as {first}: {reason}")
    header = ["image", "folder"]
    # A file's name need not be valid UTF-8.
    shown = [os.fsencode(path).decode(errors="backslashreplace") for path in files]
    cells = pa.table([shown, ["/".join(label) for label in labels]], header)
    numbers = np.arange(1, len(files) + 1)
    chunks = (
        Chunk(cells[i : i + _ROWS], numbers[i : i + _ROWS]) for i in range(0, len(files), _ROWS)
    )
    paths = dict(zip(shown, map(str, files), strict=True))
    kinds = {"image": "image"}
    return Table(
        file, header, chunks, len(files), label="folder", sep="/", kinds=kinds, files=paths
    )
