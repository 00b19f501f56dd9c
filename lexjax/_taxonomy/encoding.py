"""Paths to columns and back."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lexjax._taxonomy.hints import nearest, warn
from lexjax._taxonomy.paths import Path, show_path

if TYPE_CHECKING:
    from lexjax._taxonomy.tree import Taxonomy

UNKNOWN = -1
OFF_TREE = -2

_Columns = Sequence[dict[Path, int]]


def encode(
    paths: Iterable[Path],
    columns: _Columns,
    *,
    strict: bool,
    fix: str = "Correct them, add them to it, or pass unseen='wrong' to score them as wrong.",
    numbers: Sequence[int] | None = None,
) -> NDArray[np.int32]:
    """Each path's column at every level. If `strict`, a path off the tree is an error.

    That error ends with `fix`, and messages call the rows by their `numbers`.
    """
    distinct: dict[Path, int] = {}
    rows = np.array([distinct.setdefault(path, len(distinct)) for path in paths], np.intp)
    codes = np.full((len(distinct), len(columns)), UNKNOWN, np.int32)
    strays: dict[int, tuple[Path, int]] = {}
    too_deep: dict[int, tuple[Path, int]] = {}
    for path, index in distinct.items():
        found = _follow(path, columns)
        codes[index, : len(found)] = found
        if len(found) < len(path):
            codes[index, len(found) :] = OFF_TREE
            kind = too_deep if len(found) == len(columns) and not strict else strays
            kind[index] = path, len(found)
    outcomes = (
        "and count as wrong from there on",
        "but only below its last level, and are cut there",
    )
    for kind, outcome in zip((strays, too_deep), outcomes, strict=True):
        if not kind:
            continue
        stray_rows = np.flatnonzero(np.isin(rows, list(kind)))
        number = stray_rows[0] if numbers is None else numbers[stray_rows[0]]
        first = _explain(*kind[rows[stray_rows[0]]], row=number, columns=columns)
        count = f"{len(stray_rows):,} of {len(rows):,} labels"
        if strict:
            raise ValueError(f"{first} In all, {count} are not in the taxonomy. {fix}")
        warn(f"{count} leave the taxonomy, {outcome}. {first}")
    return codes[rows]


def decode(y: Any, tax: Taxonomy) -> list[Path]:
    """The deepest known node of each row."""
    y = checked_labels(y, tax, "y")
    known = y >= 0
    for level in range(1, tax.depth):
        parent = tax.parents[level][np.maximum(y[:, level], 0)]
        broken = np.flatnonzero(known[:, level] & (parent != y[:, level - 1]))
        if broken.size:
            raise ValueError(
                f"Row {broken[0]} of `y`, {y[broken[0]].tolist()}, is not a path: level "
                f"{level + 1} does not lie under level {level}. Use lexjax.predict for answers "
                "on the tree, or look each level up in tax.levels."
            )
    return [
        tax.levels[depth - 1][row[depth - 1]] if depth else ()
        for row, depth in zip(y.tolist(), known.sum(axis=1).tolist(), strict=True)
    ]


def check_label_layout(y: Any, tax: Taxonomy, name: str) -> None:
    """Check the type and the last axis of encoded labels, which a tracer has too."""
    if not np.issubdtype(y.dtype, np.integer) or y.shape[-1:] != (tax.depth,):
        raise ValueError(
            f"`{name}` must be integers of shape [rows, {tax.depth}], a column per level, but is "
            f"{y.dtype} of shape {list(y.shape)}. Make it with tax.encode(paths)."
        )


def checked_labels(y: Any, tax: Taxonomy, name: str) -> NDArray[np.int32]:
    """`y` as a `[rows, depth]` array, after checking that every entry is a column of `tax`."""
    try:
        y = np.asarray(y)
    except ValueError:
        y = np.asarray(y, object)  # Ragged paths, refused just below.
    if y.shape == (0,):
        return np.empty((0, tax.depth), np.int32)
    check_label_layout(y, tax, name)
    if y.ndim != 2:
        raise ValueError(
            f"`{name}` must have shape [rows, {tax.depth}], but has {list(y.shape)}. "
            f"Reshape it with .reshape(-1, {tax.depth})."
        )
    outside = np.argwhere((y < OFF_TREE) | (y >= np.array(tax.sizes)))
    if outside.size:
        row, level = outside[0]
        raise ValueError(
            f"Row {row} of `{name}` has {y[row, level]} at level {level + 1}, which has "
            f"{tax.sizes[level]} columns. Encode the labels with this same taxonomy."
        )
    return y.astype(np.int32, copy=False)


def _follow(path: Path, columns: _Columns) -> list[int]:
    """The columns along `path`, as far as the tree has them. A leaf runs on to the last level."""
    found = []
    for level, column_of in enumerate(columns):
        column = column_of.get(path[: level + 1])
        if column is None:
            break
        found.append(column)
    return found


def _explain(path: Path, level: int, *, row: int, columns: _Columns) -> str:
    parent, name = path[:level], path[level]
    candidates = columns[level] if level < len(columns) else {}
    siblings = [node[-1] for node in candidates if len(node) > level and node[:level] == parent]
    start = f"Row {row} has the label {path!r}, but {show_path(parent)} has no child {name!r}"
    return f"{start}; the nearest is {nearest(name, siblings)!r}." if siblings else f"{start}."
