"""From a file's text to its tree, in the one form that the evidence points to."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lexjax._base import Option, OptionError, count, listing
from lexjax._io import ARFF, Arff, without_repeats
from lexjax._taxonomy import json_form
from lexjax._taxonomy.codes import suggest_lengths
from lexjax._taxonomy.forms import (
    children,
    code_pairs,
    codes,
    edges,
    ids,
    levels,
    nested,
    outline,
    paths,
)
from lexjax._taxonomy.forms.cells import are_names
from lexjax._taxonomy.forms.evidence import Evidence, Fit, Reading
from lexjax._taxonomy.forms.foreign import refuse_foreign
from lexjax._taxonomy.forms.options import Options
from lexjax._taxonomy.forms.splitting import split
from lexjax._taxonomy.forms.table import Table, spread
from lexjax._taxonomy.paths import Path, show_path

# Those whose evidence can be strongest come first. Among equal readings, so does the one taken.
FORMS = ids, edges, code_pairs, outline, codes, levels, children, paths
JSON = re.compile(
    r"""(\s*+(#|/\*).*+)*+\s*(\{\s*(["'}]|$)|\[\s*(["'\[\]{]|-?\d+\s*(,|\]\s*$)|$))"""
)
# The fences and rules of text pasted from Markdown, and comments as JavaScript writes them.
NOT_CONTENT = re.compile(r"^[ \t]*+(```\w*[ \t]*|[|: ]*---[-|: ]*|// .*)$", re.MULTILINE)

_Candidate = tuple[str, Fit]


def read(text: str, options: Options) -> Reading:
    """The tree in `text`."""
    format = options.format
    if any(mark in text for mark in ("```", "---", "// ")):
        text = NOT_CONTENT.sub("", text)
    if format is None and not ARFF.match(text):
        refuse_foreign(text)
    if format == "arff" or (format is None and ARFF.match(text)):
        reading = Reading(Arff(text.split("\n")).hierarchy)
    elif format == "json" or (format != "paths" and not options.delimiter and JSON.match(text)):
        reading = _read_json(json_form.parse(text, without_repeats), options)
    else:
        reading = _read_table(split(text, options))
    if not any(reading.paths):
        raise ValueError("It lists no classes. Lines that start with # are comments.")
    return reading


def _read_json(document: Any, options: Options) -> Reading:
    if json_form.is_saved_tree(document):
        return Reading(*json_form.contents(document), is_saved=True)
    json_form.refuse_saved_graph(document)
    as_table = replace(options, format=None) if options.format == "json" else options
    table = nested.as_table(document, as_table)
    return _read_table(table) if table else nested.read(document, options.format, options.sep)


def _read_table(table: Table) -> Reading:
    if not table.rows:
        return Reading([])
    asked = table.options.format
    forms = [form for form in FORMS if asked in (None, form.FORMAT)]
    best: list[_Candidate] = []
    for form in forms:
        if not best or best[0][1].evidence <= form.STRONGEST:
            best += [(form.FORMAT, fit) for fit in form.fits(table)]
            strongest = max((fit.evidence for _, fit in best), default=None)
            best = [(name, fit) for name, fit in best if fit.evidence == strongest]
    if asked and not best:
        needs = f" with {forms[0].NEEDS}."
        raise OptionError("For ", Option("format", asked), ", pass ", Option("columns"), needs)
    if asked:
        best = best[:1]
    elif not best or best[0][1].evidence == Evidence.NONE:
        choices = *_choices(table), *_other_options(table)
        raise OptionError("Nothing in it shows how the tree is written.", *choices)
    if table.doubt and all(name != "children" for name, _ in best):
        raise table.doubt
    try:
        reading, *rivals = [fit.read() for _, fit in best]
    except ValueError as error:
        if asked:
            raise
        least = Evidence.PATTERN if best[0][1].evidence == Evidence.LINKED else Evidence.NONE
        raise OptionError(error, *_choices(table, least)) from None
    if any(_nodes(rival) != _nodes(reading) for rival in rivals):
        raise OptionError("It can be read in several ways.", *_choices(table))
    reading.notes[:0] = _unused(table, best[0][1])
    return reading


def _nodes(reading: Reading) -> dict[Path, None]:
    return {path[:end]: None for path in reading.paths for end in range(1, len(path) + 1)}


def _choices(table: Table, least: Evidence = Evidence.NONE) -> Iterator[object]:
    """The parts of a message that shows each tree that can be read, and how to ask for it."""
    seen = []
    found = [
        (form.FORMAT, fit) for form in FORMS for fit in form.fits(table) if fit.evidence >= least
    ]
    for name, fit in sorted(found, key=lambda candidate: -candidate[1].evidence):
        options = [Option("format", name), *fit.options]
        options += [Option("header", False)] if table.doubt and name != "children" else []
        ask = "\nWith", *(part for option in options for part in (" ", option))
        try:
            nodes = _nodes(reading := fit.read())
        except ValueError as error:
            if name == "levels" and not fit.evidence:  # Its rows step in, so say where.
                yield from (*ask, ": ", error)
            continue
        names = [reading.titles.get(node, str(node[-1])) for node in spread(list(nodes))]
        if nodes and nodes not in seen and (are_names(names) or table.width == 1):
            seen.append(nodes)
            deepest = max(nodes, key=len)
            shown = dict.fromkeys([*list(nodes)[:3], deepest])
            size = f"{count(len(deepest), 'level')} and {count(len(nodes), 'node')}"
            examples = ", ".join(f"{show_path(node)!r:.70}" for node in shown)
            yield from (*ask, f" it has {size}: {examples}{', …' * (len(nodes) > len(shown))}")
            if name == "codes" and not deepest[1:] and (lengths := suggest_lengths(reading.ids)):
                yield from (
                    "\nIf the codes have levels, pass ",
                    Option("code_lengths", lengths),
                    ".",
                )


def _other_options(table: Table) -> Iterator[object]:
    if table.doubt:
        yield from ("\n", table.doubt)
    if table.width > 1 and not table.header:
        yield from ("\nIf each line is one name or path, pass ", Option("format", "paths"), ".")
    if table.width > 1:
        yield from ("\nTo use only some of the columns, pass ", Option("columns"), ".")
    else:
        yield from ("\nIf spaces separate its cells, pass ", Option("delimiter", " "), ".")


def _unused(table: Table, fit: Fit) -> Iterator[str]:
    """Notes on the rows and columns that play no part in the tree."""
    if table.above:
        start = " ".join(table.above[0].cells).strip()
        yield f"skipped {count(len(table.above), 'row')} above the header: {start!r:.60}"
    if table.header and not table.chosen and set(table.usable) - set(fit.columns):
        used = [table.headings[index] or index for index in fit.columns]
        yield f"took the tree from {listing(used)}, of {count(len(table.usable), 'column')}"
