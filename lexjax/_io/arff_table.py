"""ARFF files, with or without a hierarchical attribute."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import pyarrow as pa

from lexjax._io import arff
from lexjax._io.layout import unique
from lexjax._io.rows import lines
from lexjax._io.table import CHUNK_CELLS, Chunk, Table


def read(name: str, blocks: Iterable[str]) -> Table:
    """The hierarchical attribute comes last, as paths such as a/b, joined by "@" if several."""
    parts = arff.read_parts(lines(blocks), cells=CHUNK_CELLS)
    first = next(parts)
    header = [*first.names, first.label_name] if first.label_name else first.names
    return Table(
        name,
        header,
        (_chunk(part, unique(header)) for part in chain([first], parts)),
        label=first.label_name or None,
        hierarchy=first.hierarchy,
        kinds=dict.fromkeys(first.categories, "category"),
    )


def _chunk(part: arff.Part, names: list[str]) -> Chunk:
    columns = [
        pa.array(column, pa.large_string() if column.dtype == object else None, from_pandas=True)
        for column in part.columns
    ]
    if part.label_name:
        paths = ["@".join("/".join(map(str, path)) for path in row or ()) for row in part.labels]
        columns.append(pa.array(paths, pa.large_string()))
    return Chunk(pa.table(columns, names), np.array(part.lines, np.int64))
