"""Labels that are written as a column of 1 and 0 for each node."""

import numpy as np
import pandas as pd

from lexjax._base import count, say
from lexjax._graph import FALSE_TICKS, TRUE_TICKS, are_ticks
from lexjax._io import NO_NUMBER, Chunk, Table, cells

_UNKNOWN = {"?", *(text.lower() for text in NO_NUMBER if text)}
_FALSE_OR_UNKNOWN = {"", "-1", "-1.0"}


def read_ticks(table: Table, chunk: Chunk, names: list[str]) -> pd.DataFrame | None:
    """1, 0, or -1 for an unknown truth; or None if the columns name their labels."""
    if len(names) < 2 or any(cells.is_nested(chunk.cells, name) for name in names):
        return None
    columns = {
        name: [cell.strip().lower() for cell in cells.text(chunk.cells, name).to_pylist()]
        for name in names
    }
    odd = set().union(*columns.values()) - TRUE_TICKS - FALSE_TICKS - _UNKNOWN - _FALSE_OR_UNKNOWN
    if odd and not are_ticks(list(zip(*columns.values(), strict=True))):
        return None
    ticks = {}
    for name, column in columns.items():
        if not odd.isdisjoint(column):
            place = next(place for place, cell in enumerate(column) if cell in odd)
            raise ValueError(
                f"{table.name} seems to have a column of 1 and 0 for each node, but row "
                f"{chunk.rows[place]} has {column[place]!r:.40} in {name!r}. Write 1, 0, or ? if "
                "the truth is unknown."
            )
        false = _FALSE_OR_UNKNOWN if FALSE_TICKS.isdisjoint(column) else FALSE_TICKS
        ticks[name] = np.array([(cell in TRUE_TICKS) or -(cell not in false) for cell in column])
    frame = pd.DataFrame(ticks).astype(np.int8)
    unknown = int((frame.to_numpy() < 0).sum())
    note = f" The truth is unknown in {count(unknown, 'cell')}." if unknown else ""
    say(f"{table.name}: each column of labels is a node, which holds where it is 1 or yes.{note}")
    return frame
