"""The one tree that a table gives, or else the options that choose among several."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lexjax._base import Option, OptionError, count
from lexjax._io.hierarchies import levels, linked, lists
from lexjax._io.hierarchies.codes import most
from lexjax._io.hierarchies.grid import Grid, is_name
from lexjax._io.hierarchies.hierarchy import (
    DoubtError,
    Hierarchy,
    MisfitError,
    Options,
    every_node,
    shown,
)

Layout = Callable[[Grid], Hierarchy]

# A layout does not explain a file if it passes over the signs of one in an earlier group.
_GROUPS: Sequence[Sequence[Layout]] = (
    (linked.parents,),  # Each row names its parent.
    (linked.children, linked.edges, lists.codes, levels.marked_levels, lists.paths),
    (lists.outline, lists.other_paths),  # Many lists of codes have indents and marks as well.
    (levels.levels, lists.plain_list),  # There is no sign at all.
)
_NAMED: Mapping[str, Sequence[Layout]] = {
    "codes": (lists.codes, levels.levels),
    "ids": (linked.parents,),
    "edges": (linked.parents, linked.edges),
    "children": (linked.children,),
    "levels": (levels.levels,),
    "paths": (lists.paths, lists.plain_list),
    "outline": (levels.levels, lists.outline),
}
_MOST_SHOWN = 6


def read_grid(grid: Grid) -> Hierarchy:
    """The hierarchy that every layout gives which explains the table."""
    options, misfits = grid.options, list[MisfitError]()
    if not grid.rows:
        return Hierarchy([])
    for group in _groups(grid):
        readings, failures = [], []
        for layout in group:
            try:
                readings.append(finished(layout(grid), options))
            except MisfitError as error:
                misfits.append(error)
            except ValueError as error:
                failures.append(error)
        if any(_shape(other) != _shape(readings[0]) for other in readings[1:]):
            raise DoubtError("It can be read in several ways.")
        if readings:
            return readings[0]
        if failures:
            choices = [choice for error in failures for choice in getattr(error, "choices", ())]
            raise DoubtError(failures[0], choices=choices, guesses=_columns(grid))
    nearest = max(
        misfits[::-1], key=lambda misfit: misfit.line, default=MisfitError("It has no columns.")
    )
    if options.format:
        fix = [] if options.columns is not None else [" Name them with ", Option("columns"), "."]
        raise OptionError("It does not fit ", Option("format", options.format), ". ", nearest, *fix)
    line, cells = grid.rows[0]
    why = nearest if nearest.line else f"Line {line} has {cells!r:.80}."
    raise DoubtError("Nothing in it shows how the tree is written. ", why, guesses=_columns(grid))


def finished(found: Hierarchy, options: Options) -> Hierarchy:
    """As a graph or as a tree, whichever is wanted."""
    return found.as_graph() if options.is_graph else found.as_tree()


def chosen(read: Callable[[Options], Hierarchy], options: Options) -> Hierarchy:
    """What `read` gives. If it is in doubt, the error shows what further options would give."""
    try:
        return read(options)
    except DoubtError as doubt:
        parts: list[object] = [doubt]
        readings = list(_readings(read, options, {}, doubt.choices))
        # A layout that is named reads almost anything, and makes a chain of what it cannot place.
        others = _readings(read, options, {}, [*_formats(), *doubt.guesses])
        readings += [each for each in others if _is_likely(each[1])]
        shapes = []
        for added, found in readings:
            if (shape := _shape(found)) not in shapes and len(shapes) < _MOST_SHOWN:
                shapes.append(shape)
                flags = (part for pair in added.items() for part in (" ", Option(*pair)))
                parts += "\nWith", *flags, f" it has {_summary(found)}"
        if options.columns is None and doubt.guesses:
            parts += "\nTo use other columns, name them with ", Option("columns"), "."
        raise OptionError(*parts) from None


def _groups(grid: Grid) -> Sequence[Sequence[Layout]]:
    """The layouts that make use of every option that was given."""
    options, format = grid.options, grid.options.format
    if options.code_lengths is not None and options.sep is not None:
        raise OptionError(
            Option("sep"),
            " splits paths, and ",
            Option("code_lengths"),
            " codes. Pass one of them.",
        )
    for name, layout, its_format in (
        ("sep", lists.paths, "paths"),
        ("code_lengths", lists.codes, "codes"),
    ):
        if getattr(options, name) is not None:
            if format not in (None, its_format):
                raise OptionError(
                    Option(name), " does not apply to ", Option("format", format), "."
                )
            return [[layout]]
    groups = [[layout] for layout in _NAMED[format]] if format else _GROUPS
    if grid.has_ids:  # It has lines, and no columns to link or to rank.
        return [[each for each in group if each.__module__ == lists.__name__] for group in groups]
    return groups


def _columns(grid: Grid) -> list[dict[str, Any]]:
    """Choices of columns that the cells alone bear out, and that of them all."""
    if grid.options.format or grid.chosen or not grid.candidates[1:]:
        return []
    return [*linked.choices(grid), *levels.choices(grid), {"columns": grid.choice(grid.candidates)}]


def _formats() -> list[dict[str, Any]]:
    return [{"format": format} for format in _NAMED]


def _readings(
    read: Callable[[Options], Hierarchy],
    options: Options,
    added: Mapping[str, Any],
    choices: Sequence[Mapping[str, Any]],
) -> Iterator[tuple[Mapping[str, Any], Hierarchy]]:
    """What each choice gives, with the further options that it turns out to need."""
    for choice in choices:
        if any(getattr(options, name) is not None or name in added for name in choice):
            continue
        more = {**added, **choice}
        try:
            found = read(replace(options, **more))
        except DoubtError as doubt:
            formats = [] if "format" in more or "columns" in more else _formats()
            yield from _readings(read, options, more, [*doubt.choices, *formats])
        except ValueError:
            continue
        else:
            if any(found.nodes):
                yield more, found


def _shape(found: Hierarchy) -> object:
    return set(every_node(found.nodes)) if found.edges is None else ({*found.nodes}, {*found.edges})


def _is_likely(found: Hierarchy) -> bool:
    """Whether the nodes have names, and most do not just stand above one other, as above a title."""
    if found.edges is not None:
        return True
    nodes = every_node(found.nodes)
    children = Counter(node[:-1] for node in nodes if node[1:])
    is_pairs = len(children) > 3 and most(number == 1 for number in children.values())
    are_names = all(is_name(str(node[-1])) for node in [*nodes][:_MOST_SHOWN])
    return are_names and not is_pairs and most(found.nodes)


def _summary(found: Hierarchy) -> str:
    if found.edges is not None:
        size = f"{count(len(found.nodes), 'node')} and {count(len(found.edges), 'edge')}"
        nodes, total = found.edges[:3], len(found.edges)
    else:
        every = list(every_node(found.nodes))
        deepest, total = max(every, key=len), len(every)
        size = f"{count(len(deepest), 'level')} and {count(total, 'node')}"
        nodes = list(dict.fromkeys([*every[:2], deepest]))  # type: ignore[arg-type]
    examples = ", ".join(f"{shown(node)!r:.70}" for node in nodes)
    return f"{size}: {examples}{', …' * (total > len(nodes))}"
