"""Reports as plain-text tables."""

from collections.abc import Sequence


def format_table(rows: Sequence[Sequence[object]]) -> str:
    """Align `rows`, the first of which is the header: the first column left, the others right."""
    cells = [[str(cell) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([label.ljust(first), *map(str.rjust, values, widths)]).rstrip()
        for label, *values in cells
    )
