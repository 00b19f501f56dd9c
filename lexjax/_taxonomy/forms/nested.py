"""Trees in JSON, in the shapes that people write."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from lexjax._base import Option, check_depth
from lexjax._io import Row
from lexjax._taxonomy.forms.cells import is_code
from lexjax._taxonomy.forms.evidence import Reading, doubt
from lexjax._taxonomy.forms.headings import words
from lexjax._taxonomy.forms.links import linked, root_note
from lexjax._taxonomy.forms.listed import add_ids
from lexjax._taxonomy.forms.options import Options
from lexjax._taxonomy.forms.paths import split_paths
from lexjax._taxonomy.forms.table import Table
from lexjax._taxonomy.paths import Name, Path, clean_paths, show_path

_NAME_KEYS = ("name", "label", "labelname", "title", "category", "categoryname", "text", "id")
_CHILD_KEYS = ("children", "subcategories", "subcategory", "subclasses", "nodes", "items")
_WRAPPER_KEYS = ("root", "tree", "taxonomy", "hierarchy", "categories", "classes", "labels")
_NOTE_KEYS = ("synonyms", "aliases", "tags", "keywords", "examples", "path", "meta", "metadata")


class _Habits(NamedTuple):
    """How a document writes the nodes that leave no doubt, which settles those that do.

    Beside {"toys": {"lego": {}}}, the "children" of {"wear": {"children": {…}}} is a class.
    """

    names_as_keys: bool
    numbers_beside_names: bool

    @classmethod
    def of(cls, tree: Any) -> "_Habits":
        plain, queue = [], [tree]
        for value in queue:
            if isinstance(value, list):
                queue += value
            elif isinstance(value, dict):
                below = [each for each in value.values() if each and isinstance(each, dict | list)]
                queue += below
                if below and not _is_record(value):
                    plain += [b for b in below if isinstance(b, dict) and not _is_record(b)]
        return cls(bool(plain), any(map(_is_numbered, plain)))

    def overrule(self, record: dict[str, Any]) -> bool:
        """Whether what looks like a node's fields are classes in this document."""
        if _is_numbered(record):
            return self.numbers_beside_names
        return self.names_as_keys and not _name_key(record)


def as_table(document: Any, options: Options) -> Table | None:
    """A list of flat objects as a table whose lines are its entries; None for any other shape."""
    records = _unwrap(document)
    if isinstance(records, dict) and all(_is_titled_code(*item) for item in records.items()):
        records = [{"code": code, "title": title} for code, title in records.items()]
    if not isinstance(records, list) or not all(isinstance(each, dict) for each in records):
        return None
    values = [value for record in records for value in record.values()]
    if not any(isinstance(value, str | int) for value in values):
        return None
    if any(
        _find(record, _CHILD_KEYS) or not all(map(_is_flat, record.items())) for record in records
    ):
        return None
    keys = dict.fromkeys(key for record in records for key in record)
    header = [key for key in keys if _plain(key) not in _NOTE_KEYS or _plain(key) == "path"]
    cells = [["" if r.get(key) is None else str(r[key]).strip() for key in header] for r in records]
    return Table(header, [Row(number, row) for number, row in enumerate(cells, 1)], options)


def read(document: Any, format: str | None, sep: str | None) -> Reading:
    """The tree in parsed JSON. With format="json", a name that recurs is another node."""
    tree = _unwrap(document)
    if not isinstance(tree, dict | list):
        raise ValueError(f"The JSON holds only {tree!r:.60}. A tree is an object or a list.")
    edges = _edges(document if format == "edges" and isinstance(tree, list) else tree)
    edges = edges or _edges(document)
    chained = {parent for parent, _ in edges} & {b for a, b in edges if a != b}
    rooted = any(_plain(str(parent)) == "root" for parent, _ in edges)
    if edges[:1] == [("parent", "child")] and isinstance(tree, list) and format != "json":
        return linked(edges[1:])
    if format == "edges" or (format is None and chained and rooted):
        if not edges:
            raise ValueError('Edges in JSON are [["parent", "child"]] or {"parent": ["child"]}.')
        return linked(edges)
    if format is None and chained:
        finding = f"{min(chained, key=str)!r} is both a child and a top-level name."
        one, two = Option("format", "edges"), Option("format", "json")
        raise doubt(finding, {"that is one node": one, "they are two": two})
    if isinstance(tree, list) and tree and all(isinstance(each, str) for each in tree):
        names, ids = split_paths(tree, sep)
        reading = Reading(list(clean_paths(names)))
    elif isinstance(tree, list) and tree and all(isinstance(each, list) for each in tree):
        return Reading([tuple(_name(name, ()) for name in path) for path in clean_paths(tree)])
    else:
        nodes = list(_below(tree, (), _Habits.of(tree)))
        reading, ids = Reading([path for path, _ in nodes]), [id for _, id in nodes]
        if isinstance(tree, dict) and (key := _name_key(tree)):
            reading.notes.append(root_note(tree[key]))
    if any(ids):
        add_ids(reading, ids)
    return reading


