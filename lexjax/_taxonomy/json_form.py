"""The JSON form in which a tree is stored."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lexjax._base import MAX_DEPTH, check_depth
from lexjax._io import USE_A_GRAPH
from lexjax._taxonomy.paths import Path

FORMAT = "lexjax.taxonomy"
VERSION = 2

_MAX_NESTING = 3 * MAX_DEPTH  # A level may take an object and a list, and nodes may have notes.
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def dump(leaves: Sequence[Path], titles: Mapping[Path, str], ids: Mapping[str, Path]) -> str:
    """The leaves, which determine the tree, one to a line so that changes diff well.

    Only titles and ids need version 2, so older releases can still open a tree that has none.
    """
    lists: dict[str, Any] = {"leaves": leaves}
    if titles or ids:
        lists |= {"titles": titles.items(), "ids": ids.items()}
    fields = [f'"format": "{FORMAT}"', f'"version": {VERSION if titles or ids else 1}']
    for key, entries in lists.items():
        lines = ",".join(f"\n  {json.dumps(entry)}" for entry in entries)
        fields.append(f'"{key}": [{lines}\n]')
    return f"{{{', '.join(fields)}}}\n"


def parse(text: str | bytes, object_pairs_hook: Callable[..., Any] | None = None) -> Any:
    """`json.loads`, with every failure as a ValueError that says what to do."""
    # The parser recurses, and under a raised recursion limit it would overflow the C stack.
    if _nesting(text) > _MAX_NESTING:
        check_depth(_MAX_NESTING, "The JSON")
    try:
        return json.loads(text, object_pairs_hook=object_pairs_hook)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"This is not valid JSON: {error}. Correct it there, or check that it is not cut short."
        ) from None


def is_saved_tree(document: Any) -> bool:
    """Whether parsed JSON claims to be in this form."""
    return isinstance(document, dict) and document.get("format") == FORMAT


def refuse_saved_graph(document: Any) -> None:
    """Raise if parsed JSON is what `Graph.to_json` wrote."""
    if isinstance(document, dict) and document.get("format") == "lexjax-graph":
        raise ValueError(f"It is a saved graph, so {USE_A_GRAPH}")


def contents(document: Any) -> tuple[list[list[Any]], dict[Path, str], dict[str, Path]]:
    """The leaves, the titles and the ids in parsed JSON of this form."""
    if not is_saved_tree(document):
        raise ValueError(
            "This JSON was not written by Taxonomy.to_json. For nested JSON, use Taxonomy.read."
        )
    version, leaves = document.get("version"), document.get("leaves")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"This taxonomy has the newer format version {version}, and this lexjax reads up to "
            f"{VERSION}. Upgrade lexjax."
        )
    whole = isinstance(leaves, list) and all(map(_is_path, leaves))
    if version not in (1, 2) or not whole:
        raise ValueError(
            'This taxonomy is damaged: it needs a "version", and "leaves" as lists of names. '
            "Write it again with Taxonomy.to_json."
        )
    described: Any = document if version == 2 else {"titles": [], "ids": []}
    titles, ids = described.get("titles"), described.get("ids")
    if not (_are_pairs(titles, _is_path, _is_text) and _are_pairs(ids, _is_text, _is_path)):
        raise ValueError(
            'This taxonomy is damaged: it needs "titles" as [path, title] pairs, and "ids" as '
            "[id, path] pairs. Write it again with Taxonomy.to_json."
        )
    return leaves, {tuple(path): title for path, title in titles}, {i: tuple(p) for i, p in ids}


def _are_pairs(entries: Any, first: Callable[[Any], bool], second: Callable[[Any], bool]) -> bool:
    return isinstance(entries, list) and all(
        isinstance(pair, list) and len(pair) == 2 and first(pair[0]) and second(pair[1])
        for pair in entries
    )


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and value != ""


def _is_path(leaf: Any) -> bool:
    names = leaf if isinstance(leaf, list) else []
    return bool(names) and all(type(name) in (str, int) and name != "" for name in names)


def _nesting(text: str | bytes) -> int:
    """How deep the brackets outside strings go."""
    content = text.encode(errors="replace") if isinstance(text, str) else text
    codes = np.frombuffer(_STRING.sub(b"", content), np.uint8)
    brackets = codes[np.isin(codes, list(b"[]{}"))]
    return int(np.cumsum(np.where(np.isin(brackets, list(b"[{")), 1, -1)).max(initial=0))
