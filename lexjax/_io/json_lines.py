"""JSON Lines, or one JSON array of objects."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

from lexjax._base import check_limit
from lexjax._io import limits
from lexjax._io.layout import without_repeats
from lexjax._io.rows import lines
from lexjax._io.table import Table
from lexjax._io.typed import Record, tabulate

_DECODER = json.JSONDecoder(object_pairs_hook=without_repeats)


def read(name: str, blocks: Iterable[str], stack: ExitStack, *, array: bool) -> Table:
    """A column for every key of any row."""
    return tabulate(name, [], _objects(_items(blocks) if array else _lines(blocks)), stack)


def _lines(blocks: Iterable[str]) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines(blocks), 1):
        if (line := line.strip()) and not line.startswith(("#", "//", "```")):  # Comments.
            yield number, _parse(line, number)


def _items(blocks: Iterable[str]) -> Iterator[tuple[int, Any]]:
    parts, size = [], 0
    for block in blocks:
        parts.append(block)
        size, fix = size + len(block), "Write an object on each line."
        check_limit(size, limits.MAX_JSON_ARRAY, "It is one JSON array of", "characters", fix)
    return enumerate(_parse("".join(parts), 1), 1)


def _objects(items: Iterable[tuple[int, Any]]) -> Iterator[Record]:
    for number, item in items:
        if not isinstance(item, dict):
            raise ValueError(f'Row {number} is {item!r:.40}, not an object like {{"a": "b"}}.')
        yield number, item


def _parse(text: str, line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        problem, line = f"{error.msg}, at character {error.colno}", line + error.lineno - 1
    except ValueError as error:
        raise ValueError(f"Line {line}: {error}") from None
    except RecursionError as error:
        problem = str(error)
    raise ValueError(f"Line {line} is not valid JSON ({problem}). Write one object on each line.")
