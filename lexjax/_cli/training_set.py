"""The rows to train on, and the part that each column plays."""

import io
import warnings
from argparse import Namespace
from contextlib import redirect_stderr
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lexjax._base import OptionError, count, say
from lexjax._cli.inputs import Labelled, Layout, read_labelled
from lexjax._cli.labels import hints_of, label_columns, read_labels
from lexjax._cli.tree import read_taxonomy
from lexjax._estimator import Origin
from lexjax._features import FileReader
from lexjax._io import Chunk, Table, ValueReader, cells, open_table
from lexjax._taxonomy import Taxonomy

_LISTED = 6


class TrainingSet(NamedTuple):
    """What `fit` trains on."""

    rows: Labelled
    validation: Labelled | None
    weights: NDArray[np.float64] | None
    groups: list[str] | None
    taxonomy: Taxonomy | None
    layout: Layout


def read_training_set(options: Namespace) -> TrainingSet:
    """Read the files, and say how each column was understood."""
    taxonomy = _given_taxonomy(options)
    named = [*(options.labels or ()), *(options.features or ()), *(options.ignore or ())]
    named += filter(None, [options.group, options.weights])
    with open_table(options.file, hints_of(options, named, options.labels or ())) as table:
        columns = label_columns(table, options)
        labels = columns.names
        roles = _other_roles(table, labels, options)
        features = _features(table, roles, options)
        given = table.kinds | {table.find(name): kind for name, kind in options.kinds or ()}
        chunk = table.whole()
    if taxonomy is None and table.hierarchy and labels == [table.label]:
        taxonomy = Taxonomy.from_paths(table.hierarchy)
    paths = read_labels(table, chunk, columns, taxonomy)
    if taxonomy is None and columns.code_lengths:
        taxonomy = columns.tree(paths)

    for name in features:
        is_odd = cells.is_nested(chunk.cells, name) and cells.words(chunk.cells, name) is None
        if is_odd and given.get(name) not in ("text", "category"):
            roles[name] = "not used: holds objects, or lists that are not of words"
    features = [name for name in features if roles.get(name, "group") == "group"]
    if not features:
        raise ValueError(f"{table.name} has no column to learn from, besides the labels.")
    values = ValueReader(table, options.decimal, options.dates, {})
    reader = FileReader(table, values)
    kinds = reader.kinds(chunk, features, given)
    x = reader.frame(chunk, kinds)
    roles |= {name: _described(x[name], kinds[name], values) for name in features}
    weights = _weights(chunk, values, table.find(options.weights)) if options.weights else None
    groups = options.group and cells.text(chunk.cells, table.find(options.group)).to_pylist()
    say(f"{table.name}: {count(len(x), 'row')}")
    _show({name: roles.get(name, "not used") for name in table.names})

    origin = Origin(labels, columns.sep, values.units, columns.code_lengths)
    layout, validation = Layout(kinds, origin), None
    if options.validation:
        # It has the columns of training, under their own names.
        same = Namespace(**{**vars(options), "features": None})
        known = taxonomy or columns.tree(paths)
        validation = read_labelled(options.validation, layout, known, same)
    rows = Labelled(x, pd.Series(paths, x.index, object))
    return TrainingSet(rows, validation, weights, groups or None, taxonomy, layout)


def _given_taxonomy(options: Namespace) -> Taxonomy | None:
    if not options.taxonomy:
        return None
    # The flags describe the table of rows, and not this file.
    plain = Namespace(**dict.fromkeys([*vars(options), "layout", "header"]))
    if (
        options.code_lengths
        and options.taxonomy != "-"
        and not _has_levels(options.taxonomy, plain)
    ):
        plain.code_lengths = options.code_lengths
    try:
        return read_taxonomy(options.taxonomy, plain)
    except ValueError as error:
        raise OptionError(
            error,
            f" Flags for a taxonomy go to `lexjax tree {options.taxonomy} --json > "
            "tree.json`; then pass --taxonomy tree.json.",
        ) from None


def _has_levels(file: str, options: Namespace) -> bool:
    """Whether a file gives a tree by itself, as a list of only the finest codes does not."""
    with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
        try:
            return read_taxonomy(file, options).depth > 1
        except ValueError:
            return False


def _other_roles(table: Table, labels: list[str], options: Namespace) -> dict[str, str]:
    """The columns that are not features by default."""
    roles = {
        name: "not used: has no name"
        for name, typed in zip(table.names, table.header, strict=True)
        if not typed
    }
    # Trackers repeat a heading for each of a row's values, so other exports have other columns.
    roles |= {name: "not used: its heading repeats" for name in table.names if table.repeats(name)}
    roles |= {name: "not used" for typed in options.ignore or () for name in table.find_all(typed)}
    roles |= {
        table.find(name): role for role in ("group", "weights") if (name := vars(options)[role])
    }
    levels = [f"label, level {level}" for level in range(1, len(labels) + 1)]
    return roles | dict(zip(labels, levels if labels[1:] else ["label"], strict=True))


def _features(table: Table, roles: dict[str, str], options: Namespace) -> list[str]:
    if not options.features:
        return [name for name in table.names if name not in roles]
    features = list(dict.fromkeys(map(table.find, options.features)))
    for name in features:
        if roles.get(name, "").startswith("label"):
            raise ValueError(f"Column {name!r} holds labels, so it cannot be among --features.")
        if roles.get(name) != "not used":
            roles.pop(name, None)
    return features


def _described(column: pd.Series, kind: str, values: ValueReader) -> str:
    if kind == "ignore":
        filled = column.dropna()[lambda cell: cell != ""]
        reasons = "empty", "one value", "names each row, as an id does"
        return f"not used: {reasons[min(filled.nunique(), 2)]}"
    notes: list[Any] = [kind]
    if kind == "category":
        notes.append(f"{column.nunique():,} values")
    if values.took_comma(str(column.name)):
        notes.append("with a decimal comma")
    if unit := values.units.get(str(column.name)):
        notes.append(f"in {unit}")
    return ", ".join(notes)


def _show(roles: dict[str, str]) -> None:
    groups: dict[str, list[str]] = {}
    for name, role in roles.items():
        groups.setdefault(role, []).append(name)
    lines = [
        (f"{names[0]}, {names[1]}, ..., {names[-1]}", f"{role} ({len(names):,} columns)")
        if len(names) > _LISTED
        else (", ".join(names), role)
        for role, names in groups.items()
    ]
    width = min(max(len(names) for names, _ in lines), 40)
    for names, role in lines:
        say(f"  {names:{width}}  {role}")


def _weights(chunk: Chunk, values: ValueReader, name: str) -> NDArray[np.float64]:
    weights = values.read(chunk, {name: "number"})[name]
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        typed = cells.text(chunk.cells, name)[row := int(bad.argmax())].as_py()
        raise ValueError(
            f"Row {chunk.rows[row]} has the weight {typed!r:.40} in {name!r}. "
            "Give every row a number of at least 0."
        )
    return weights
