"""A model, and a file's rows as that model takes them."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lexjax._base import Tally, count, listing, warn
from lexjax._cli.features import FeatureReader
from lexjax._cli.labels import FORMAT_SEP, read_labels, respelt
from lexjax._estimator.inputs import Column, is_named
from lexjax._estimator.kinds import Kind
from lexjax._io import Chunk, Hints, Table, folded, open_table
from lexjax._taxonomy import Path

if TYPE_CHECKING:
    from lexjax._estimator.classifier import LexClassifier

_PROBABILITIES = 2**23  # Held at once.


class Labelled(NamedTuple):
    """Features and paths, with the rows' numbers as the index of both."""

    x: pd.DataFrame
    paths: pd.Series


class Layout(NamedTuple):
    """The columns that a model was trained on.

    Attributes:
        kinds: The features, by name or, for an array, by position.
        units: What `FeatureReader` found.
        labels: The columns of labels; none for a model that was saved from Python.
        sep: What separates the names in a column of paths.
    """

    kinds: Mapping[Column, Kind]
    units: Mapping[str, str]
    labels: Sequence[str]
    sep: str | None

    @classmethod
    def of(cls, model: LexClassifier) -> Layout:
        """What a fitted model records."""
        kinds = model.column_kinds_ or dict.fromkeys(range(model.n_features_in_), "number")
        notes = model._notes
        return cls(
            kinds, notes.get("units", {}), notes.get("labels", []), notes.get("sep", model.sep)
        )

    @property
    def needed(self) -> list[Column]:
        """The features that a file must have."""
        named = is_named(self.kinds)
        return [name for name, kind in self.kinds.items() if kind != "ignore" or not named]


class Rows:
    """Turns the chunks of a table into frames with a model's columns."""

    def __init__(self, table: Table, layout: Layout, options: Namespace) -> None:
        self._sources = dict(zip(layout.needed, _sources(table, layout, options), strict=True))
        self._kinds = {source: layout.kinds[name] for name, source in self._sources.items()}
        units = {
            self._sources[name]: unit
            for name, unit in layout.units.items()
            if name in self._sources
        }
        self._reader = FeatureReader(table, options.decimal, options.dates, units)

    def __call__(self, chunk: Chunk) -> pd.DataFrame:
        frame = self._reader.frame(chunk, self._kinds)
        return frame[list(self._sources.values())].set_axis(list(self._sources), axis=1)


def load_model(options: Namespace) -> LexClassifier:
    """The model that the command names."""
    from lexjax._estimator.classifier import LexClassifier
    from lexjax.training._cache import enable_compilation_cache

    enable_compilation_cache()
    model = LexClassifier.load(options.model)
    model.set_params(encoder=options.encoder or model.encoder, verbose=sys.stderr.isatty())
    return model


def wanted_columns(layout: Layout, options: Namespace) -> list[str]:
    """The names that a file's header should have."""
    features = options.features or [name for name in layout.needed if isinstance(name, str)]
    return [*features, *(options.labels or layout.labels)]


def label_columns(
    table: Table, given: Sequence[str], sep: str | None
) -> tuple[list[str], str | None]:
    """The columns of labels, and the mark that splits them."""
    if table.label and [table.find(name) for name in given] in ([], [table.label]):
        return [table.label], FORMAT_SEP
    if not given:
        raise ValueError(
            f"Name the columns of labels with --labels, coarsest first. {table.name} has "
            f"{listing(table.names, 20)}."
        )
    names = [table.find(name) for name in given]
    if len(set(names)) < len(names):
        raise ValueError("--labels names a column twice. Give one column for each level.")
    return names, sep


def read_labelled(file: str, layout: Layout, known: Sequence[Path], options: Namespace) -> Labelled:
    """The rows of a file that have a label, which is spelt as in `known`."""
    given = options.labels or layout.labels
    with open_table(file, hints_of(options, wanted_columns(layout, options), given)) as table:
        given = [] if table.label and not options.labels else given
        names, sep = label_columns(
            table, given, options.sep or (layout.sep if len(given) == 1 else None)
        )
        rows = Rows(table, layout._replace(labels=names), options)
        chunk = table.whole()
    paths = respelt(read_labels(table, chunk, names, sep), known)
    labelled = paths.map(bool).to_numpy(bool)
    if not labelled.any():
        raise ValueError(f"{table.name} has no labels in {listing(names)}.")
    if not labelled.all():
        left_out = Tally(int((~labelled).sum()), chunk.rows[~labelled][0])
        warn(f"{table.name} has {left_out} with no label, which were left out.")
    return Labelled(
        rows(Chunk(chunk.cells.filter(labelled), chunk.rows[labelled])), paths[labelled]
    )


def probabilities(model: LexClassifier, x: pd.DataFrame) -> Iterator[NDArray[Any]]:
    """`predict_proba`, in pieces that stay small whatever the tree."""
    rows = 2 ** int(np.log2(max(_PROBABILITIES // len(model.taxonomy_.leaves), 1)))
    for start in range(0, len(x), rows):
        yield model.predict_proba(x.iloc[start : start + rows])


def _sources(table: Table, layout: Layout, options: Namespace) -> list[str]:
    """For each feature that the model needs, the file's column."""
    needed = layout.needed
    if options.features:
        sources = [table.find(name) for name in options.features]
    elif "image" in table.kinds.values():
        if [layout.kinds[name] for name in needed] != ["image"]:
            raise ValueError(
                f"The model needs a table with {listing(needed)}, and not only pictures."
            )
        sources = ["image"]
    elif is_named(layout.kinds):
        sources = [table.find(str(name)) for name in needed]
    else:
        labels = set(map(folded, [*layout.labels, table.label or "", ""]))
        pairs = zip(table.names, table.header, strict=True)
        sources = [name for name, typed in pairs if folded(typed) not in labels]
    if len(sources) != len(needed):
        raise ValueError(
            f"The model takes {count(len(needed), 'column')}, but got {listing(sources)}. "
            "Name the right ones with --features, in the order of training."
        )
    return sources


def hints_of(options: Namespace, wanted: Sequence[str], labels: Sequence[str]) -> Hints:
    """What the flags say about a file. A short row may lack all `labels` but the first."""
    flags = options.format, options.encoding, options.delimiter, options.sheet, options.columns
    return Hints(*flags, not options.no_quotes, options.pad_rows, wanted, labels[1:])
