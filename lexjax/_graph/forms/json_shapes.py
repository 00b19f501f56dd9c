"""Links in JSON: nodes that name their parents or children, nodes beside edges, or bare pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from lexjax._base import Option
from lexjax._graph.forms import tables
from lexjax._graph.forms.found import Edge, Found, doubts, of_ids, of_names
from lexjax._graph.order import check_size
from lexjax._taxonomy import detection

# Keys, without their case and underscores, in order of preference.
_ID = "id", "uid", "uri", "key", "code"
_TITLE = "name", "label", "title"
_PARENTS = "parents", "parentids", "parent", "parentid", "broader", "isa"
_CHILDREN = "children", "childids", "childrenids", "narrower", "subcategories"
_EDGES = "edges", "links"
_ENDS = ("parent", "child"), ("source", "target"), ("from", "to")
_WRAPPERS = "nodes", "terms", "concepts", "categories", "classes", "labels", "items", "data"
_TURN = ["swap the two in each pair."]

Record = dict[str, Any]


def read(document: Any, options: detection.Options) -> Found | None:
    """The links in parsed JSON, or None if it is a tree of names."""
    fields = _fields(document) if isinstance(document, dict) else {}
    edges = _first(fields, _EDGES)
    if isinstance(edges, list) and not all(map(_is_name, edges or [{}])):
        return _beside_edges(fields.get("nodes") or [], edges, options)
    branches = [key for key, value in fields.items() if isinstance(value, list | dict)]
    wrapped = [key for key in branches if key in _WRAPPERS and fields[key]]
    if len(wrapped) == 1 and (len(branches) == 1 or _records(fields[wrapped[0]])):
        document = fields[wrapped[0]]
    records = _records(document)
    if options.columns is None and (found := _of_records(records, options)):
        return found
    if isinstance(document, dict) and any(key in each for each in records for key in _PARENTS):
        document = records
    as_table = replace(options, format=None) if options.format == "json" else options
    if table := detection.json_table(document, as_table):
        return tables.read(table)
    return _of_pairs(document, options)


def _beside_edges(nodes: Any, edges: list[Any], options: detection.Options) -> Found:
    """The form of networkx and D3: {"nodes": […], "edges": […]}."""
    if not isinstance(nodes, list):
        nodes = _records(nodes) or list(nodes)
    records = [_fields(node) if isinstance(node, dict) else {"id": node} for node in nodes]
    ids = list(map(_id, records))
    pairs = [_ends(edge, place) for place, edge in enumerate(edges)]
    known, linked = set(ids), {end for pair in pairs for end in pair}
    if ids and known.isdisjoint(linked) and linked <= (at := _by_place(ids)).keys():
        pairs = [(at[parent], at[child]) for parent, child in pairs]
    elif ids and (unlisted := linked - known):
        raise ValueError(f"An edge has {min(unlisted)!r:.60}, which the nodes lack. Add it there.")
    found = Found(pairs, ids) if ids else of_names(pairs)
    _describe(found, records)
    if not options.format and not all("parent" in _fields(e) for e in edges[:1] if type(e) is dict):
        found.warnings += doubts(pairs, _TURN, None)
    return found


def _by_place(ids: list[str]) -> dict[str, str]:
    return {str(place): id for place, id in enumerate(ids)}


def _ends(edge: Any, place: int) -> Edge:
    ends = edge
    if isinstance(edge, dict):
        fields = _fields(edge)
        ends = next(([fields[a], fields[b]] for a, b in _ENDS if {a, b} <= fields.keys()), None)
    if not (isinstance(ends, list) and len(ends) == 2 and all(map(_is_name, ends))):
        raise ValueError(f'Edge {place} is {edge!r:.60}. Write it as {{"parent": …, "child": …}}.')
    return _text(ends[0]), _text(ends[1])


def _records(document: Any) -> list[Record]:
    """The nodes of a list, of an object whose keys are ids, or the one at the top."""
    if isinstance(document, list):
        return list(map(_fields, document)) if all(type(e) is dict for e in document) else []
    if not isinstance(document, dict):
        return []
    if _is_name(_first(fields := _fields(document), _ID)):
        return [fields]
    if not all(isinstance(value, dict) for value in document.values()):
        return []
    records = [{"id": id} | _fields(value) for id, value in document.items()]
    # In {"wear": {"children": {…}}}, the keys are classes.
    are_names = any(isinstance(_first(each, _PARENTS + _CHILDREN), dict) for each in records)
    return [] if are_names else records


def _of_records(tops: list[Record], options: detection.Options) -> Found | None:
    """Nodes with links to their parents or children. One that is written twice is one node."""
    if not _are_linked(tops):
        return None
    records, is_nested = list(tops), False
    edges: list[Edge] = []
    for record in records:
        check_size(0, len(edges))
        inner = [_fields(child) for child in _many(record, _CHILDREN) if isinstance(child, dict)]
        if not _has_ids(inner):
            return None
        records += inner
        is_nested |= bool(inner)
        edges += [(parent, _id(record)) for parent in _named(record, _PARENTS)]
        edges += [(_id(record), child) for child in _named(record, _CHILDREN)]
    ids = set(map(_id, records))
    if _has_ids(records) and (unlisted := [edge for edge in edges if edge[1] not in ids]):
        if not any(child in ids for _, child in edges):
            return None  # Its children are names, as in a tree.
        raise ValueError(
            f"{unlisted[0][0]!r:.60} has the child {unlisted[0][1]!r:.60}, but no entry has that "
            "id. Add one, or remove the child."
        )
    edges += [("", id) for id in ids - {child for _, child in edges}]
    if not _has_ids(records):
        has_parents = any(key in record for record in records for key in _PARENTS)
        return of_names(edges) if has_parents else _unless_a_tree(edges, options)
    found = of_ids(edges, ids)
    try:
        _describe(found, records)
    except ValueError:
        if is_nested:
            return None  # Each node numbers its children afresh.
        raise
    return found


def _are_linked(records: list[Record]) -> bool:
    """Whether these are named nodes with links. Flat ones are left to be read as a table."""
    is_flat = not any(isinstance(value, list | dict) for each in records for value in each.values())
    return (
        not is_flat
        and any(key in each for each in records for key in _PARENTS + _CHILDREN)
        and any(_is_name(_first(each, _ID + _TITLE)) for each in records)
        and (_has_ids(records) or not any(map(_has_inner_nodes, records)))
    )


def _of_pairs(document: Any, options: detection.Options) -> Found | None:
    """[["parent", "child"]] or {"parent": ["child"]}."""
    pairs = document
    if isinstance(document, dict) and all(isinstance(each, list) for each in document.values()):
        pairs = [[parent, child] for parent, below in document.items() for child in below or [""]]
    if not (isinstance(pairs, list) and pairs):
        return None
    if not all(type(p) is list and len(p) == 2 and all(map(_is_name, p)) for p in pairs):
        return None
    edges = [(_text(parent), _text(child)) for parent, child in pairs]
    if edges[0] in (("parent", "child"), ("child", "parent")):
        return of_names(edge if edges[0][0] == "parent" else edge[::-1] for edge in edges[1:])
    return _unless_a_tree(edges, options)


def _unless_a_tree(edges: list[Edge], options: detection.Options) -> Found | None:
    """With format="json", a name that recurs is another node, as in a taxonomy."""
    if options.format == "json":
        return None
    found = of_names(edges)
    found.warnings += [] if options.format else doubts(edges, _TURN, Option("format", "json"))
    return found


def _describe(found: Found, records: Sequence[Record]) -> None:
    titled = ((_id(each), _first(each, _TITLE)) for each in records if _has_ids([each]))
    found.add_titles((id, _text(title)) for id, title in titled if _is_name(title))
    keys = [
        key for key in {key for each in records for key in each} if tables.is_alternative_id(key)
    ]
    found.add_ids((id, _id(each)) for each in records for id in _named(each, keys))


def _has_ids(records: Sequence[Record]) -> bool:
    return all(_is_name(_first(record, _ID)) for record in records)


def _has_inner_nodes(record: Record) -> bool:
    return any(isinstance(child, dict) for child in _many(record, _CHILDREN))


def _id(record: Record) -> str:
    id = _first(record, _ID + _TITLE)
    if not (_is_name(id) and _text(id)):
        raise ValueError(f'The node {record!r:.80} has no "id". Give it a string or an integer.')
    return _text(id)


def _named(record: Record, keys: Sequence[str]) -> Iterator[str]:
    """The ids in a field, which may hold one or several, bare or as nodes."""
    for each in _many(record, keys):
        if not (_is_name(each) or isinstance(each, dict)):
            raise ValueError(f"{_id(record)!r:.60} links to {each!r:.60}, where an id should be.")
        yield _id(_fields(each)) if isinstance(each, dict) else _text(each)


def _many(record: Record, keys: Sequence[str]) -> list[Any]:
    value = _first(record, keys)
    listed = value if isinstance(value, list) else [value]
    return [each for each in listed if each not in (None, "") and each == each]  # Nor NaN.


def _fields(record: Record) -> Record:
    return {key.casefold().replace("_", "").replace(" ", ""): v for key, v in record.items()}


def _first(record: Record, keys: Sequence[str]) -> Any:
    return next((record[key] for key in keys if record.get(key) is not None), None)


def _is_name(value: Any) -> bool:
    return type(value) in (str, int) or (type(value) is float and value.is_integer())


def _text(name: str | float) -> str:
    return name.strip() if isinstance(name, str) else str(int(name))
