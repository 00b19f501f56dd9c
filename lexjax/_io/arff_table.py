"""An ARFF file as a table."""

from collections.abc import Iterable
from itertools import chain, takewhile

import numpy as np
import pyarrow as pa

from lexjax._io.arff import Arff
from lexjax._io.cells import strings
from lexjax._io.rows import lines
from lexjax._io.table import Chunk, Table, rows_per_chunk


def read(name: str, blocks: Iterable[str]) -> Table:
    """The hierarchical attribute comes last, as paths such as a/b, joined by "@" if several."""
    file = Arff(lines(blocks), needs_tree=False)
    header = [*file.names, file.label] if file.label else file.names

    def chunk() -> Chunk:
        columns, labels, numbers = file.read(rows_per_chunk(len(header)))
        if file.label:
            columns.append(np.array(["@".join(map("/".join, row or ())) for row in labels], object))
        arrays = [
            strings(c) if c.dtype == object else pa.array(c, from_pandas=True) for c in columns
        ]
        return Chunk(pa.table(arrays, header), np.array(numbers, np.int64))

    first = chunk()  # Its labels may be needed to tell the hierarchy.
    chunks = chain([first], takewhile(lambda later: len(later.rows), iter(chunk, None)))
    kinds = dict.fromkeys(file.categories, "category")
    return Table(name, header, chunks, label=file.label, hierarchy=file.hierarchy, kinds=kinds)
