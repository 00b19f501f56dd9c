"""From a file's text to its links, or to the finding that it is a tree without any."""

from typing import Any, Literal

from lexjax._graph import json_form
from lexjax._graph.forms import json_shapes, obo, skos, tables
from lexjax._graph.forms.found import Found, of_hierarchy
from lexjax._io import ARFF, Arff, without_repeats
from lexjax._taxonomy import detection

Format = Literal[detection.Format, "obo", "skos"]

_SAMPLE = 100_000  # Characters.


def read(text: str, format: Format | None, options: detection.Options) -> Found | None:
    """The links in `text`, or None to leave it to `Taxonomy.read`."""
    start = text[:_SAMPLE]
    if format == "arff" or (format is None and ARFF.match(text)):
        declared = Arff(text.split("\n")).declared
        return of_hierarchy(declared.nodes, declared.edges) if declared.edges else None
    if format == "skos" or (format is None and (skos.XML.match(start) or skos.TURTLE.match(start))):
        return skos.read(text)
    if (
        format in (None, "obo")
        and not detection.JSON.match(text)
        and (format or obo.START.search(start))
    ):
        return obo.read(text)
    if format not in (None, "json", "obo", *tables.LINKED_FORMS):
        return None
    text = detection.NOT_CONTENT.sub("", text)
    if format is None:
        detection.refuse_foreign(text)
    if format == "json" or (not options.delimiter and detection.JSON.match(text)):
        return _read_json(text, options)
    return tables.read(detection.split(text, options))


def _read_json(text: str, options: detection.Options) -> Found | None:
    document: Any = detection.parse_json(text, without_repeats)
    if isinstance(document, dict) and document.get("format") == json_form.FORMAT:
        return Found(**json_form.contents(text))
    if detection.is_saved_tree(document):
        return None
    if obo.is_graphs(document):
        return obo.read_graphs(document)
    return json_shapes.read(document, options)
