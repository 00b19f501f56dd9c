"""ARFF files with a hierarchical attribute, as the Clus system defines them.

The header lists the tree as paths, `a,a/b,a/b/c`, or as edges, `root/a,a/b,b/c`. A row's label is
nodes joined by "@", each a path in the first form and a bare name in the second.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lexjax._base import check_depth, nearest, warn

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
# A quote opens a value only at its start, so the apostrophe of an unquoted name is plain text.
# So is a % within a word: Clus's data sets have names like 0.2%_MMS.
_BEFORE_COMMENT = re.compile(rf"(?:(?<![^\s,{{])(?:{_QUOTED})|[^%]|(?<=[^\s,'\"}}])%)*")
_CELL = re.compile(rf"(?:^|,)((?:(?<![^\s,])(?:{_QUOTED})|[^,])*)")
_WORD = re.compile(rf"{_QUOTED}|\S+")
_WEIGHT = re.compile(r",\s*\{\s*[\d.][\d.eE+-]*\s*\}$")
_MISSING = ("?", "'?'", '"?"')
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC = ("numeric", "real", "integer")
_TEXT = ("string", "date", "key")

Path = tuple[str, ...]
_Line = tuple[int, str]


class Part(NamedTuple):
    """What an ARFF file holds. Node names stay strings, since "01" is not "1".

    Attributes:
        names: The attributes, in order, without the hierarchical one. A second "x" is "x (2)".
        columns: One per name: floats with NaN where a value is missing, or strings with None.
        categories: The declared values of each nominal attribute.
        label_name: The hierarchical attribute, or "" if there is none.
        hierarchy: Every node of the tree, sorted.
        labels: For each row, its deepest nodes, sorted; or None where the label is "?".
        lines: The line of each row.
    """

    names: list[str]
    columns: list[NDArray[Any]]
    categories: dict[str, list[str]]
    label_name: str
    hierarchy: list[Path]
    labels: list[list[Path] | None]
    lines: list[int]


class _Attribute(NamedTuple):
    name: str
    kind: str
    values: list[str]


def hierarchy_paths(text: str) -> list[Path]:
    """The path of every node of the hierarchical attribute, sorted."""
    attributes, label, lines = _read_header(text.split("\n"), needs_tree=True)
    labels = (row[label] for row in _rows(list(lines), attributes, label))
    return sorted(filter(None, set(_spellings(attributes[label].values, labels).values())))


def read_table(text: str) -> Part:
    """The attributes, the tree and each row's label."""
    return next(read_parts(text.split("\n"), needs_tree=True))


