"""`lexjax tree`: the tree in a taxonomy file, a model, a table or a folder."""

import io
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import lexjax
from lexjax import _base, _io
from lexjax._taxonomy import Taxonomy, show_path, show_titled_path


def tree(options: Namespace) -> None:
    """Print the tree."""
    is_labelled = options.labels or Path(options.file).is_dir()
    tax = _of_labels(options) if is_labelled else read_taxonomy(options.file, options)
    if options.json:
        print(tax.to_json())
    elif options.all:
        nodes = {path[:end]: None for path in tax.leaves for end in range(1, len(path) + 1)}
        # A path of names stays one that --taxonomy reads, and a path of codes gets its titles.
        is_coded = any(title not in str(node[-1]) for node, title in tax.titles.items())
        show = partial(show_titled_path, tax) if is_coded else show_path
        sys.stdout.writelines(f"{show(node)}\n" for node in nodes)
    else:
        print(tax)


def read_taxonomy(file: str, options: Namespace) -> Taxonomy:
    """The tree of a model file, or of a taxonomy file that is read with these options."""
    source: Any = io.BytesIO(sys.stdin.buffer.read()) if file == "-" else file
    delimiter = options.delimiter
    if Path(file).is_file():
        with Path(file).open("rb") as stream:
            start = stream.read(10)
        if start[6:] == b'\0\0{"':  # The length of a safetensors header, and its JSON.
            return _of_model(file)
        if _io.binary_format(start) == "parquet":  # It is read as the same table in CSV would be.
            source, delimiter = _io.as_csv(file), ","
    columns = options.columns and [
        int(name) if name.isdecimal() else name for name in options.columns
    ]
    return Taxonomy.read(
        source,
        format=options.layout or ("arff" if options.format == "arff" else None),
        sep=options.sep,
        delimiter=delimiter,
        header=options.header,
        columns=columns,
        encoding=options.encoding,
        sheet=options.sheet,
        code_lengths=options.code_lengths,
    )


def _of_model(file: str) -> Taxonomy:
    if not _base.is_multi_label(file):
        return lexjax.LexClassifier.load(file).taxonomy_
    graph = lexjax.multilabel.MultiLabelClassifier.load(file).graph_
    if graph.taxonomy is None:
        raise ValueError(f"{file} holds a {graph!r}, which is not a tree. In Python, see `graph_`.")
    return graph.taxonomy


def _of_labels(options: Namespace) -> Taxonomy:
    from lexjax._cli.labels import hints_of, label_columns, read_labels  # It loads Arrow.

    given = options.labels or ()
    with _io.open_table(options.file, hints_of(options, given, given)) as table:
        columns = label_columns(table, options)
        paths = read_labels(table, table.whole(), columns)
    return columns.tree(paths, options.short_labels)
