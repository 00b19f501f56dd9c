"""The JSON form in which a tree is stored."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from lexjax._taxonomy.limits import MAX_DEPTH
from lexjax._taxonomy.paths import Path

FORMAT = "lexjax.taxonomy"
VERSION = 1


def dump(leaves: Sequence[Path]) -> str:
    """The leaves, which determine the tree, one to a line so that changes diff well."""
    lines = ",\n".join(f"  {json.dumps(leaf)}" for leaf in leaves)
    return f'{{"format": "{FORMAT}", "version": {VERSION}, "leaves": [\n{lines}\n]}}\n'


def parse(text: str | bytes, object_pairs_hook: Callable[..., Any] | None = None) -> Any:
    """`json.loads`, with every failure as a ValueError that says what to do."""
    try:
        return json.loads(text, object_pairs_hook=object_pairs_hook)
    except RecursionError:
        raise ValueError(
            f"The JSON is nested far more than {MAX_DEPTH} levels deep, which is the limit."
        ) from None
    except json.JSONDecodeError as error:
        raise ValueError(
            f"This is not valid JSON: {error}. Check that it is not cut short."
        ) from None


def is_saved_tree(document: Any) -> bool:
    """Whether parsed JSON claims to be in this form."""
    return isinstance(document, dict) and document.get("format") == FORMAT


def leaves_of(document: Any) -> list[list[Any]]:
    """The leaves in parsed JSON of this form."""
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
    whole = isinstance(leaves, list) and all(isinstance(leaf, list) and leaf for leaf in leaves)
    if version != VERSION or not whole:
        raise ValueError(
            'This taxonomy is damaged: it needs a "version", and "leaves" as lists of names. '
            "Write it again with Taxonomy.to_json."
        )
    return leaves
