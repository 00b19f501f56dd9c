"""OBO ontologies, as text or as OBO Graphs JSON.

A term's parents are those of `is_a` and `part_of`, along which the Gene Ontology passes an
annotation upwards. No import is followed.
"""

import io
import re
from collections.abc import Iterator
from typing import Any

from lexjax._graph.forms.extra import require
from lexjax._graph.forms.found import Found, of_terms
from lexjax._graph.order import check_size

START = re.compile(r"\A(\s*+!.*+)*+\s*+format-version:|^ *\[Term\][ \t]*\n\s*\w+:", re.MULTILINE)

_UPWARDS = "is_a", "part_of", "BFO:0000050"  # The last is part_of by its id.
# A link with a gci_ qualifier holds only in some species.
_NEEDED = re.compile(
    r"^[ \t]*+(\[\w+\]|(?:id|name|alt_id|is_obsolete):[ \t]*+[^\s!].*"
    r"|(?:is_a:|relationship:[ \t]*(?:part_of|BFO:0000050)[ \t])(?!.*\{.*gci_).*)",
    re.MULTILINE,
)
_PURL = re.compile(r"http://purl\.obolibrary\.org/obo/(?:([A-Za-z]\w*?)_(\w+)|\w+#(part_of))")


def read(text: str) -> Found:
    """The terms of an OBO file."""
    check_size(text.count("[Term]"), 0)
    stream = io.StringIO("\n".join(_stanzas(text)))  # obonet would open a string, even a URL.
    try:
        network = require("obonet").read_obo(stream, ignore_obsolete=False)
    except KeyError:
        raise ValueError("A [Term] has no id. Give it one, or remove it.") from None
    terms = {id: tags for id, tags in network.nodes(data=True) if tags}
    obsolete = {id for id, tags in terms.items() if tags.get("is_obsolete") == "true"}
    found = of_terms(((up, id) for id, up in network.edges()), terms, obsolete)
    found.add_titles((id, _unescaped(tags.get("name", ""))) for id, tags in terms.items())
    found.add_ids((other, id) for id in found.nodes for other in terms[id].get("alt_id", ()))
    return found


def is_graphs(document: Any) -> bool:
    """Whether parsed JSON is in the form of OBO Graphs."""
    graphs = document.get("graphs") if isinstance(document, dict) else None
    return isinstance(graphs, list) and any(type(g) is dict and "nodes" in g for g in graphs)


def read_graphs(document: Any) -> Found:
    """The classes of OBO Graphs JSON, under the ids that they have in OBO."""
    try:
        nodes = [node for graph in document["graphs"] for node in graph.get("nodes", ())]
        links = [edge for graph in document["graphs"] for edge in graph.get("edges", ())]
        terms = {_short(node["id"]): node for node in nodes if node.get("type", "CLASS") == "CLASS"}
        meta = {id: term.get("meta") or {} for id, term in terms.items()}
        edges = [
            (_short(e["obj"]), _short(e["sub"])) for e in links if _short(e["pred"]) in _UPWARDS
        ]
        found = of_terms(edges, terms, {id for id in terms if meta[id].get("deprecated")})
        found.add_titles((id, term.get("lbl") or "") for id, term in terms.items())
        found.add_ids(
            (value["val"], id)
            for id in found.nodes
            for value in meta[id].get("basicPropertyValues", ())
            if value["pred"].endswith("hasAlternativeId")
        )
    except (LookupError, TypeError, AttributeError):
        raise ValueError(
            'In OBO Graphs, each node needs an "id", and each edge a "sub", a "pred" and an "obj".'
        ) from None
    return found


def _stanzas(text: str) -> Iterator[str]:
    """The lines that matter, spaced as obonet needs. To parse the rest takes most of the time."""
    yield from ("ontology: any", "")  # Or obonet logs a warning.
    is_term = False
    for line in _NEEDED.findall(text):
        if line[0] == "[":
            is_term = line == "[Term]"
            # With a tag, a term that has only an id differs from one that is only linked to.
            yield "\n[Term]\nis_anonymous: false" if is_term else ""
        elif is_term:
            words = line.replace(":", ": ", 1).split()
            # Whatever follows an id is a comment.
            yield " ".join(words[: {"name:": None, "relationship:": 3}.get(words[0], 2)])


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: " " if match[1] in "ntW" else match[1], text)


def _short(iri: str) -> str:
    match = _PURL.fullmatch(iri)
    return iri if not match else match[3] or f"{match[1]}:{match[2]}"
