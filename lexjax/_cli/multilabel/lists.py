"""Lists that programs have written as text: `['a', 'b']`, `[1 2]`, `{a,b}` and the like."""

import ast
import csv
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from lexjax._io import unwrapped_lists

_BRACKETED = re.compile(r"\[[^\[\]]*\]|\{[^{}]*\}")


def written_lists(texts: Collection[str]) -> dict[str, list[Any]]:
    """The items of those texts that are lists. Bare names need brackets around every text."""
    lists = {text: items for text in texts if (items := _literal(text)) is not None}
    others = [text for text in texts if text and text not in lists]
    if all(map(_BRACKETED.fullmatch, others)):
        lists |= {text: _bare(text[1:-1]) for text in others}
    return lists


def _literal(text: str) -> list[Any] | None:
    # First, since Python would join the strings of NumPy's ['a' 'b'].
    if isinstance(items := unwrapped_lists([text])[text], tuple):
        return list(items)
    if text.startswith(("[", "(", "{", "set(")):
        with suppress(ValueError, SyntaxError, TypeError):
            if isinstance(value := ast.literal_eval(text), list | tuple | set):
                return [str(item) if type(item) is int else item for item in value]
    return None


def _bare(inside: str) -> list[str]:
    if re.fullmatch(r"[\d\s]*", inside):
        return inside.split()
    return next(csv.reader([inside.replace("\n", " ")], skipinitialspace=True, escapechar="\\"))