def read_parts(
    text: Iterable[str], *, cells: int | None = None, needs_tree: bool = False
) -> Iterator[Part]:
    """`read_table` of a file's lines, in one or more parts of about that many `cells`."""
    attributes, label, remaining = _read_header(text, needs_tree=needs_tree)
    others = [attribute for i, attribute in enumerate(attributes) if i != label]
    spellings, rows = None, cells and max(cells // len(attributes), 100)
    while (lines := list(islice(remaining, rows))) or spellings is None:
        numbers = [number for number, _ in lines]
        if weighted := [at for at, line in lines if line[-1] == "}" and _WEIGHT.search(line)]:
            warn(f"Rows have weights, first on line {weighted[0]}. The weights were left out.")
        values = list(zip(*_rows(lines, attributes, label), strict=True)) or [()] * len(attributes)
        labels = values.pop(label) if label >= 0 else ("?",) * len(lines)
        if spellings is None:
            spellings = _spellings(attributes[label].values, iter(labels)) if label >= 0 else {}
        yield Part(
            names=[attribute.name for attribute in others],
            columns=[_column(*pair, numbers) for pair in zip(others, values, strict=True)],
            categories={name: listed for name, kind, listed in others if kind == "nominal"},
            label_name=attributes[label].name if label >= 0 else "",
            hierarchy=sorted(filter(None, set(spellings.values()))),
            labels=[_label(*pair, spellings) for pair in zip(labels, numbers, strict=True)],
            lines=numbers,
        )


def _read_header(
    text: Iterable[str], *, needs_tree: bool
) -> tuple[list[_Attribute], int, Iterator[_Line]]:
    """The attributes, the place of the hierarchical one or -1, and the lines of data."""
    lines = _lines(text)
    if not (declarations := _declarations(lines)):
        raise ValueError("It is empty.")
    attributes: dict[str, _Attribute] = {}
    for number, line in declarations:
        if line.split(maxsplit=1)[0].lower() == "@relation":
            continue
        attribute = _attribute(line, number)
        name, copies = attribute.name, 1
        while name in attributes:
            copies += 1
            name = f"{attribute.name} ({copies})"
        attributes[name] = attribute._replace(name=name)
    found = [i for i, (_, kind, _) in enumerate(attributes.values()) if kind == "hierarchical"]
    if len(found) > 1 or (not found and (needs_tree or not attributes)):
        raise ValueError(
            f"The ARFF header has {len(found)} hierarchical attributes, but needs exactly one, "
            "such as: @attribute class hierarchical bike,bike/bell,car"
        )
    return list(attributes.values()), found[0] if found else -1, lines


def _lines(text: Iterable[str]) -> Iterator[_Line]:
    """The numbered lines that hold anything, without their comments."""
    for number, line in enumerate(text, 1):
        if "%" in line:
            line = _BEFORE_COMMENT.findall(line)[0]
        if (line := line.strip()).strip(", \t"):
            yield number, line


def _declarations(lines: Iterator[_Line]) -> list[_Line]:
    """The lines up to @data, with wrapped lists joined and the commas that pad a line removed."""
    header: list[_Line] = []
    for number, line in lines:
        if line.lower().partition("%")[0].rstrip(", \t") == "@data":
            break
        if header and line[0] != "@" and (header[-1][1].endswith((",", "{")) or line[0] in ",}"):
            header[-1] = header[-1][0], header[-1][1] + line
        else:
            header.append((number, line))
    return [(number, line.rstrip(", \t")) for number, line in header]


def _attribute(line: str, number: int) -> _Attribute:
    match = _ATTRIBUTE.fullmatch(line)
    if not match:
        raise ValueError(
            f"Line {number} of the ARFF header is {line!r:.60}, but should start with @relation, "
            "@attribute or @data. Start a comment with %."
        )
    name, declaration = _unquote(match[1]), match[2]
    if declaration.startswith("{") and declaration.endswith("}"):
        values = dict.fromkeys(_unquote(cell) for cell in _split(declaration[1:-1]) if cell)
        return _Attribute(name, "nominal", list(values))
    kind, rest = re.findall(r"^([A-Za-z]*)\s*(.*)", declaration)[0]
    if (kind := kind.lower()) == "hierarchical":
        entries = [_unquote(cell) for cell in _split(rest.removeprefix("{").removesuffix("}"))]
        for entry in entries:
            if "" in _names(entry):
                raise ValueError(
                    f"The hierarchy on line {number} has an empty name in {entry!r}. "
                    "List the nodes like this: bike,bike/bell,car"
                )
            check_depth(entry.count("/") + 1, f"A node on line {number}")
        return _Attribute(name, kind, entries)
    if kind not in _NUMERIC + _TEXT:
        raise ValueError(
            f"Line {number} gives {name!r} the type {declaration!r:.40}. Use numeric, string, "
            "date, hierarchical or a list such as {yes,no}."
        )
    return _Attribute(name, "numeric" if kind in _NUMERIC else "text", [])


def _split(line: str) -> list[str]:
    """The cells between commas, still in their quotes."""
    cells = _CELL.findall(line) if "'" in line or '"' in line else line.split(",")
    return [cell.strip() for cell in cells]


def _unquote(cell: str) -> str:
    if len(cell) < 2 or cell[0] not in "'\"" or cell[-1] != cell[0]:
        return cell
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), cell[1:-1])


def _forms(text: str) -> list[str]:
    """`text`, and with its accents stored the other way: rows may come from another system."""
    return [text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]


def _names(spelling: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in spelling.split("/"))


def _rows(lines: list[_Line], attributes: list[_Attribute], label: int) -> Iterator[list[str]]:
    """A cell per attribute for each line, dense or sparse."""
    lines = [(number, _WEIGHT.sub("", line) if line[-1] == "}" else line) for number, line in lines]
    sparse = {number: _sparse_cells(line, number) for number, line in lines if line[0] == "{"}
    # Weka counts sparse columns from 0 and Clus from 1. Only one of them finds every label.
    first = int(all(label + 1 in cells and 0 not in cells for cells in sparse.values()))
    omitted = {"numeric": "0", "text": "?", "hierarchical": "?"}
    blank = [omitted.get(kind) or next(iter(values), "?") for _, kind, values in attributes]
    for number, line in lines:
        if number in sparse:
            row = [sparse[number].pop(index, cell) for index, cell in enumerate(blank, first)]
            if sparse[number]:
                raise ValueError(
                    f"Line {number} sets column {min(sparse[number])}, but the header declares "
                    f"columns {first} to {first + len(blank) - 1}. Correct the index."
                )
        else:
            row = _dense_cells(line, len(attributes))
        if len(row) != len(attributes):
            raise ValueError(
                f"Line {number} has {len(row)} values, but the header declares {len(attributes)} "
                "attributes. Separate values by commas, and write ? for a missing one."
            )
        yield row


def _dense_cells(line: str, count: int) -> list[str]:
    cells = _split(line)
    if len(cells) == 1 < count:  # Weka also separates by tabs or spaces.
        return _split(line.replace("\t", ",")) if "\t" in line else _WORD.findall(line)
    return cells if any(cells[count:]) else cells[:count]


