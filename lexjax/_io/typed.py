"""Rows whose cells each have their own type, as in JSON and in a sheet."""

import datetime
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from lexjax._io import limits
from lexjax._io.cells import MIXED, is_text, strings, to_json
from lexjax._io.layout import unique
from lexjax._io.table import CHUNK_CHARACTERS, Chunk, Table, rows_per_chunk

_BATCH = 64
_TYPES = {
    frozenset(): pa.large_string(),
    frozenset({str}): pa.large_string(),
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
    frozenset({datetime.datetime}): pa.timestamp("us"),
    frozenset({datetime.date}): pa.date32(),
    frozenset({datetime.time}): pa.time64("us"),
}

Record = tuple[int, dict[str, Any]]


def tabulate(name: str, header: list[str], records: Iterable[Record], stack: ExitStack) -> Table:
    """The table of numbered records. Their keys are `unique(header)`, or any if there is no header.

    The last record may still bring a new key or type, so all wait in a temporary file until then.
    """
    waiting = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    types: dict[str, set[type]] = {key: set() for key in unique(header)}
    records, rows = iter(records), 0
    while batch := list(islice(records, _BATCH)):
        for _, record in batch:
            for key, value in record.items():
                # Beyond 2**53 a float would round it, and a long id must stay as it is.
                large = type(value) is int and abs(value) > 2**53
                types.setdefault(key, set()).add(object if large else type(value))
        limits.check_columns(len(types))
        pickle.dump(batch, waiting)
        rows += len(batch)
    if not (header := header or list(types)):
        raise ValueError("It is empty.")
    schema = pa.schema(map(_field, unique(header), types.values()))

    def chunks() -> Iterator[Chunk]:
        end, most = waiting.tell(), rows_per_chunk(len(schema))
        waiting.seek(0)
        while True:
            batch: list[Record] = []
            stop = min(waiting.tell() + CHUNK_CHARACTERS, end)
            while len(batch) < most and waiting.tell() < stop:
                batch += pickle.load(waiting)
            cells = ([row.get(key) for _, row in batch] for key in types)
            numbers = np.array([number for number, _ in batch], np.int64)
            yield Chunk(pa.table(list(map(_column, cells, schema)), schema=schema), numbers)
            if waiting.tell() == end:
                return

    return Table(name, header, chunks(), rows)


def _field(name: str, types: set[type]) -> pa.Field:
    kind = _TYPES.get(frozenset(types - {type(None)}))
    return pa.field(name, kind) if kind else pa.field(name, pa.large_string(), metadata=MIXED)


def _column(cells: list[Any], field: pa.Field) -> pa.Array:
    if field.metadata == MIXED:
        cells = [None if cell is None else to_json(cell) for cell in cells]
    return strings(cells) if is_text(field.type) else pa.array(cells, field.type, from_pandas=True)