def _unwrap(document: Any) -> Any:
    """The tree in {"version": 2, "categories": tree} and the like."""
    if isinstance(document, dict):
        branches = [key for key, value in document.items() if not _is_field(value)]
        if len(branches) == 1 and _plain(branches[0]) in _WRAPPER_KEYS:
            return document[branches[0]]
    return document


def _edges(tree: Any) -> list[tuple[Name, Name]]:
    """The links, if `tree` could be a list of pairs or a list of children for each parent."""
    if isinstance(tree, dict) and all(isinstance(value, list) for value in tree.values()):
        tree = [[parent, child] for parent, children in tree.items() for child in children or [""]]
    pairs = isinstance(tree, list) and all(isinstance(e, list) and len(e) == 2 for e in tree)
    if not pairs or not all(type(name) in (str, int) for pair in tree for name in pair):
        return []
    # Keys are always strings, so {"1": [2], "2": [3]} must name one node by 2 and "2".
    parents = {parent for parent, _ in tree}
    return [(a, str(b) if str(b) in parents else b) for a, b in tree]


def _below(value: Any, parent: Path, habits: _Habits) -> Iterator[tuple[Path, str]]:
    """The paths and ids under `parent`, which the JSON describes with `value`."""
    check_depth(len(parent), "The JSON")
    if isinstance(value, list):
        for entry in value:
            if not isinstance(entry, dict):
                yield (*parent, _name(entry, parent)), ""
            elif key := _name_key(entry):
                id_key = _find(entry, ("id", "code"))
                id = entry[id_key] if id_key and id_key != key and _is_field(entry[id_key]) else ""
                yield (node := (*parent, _name(entry[key], parent))), str(id)
                yield from _below(_children(entry, node), node, habits)
            else:
                yield from _below(entry, parent, habits)
    elif isinstance(value, dict) and _is_record(value) and not (parent and habits.overrule(value)):
        yield from _below(_children(value, parent), parent, habits)
    elif isinstance(value, dict):
        for key, below in value.items():
            yield (node := (*parent, _name(key, parent))), ""
            # A number beside a name is a class id or a count. Beside a number it may be a parent.
            if _is_field(below) and (isinstance(below, str) or key.isdecimal()):
                raise ValueError(
                    f"{key!r} under {show_path(parent)} has the value {below!r:.60}, which could "
                    "be its child, its parent or a note. Put children in a list, or write nodes "
                    'as {"name": …, "children": […]}.'
                )
            yield from _below(below, node, habits)


def _is_record(value: dict[str, Any]) -> bool:
    """Whether the keys of `value` are the fields of one node, and not the names of several."""
    branches = [key for key, field in value.items() if not _is_field(field)]
    only_children = len(branches) == 1 and _plain(branches[0]) in _CHILD_KEYS
    return bool(_name_key(value)) or (only_children and isinstance(value[branches[0]], list | dict))


def _children(record: dict[str, Any], node: Path) -> Any:
    key = _find(record, _CHILD_KEYS) or _find(record, _WRAPPER_KEYS)
    if key and not _is_field(record[key]):
        children = record[key]
        return [children] if isinstance(children, dict) and _name_key(children) else children
    for item in record.items():
        if not _is_flat(item) or (item[0] == key and isinstance(item[1], str)):
            raise ValueError(
                f"{show_path(node)} has {item[0]!r}, which may or may not hold its children. "
                'List them under "children", or add "children": [] if there are none.'
            )
    return None


def _name_key(record: dict[str, Any]) -> str | None:
    fields = {key: value for key, value in record.items() if _is_field(value)}
    if isinstance(record.get("children"), list) and record.get("name", []) in (None, ""):
        return "name"  # A node that lacks its name, and not two classes called so.
    # In {"title": 0, "body": 1} the keys are classes.
    return _find(fields, ("id",) if len(record) > 1 and _is_numbered(record) else _NAME_KEYS)


def _is_titled_code(key: str, value: Any) -> bool:
    return is_code(key) and isinstance(value, str) and not is_code(value)


def _is_numbered(record: dict[str, Any]) -> bool:
    return all(type(value) is int for value in record.values())


def _name(value: Any, parent: Path) -> Name:
    name = value.strip() if isinstance(value, str) else value
    if type(name) not in (str, int) or name == "":
        raise ValueError(
            f"Under {show_path(parent)} is {json.dumps(value):.60}, where a name should be. "
            "A name is a string that is not empty, or an integer."
        )
    return name


def _find(record: dict[str, Any], wanted: tuple[str, ...]) -> str | None:
    keys = {_plain(key): key for key in record}
    return next((keys[key] for key in wanted if key in keys), None)


def _plain(key: str) -> str:
    return "".join(words(key))


def _is_field(value: Any) -> bool:
    return isinstance(value, str | int | float) and value != ""


def _is_flat(item: tuple[str, Any]) -> bool:
    key, value = item
    return not (value and isinstance(value, list | dict)) or _plain(key) in _NOTE_KEYS
