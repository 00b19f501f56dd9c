"""SKOS vocabularies in Turtle, N-Triples or RDF/XML.

rdflib is given the text and its syntax. It fetches only for JSON-LD, which is not read, and
Python's XML parser leaves external entities alone.
"""

import logging
import re
from collections import Counter, defaultdict
from typing import Any

from lexjax._graph.forms.extra import require
from lexjax._graph.forms.found import Found, of_terms
from lexjax._graph.order import check_size

XML = re.compile(r"\s*(?=<[?!\w])[\s\S]*?<(\w+:RDF|skos:\w+)\s")
TURTLE = re.compile(
    r"(?:\s*+#.*+)*+\s*+((?i:@?(prefix\s+[\w.-]*:|base)\s*<)|(<\w+:[^\s>]*>|_:\w+)\s+(a\s|<\w+:))"
)

_SKOS, _XL = "http://www.w3.org/2004/02/skos/core#", "http://www.w3.org/2008/05/skos-xl#"
_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
_DEPRECATED = "http://www.w3.org/2002/07/owl#deprecated"
_BASE = "file:///"  # Or a relative IRI would depend on the working directory.
_READ = {
    _TYPE,
    _DEPRECATED,
    *(_SKOS + name for name in ("broader", "narrower", "prefLabel", "notation")),
    *(_XL + name for name in ("prefLabel", "literalForm")),
}

Statements = dict[str, list[tuple[Any, Any]]]


def read(text: str) -> Found:
    """The concepts, under their IRIs."""
    check_size(text.count("skos:Concept ") + text.count("#Concept>"), 0)
    said = _statements(text)
    links = [(up, down) for down, up in said[_SKOS + "broader"]] + said[_SKOS + "narrower"]
    typed = [subject for subject, kind in said[_TYPE] if str(kind) == _SKOS + "Concept"]
    if not (links or typed):
        raise ValueError(
            "It is RDF with no skos:Concept, skos:broader or skos:narrower. Of an OWL ontology, "
            "read the OBO or the OBO Graphs JSON release."
        )
    edges = [(_name(up), _name(down)) for up, down in links]
    labels = _labels(said)
    linked = {end for edge in edges for end in edge}
    terms = {*map(_name, typed), *(linked & labels.keys())}
    deprecated = {_iri(each) for each, value in said[_DEPRECATED] if str(value) in ("true", "1")}
    found = of_terms(edges, terms, deprecated & (terms | linked))

    nodes = {*found.nodes, *(end for edge in found.edges for end in edge)}
    labels = {node: labels[node] for node in nodes & labels.keys()}
    uses = Counter(language for each in labels.values() for language, _ in each)

    def rank(label: tuple[str, str]) -> tuple[Any, ...]:
        language = label[0]
        return language.partition("-")[0] != "en", language != "", -uses[language], label

    found.add_titles((node, min(each, key=rank)[1]) for node, each in labels.items())
    ids = [(str(code), _iri(concept)) for concept, code in said[_SKOS + "notation"]]
    ids += [(re.split("[/#:]", node.rstrip("/"))[-1], node) for node in nodes]
    ids += [(label, node) for node, each in labels.items() for _, label in each]
    found.add_ids((id, node) for id, node in ids if node in nodes and id != found.titles.get(node))
    return found


def _statements(text: str) -> Statements:
    """Each subject and object, for the predicates that are read."""
    rdflib = require("rdflib")
    said: Statements = defaultdict(list)

    class Sieve(rdflib.store.Store):  # type: ignore[name-defined]
        """Keeps less than rdflib's own store, which indexes everything in three ways."""

        def add(self, triple: tuple[Any, Any, Any], *_: Any, **__: Any) -> None:
            if (predicate := str(triple[1])) in _READ:
                said[predicate].append((triple[0], triple[2]))

    syntax, name = ("xml", "RDF/XML") if XML.match(text[:100_000]) else ("turtle", "Turtle")
    # It logs a traceback for each ill-formed date, though none is used.
    log = logging.getLogger("rdflib.term")
    was_disabled, log.disabled = log.disabled, True
    try:
        rdflib.Graph(Sieve()).parse(data=text.lstrip(), format=syntax, publicID=_BASE)
    except Exception as error:  # Its parsers raise errors of many kinds.
        cause = " ".join(str(error).split())
        raise ValueError(
            f"It is not valid {name} ({cause:.200}). Correct it, or check that it is not cut short."
        ) from None
    finally:
        log.disabled = was_disabled
    return said


def _labels(said: Statements) -> dict[str, list[tuple[str, str]]]:
    """The language and the text of each subject's preferred labels."""
    forms = dict(said[_XL + "literalForm"])
    extended = [(each, forms[label]) for each, label in said[_XL + "prefLabel"] if label in forms]
    labels = defaultdict(list)
    for subject, label in said[_SKOS + "prefLabel"] + extended:
        labels[_iri(subject)].append((getattr(label, "language", None) or "", str(label).strip()))
    return labels


def _name(concept: Any) -> str:
    if type(concept).__name__ == "BNode":
        raise ValueError("A concept is a blank node, which no label could name. Give it an IRI.")
    return _iri(concept)


def _iri(term: Any) -> str:
    return str(term).removeprefix(_BASE)