def _sparse_cells(line: str, number: int) -> dict[int, str]:
    line = line.rstrip(", \t")
    pairs = [cell.split(maxsplit=1) for cell in _split(line[1:-1]) if cell]
    if line[-1] != "}" or not all(len(pair) == 2 and pair[0].isdecimal() for pair in pairs):
        raise ValueError(f"Line {number} is not a sparse row. Write it like {{0 2.5, 7 bike}}.")
    return {int(index): cell for index, cell in pairs}


def _column(attribute: _Attribute, cells: tuple[str, ...], numbers: list[int]) -> NDArray[Any]:
    name, kind, declared = attribute
    # In quotes, a question mark is a value wherever it can be one.
    missing = ("?",) if kind == "text" or "?" in declared else _MISSING
    values: dict[str, Any] = dict.fromkeys(missing, math.nan if kind == "numeric" else None)
    for cell in dict.fromkeys(cells):
        if cell in missing:
            continue
        values[cell] = value = _unquote(cell)
        if kind == "numeric":
            values[cell] = _number(value)
        elif kind == "nominal":
            values[cell] = next((form for form in _forms(value) if form in declared), None)
        if values[cell] is None:
            fix = "Write a finite number"
            if kind == "nominal":
                near = nearest(value, declared or ["?"])
                fix = f"Write a value that the header lists (the nearest: {near!r})"
            raise ValueError(
                f"Line {numbers[cells.index(cell)]} has {value!r:.40} for {name!r}. "
                f"{fix}, or ? if it is missing."
            )
    return np.array([values[cell] for cell in cells], float if kind == "numeric" else object)


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return None if math.isinf(number) else number


def _spellings(entries: list[str], labels: Iterator[str]) -> dict[tuple[str, ...], Path]:
    """The node that each way of writing one in a label stands for."""
    paths = [_names(entry) for entry in entries]
    if all(len(path) == 2 for path in paths):
        parents, children = map(set, zip(*paths, strict=True))
        # "1/2,2/3" may be edges, or paths without their ancestors. The labels tell which.
        if any(parent.lower() == "root" for parent in parents) or (
            all(parent != child for parent, child in paths)
            and _fit_edges(labels, parents, children)
        ):
            return _edge_spellings(paths)
    # Clus's own default is "1,1.2". A dot separates only where "/" never does and a parent shows.
    parents = {entry.rpartition(".")[0] for entry in entries}
    if all(len(path) == 1 for path in paths) and parents.intersection(entries):
        return {(".".join(node),): node for node in _with_ancestors(e.split(".") for e in entries)}
    return {node: node for node in _with_ancestors(paths)}


def _fit_edges(labels: Iterator[str], parents: set[str], children: set[str]) -> bool:
    """Whether no label is a path, and the pairs form a chain or a label is a bare child."""
    names = {name.strip() for label in labels for name in _unquote(label).split("@")}
    return not any("/" in name for name in names) and not children.isdisjoint(parents | names)


def _with_ancestors(paths: Iterable[Sequence[str]]) -> set[tuple[str, ...]]:
    return {tuple(path[:end]) for path in paths for end in range(1, len(path) + 1)}


def _edge_spellings(edges: list[tuple[str, ...]]) -> dict[tuple[str, ...], Path]:
    parent_of: dict[str, str] = {}
    for parent, child in edges:
        if parent_of.setdefault(child, parent) != parent:
            raise ValueError(
                f"The hierarchy is not a tree: {child!r} has two parents, {parent_of[child]!r} "
                f"and {parent!r}. Keep one of them, or give each parent a copy of the node."
            )
    tops = set(parent_of.values()) - set(parent_of)
    spellings: dict[tuple[str, ...], Path] = {}
    for name in [*parent_of, *tops]:
        line = [name]
        while line[0] in parent_of:
            if parent_of[line[0]] in line:
                raise ValueError(
                    f"The hierarchy is not a tree: {parent_of[line[0]]!r} is its own ancestor. "
                    "Remove an edge of that cycle."
                )
            line.insert(0, parent_of[line[0]])
            check_depth(len(line) - 1, f"The node {name!r}")
        # A single top is the tree's root, not a level.
        path = tuple(line[1:] if len(tops) == 1 else line)
        spellings.update({tuple(line[start:]): path for start in range(len(line))})
    return spellings


def _label(cell: str, number: int, spellings: dict[tuple[str, ...], Path]) -> list[Path] | None:
    if cell in _MISSING:
        return None
    if cell == "n" and (cell,) not in spellings:  # How Clus writes a label with no nodes.
        return []
    nodes = set()
    for node in _unquote(cell).split("@"):
        names = next((names for names in map(_names, _forms(node)) if names in spellings), None)
        if names is None:
            known = ["/".join(spelling) for spelling in spellings]
            raise ValueError(
                f"Line {number} has the label {node!r:.60}, which the header's hierarchy lacks; "
                f"the nearest is {nearest(node, known)!r}. Correct it, add it to the header, or "
                "write ? for a missing label."
            )
        nodes.add(spellings[names])
    return sorted(nodes - {node[:end] for node in nodes for end in range(len(node))} - {()})
