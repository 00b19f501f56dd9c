"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lexjax._io.layout import unique
from lexjax._io.table import CHUNK_CHARACTERS, Chunk, Table, rows_per_chunk


def read(name: str, stream: IO[bytes]) -> Table:
    """The columns keep their types."""
    with _explained():
        file = pq.ParquetFile(stream, buffer_size=1 << 16, page_checksum_verification=True)
    typed = file.schema_arrow.names
    # That is how pandas stores an index with no name.
    header = ["" if column.startswith("__index_level_") else column.strip() for column in typed]
    schema = pa.schema(map(_plain, file.schema_arrow, unique(header)))
    return Table(name, header, _chunks(file, schema), file.metadata.num_rows)


def _chunks(file: pq.ParquetFile, schema: pa.Schema) -> Iterator[Chunk]:
    rows, size = file.metadata.num_rows, 1
    size += sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups))
    most = max(min(rows_per_chunk(len(schema)), CHUNK_CHARACTERS * rows // size), 1)
    yield Chunk(schema.empty_table(), np.empty(0, np.int64))
    start = 1
    with _explained():
        for batch in file.iter_batches(most):
            cells = pa.table(batch.columns, schema.names).cast(schema)
            yield Chunk(cells, np.arange(start, start := start + len(batch)))


def _plain(field: pa.Field, name: str) -> pa.Field:
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    kind = {pa.string_view(): pa.large_string(), pa.float16(): pa.float32()}.get(kind, kind)
    return field.with_name(name).with_type(kind)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        problem = f"It is a Parquet file that is cut short or damaged ({error})."
        raise ValueError(f"{problem} Copy it again.") from None
