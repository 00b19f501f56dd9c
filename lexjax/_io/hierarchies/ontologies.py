"""Thesauri and ontologies: SKOS, OBO, and OBO Graphs JSON. No import is followed.

rdflib is given the text and its syntax. It fetches only for JSON-LD, which is not read, and
Python's XML parser leaves external entities alone.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat

from lexjax._base import count, listing
from lexjax._io.hierarchies.hierarchy import Hierarchy

OBO = re.compile(r"\A(\s*+!.*+)*+\s*+format-version:|^ *\[Term\][ \t]*\n\s*\w+:", re.MULTILINE)

_XML = re.compile(r"\s*(?=<[?!\w])[\s\S]*?<(\w+:RDF|skos:\w+)\s")
_TURTLE = re.compile(
    r"(?:\s*+#.*+)*+\s*+((?i:@?(prefix\s+[\w.-]*:|base)\s*<)|(<\w+:[^\s>]*>|_:\w+)\s+(a\s|<\w+:))"
)
_SKOS, _XL = "http://www.w3.org/2004/02/skos/core#", "http://www.w3.org/2008/05/skos-xl#"
_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
_DEPRECATED = "http://www.w3.org/2002/07/owl#deprecated"
_REPLACED_BY = "http://purl.org/dc/terms/isReplacedBy"
_BASE = "file:///"  # Or a relative IRI would depend on the working directory.
_MOST_GROWTH = 10  # Of XML through its entities, which are meant to shorten IRIs.

# The Gene Ontology passes an annotation upwards along these. The last is part_of by its id.
_UPWARDS = "is_a", "part_of", "BFO:0000050"
_PURL = re.compile(r"http://purl\.obolibrary\.org/obo/(?:([A-Za-z]\w*?)_(\w+)|\w+#(part_of))")
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*+)"')
_UNQUOTED = re.compile(r"(?:\\.|[^\\!{]|(?<!\s)[!{]|\{(?!\w++=))*+")  # Up to a comment.


@dataclass
class _Term:
    """What a file says of one term. `codes` are its further ids, and `aliases` weaker ones."""

    title: str = ""
    description: str = ""
    parents: list[str] = field(default_factory=list)
    synonyms: list[str] = field(default_factory=list)
    codes: list[str] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)
    is_retired: bool = False
    successors: list[str] = field(default_factory=list)


def _hierarchy(terms: Mapping[str, _Term]) -> Hierarchy:
    """The terms that are in use. They may refer to terms of another file."""
    retired = {id: term for id, term in terms.items() if term.is_retired}
    live = {id: term for id, term in terms.items() if id not in retired}

    def in_use(ids: Iterable[str], step: str) -> list[str]:
        """The ids, with each that is retired giving way to its parents or its successors."""
        queue = list(dict.fromkeys(ids))
        seen = set(queue)
        for id in queue:
            queue += (new := [e for e in getattr(retired.get(id), step, ()) if e not in seen])
            seen.update(new)
        return [id for id in queue if id not in retired]

    found = Hierarchy.of_links(
        ("" if parent == id else parent, id)
        for id, term in live.items()
        for parent in in_use(term.parents, "parents") or [""]
    )
    found.has_root = False
    found.add_titles((id, term.title) for id, term in live.items())
    found.names = {id: found.titles.get(id, id) for id in found.nodes}
    found.descriptions = {id: term.description for id, term in live.items() if term.description}
    found.synonyms = {id: tuple(dict.fromkeys(t.synonyms)) for id, t in live.items() if t.synonyms}

    # An id that a retired term had must never reach a term that merely has it now.
    gone: dict[str, str | None] = {}
    for id, term in retired.items():
        heirs = [heir for heir in in_use(term.successors, "successors") if heir in live]
        gone |= dict.fromkeys([id, *term.codes], heirs[0] if len(heirs) == 1 else None)
    pairs = [(code, id) for id, term in live.items() for code in [*term.codes, *term.aliases]]
    gone |= {code: None for code, id in pairs if gone.get(code, id) != id and gone[code]}
    pairs = [(code, id) for code, id in pairs if code not in gone and code != live[id].title]
    found.add_other_ids([*pairs, *((code, heir) for code, heir in gone.items() if heir)])
    found.retired = [code for code in gone if code not in found.ids and code not in live]
    if retired:
        found.notes.append(f"left out {count(len(retired), 'obsolete term')}")
    if foreign := sorted(set(found.nodes) - live.keys()):
        found.notes.append(
            f"kept {count(len(foreign), 'term')} that it links to but does not define: "
            f"{listing(foreign, 2)}"
        )
    return found


def obo(text: str) -> Hierarchy:
    """The terms of an OBO file, under their ids."""
    terms: dict[str, _Term] = defaultdict(_Term)
    for stanza in re.split(r"^[ \t]*+(?=\[\w+\])", text, flags=re.MULTILINE):
        if not stanza.startswith("[Term]"):
            continue
        tags = defaultdict(list)
        for line in stanza.split("\n")[1:]:
            tag, _, value = line.partition(":")
            if (value := value.strip()) and value[0] != "!":
                tags[tag.strip()].append(value)
        if not tags["id"]:
            raise ValueError("A [Term] has no id. Give it one, or remove it.")
        term = terms[tags["id"][0].split()[0]]
        # A link with a gci_ qualifier holds only in some species.
        links = [f"is_a {value}" for value in tags["is_a"]] + tags["relationship"]
        links = [link.split() for link in links if "gci_" not in link.partition("{")[2]]
        term.parents += [link[1] for link in links if link[1:] and link[0] in _UPWARDS]
        term.title = next(_texts(tags["name"], _UNQUOTED), term.title)
        term.description = next(_texts(tags["def"], _QUOTED), term.description)
        term.synonyms += _texts(tags["synonym"], _QUOTED)
        term.codes += [value.split()[0] for value in tags["alt_id"]]
        term.successors += [value.split()[0] for value in tags["replaced_by"]]
        term.is_retired |= any(value.startswith("true") for value in tags["is_obsolete"])
    return _hierarchy(terms)


def _texts(values: Iterable[str], pattern: re.Pattern[str]) -> Iterator[str]:
    for match in filter(None, map(pattern.match, values)):
        text = match[pattern.groups]
        yield re.sub(r"\\(.)", lambda code: " " if code[1] in "ntW" else code[1], text).strip()


def is_obo_graphs(document: Any) -> bool:
    """Whether parsed JSON is in the form of OBO Graphs."""
    graphs = document.get("graphs") if isinstance(document, dict) else None
    return isinstance(graphs, list) and any(type(g) is dict and "nodes" in g for g in graphs)


def obo_graphs(document: Any) -> Hierarchy:
    """The classes of OBO Graphs JSON, under the ids that they have in OBO."""

    def short(iri: str) -> str:
        match = _PURL.fullmatch(iri)
        return iri if not match else match[3] or f"{match[1]}:{match[2]}"

    def term(node: Any) -> _Term:
        meta = node.get("meta") or {}
        values = [(v["pred"], short(v["val"])) for v in meta.get("basicPropertyValues", ())]
        return _Term(
            node.get("lbl") or "",
            meta.get("definition", {}).get("val", ""),
            synonyms=[synonym["val"] for synonym in meta.get("synonyms", ())],
            codes=[id for kind, id in values if kind.endswith("hasAlternativeId")],
            is_retired=bool(meta.get("deprecated")),
            successors=[id for kind, id in values if kind.endswith("IAO_0100001")],
        )

    try:
        nodes = [node for graph in document["graphs"] for node in graph.get("nodes", ())]
        terms = {short(n["id"]): term(n) for n in nodes if n.get("type", "CLASS") == "CLASS"}
        for edge in (edge for graph in document["graphs"] for edge in graph.get("edges", ())):
            if short(edge["pred"]) in _UPWARDS:
                terms.setdefault(short(edge["sub"]), _Term()).parents.append(short(edge["obj"]))
    except (LookupError, TypeError, AttributeError):
        raise ValueError(
            'In OBO Graphs, each node needs an "id", and each edge a "sub", a "pred" and an "obj".'
        ) from None
    return _hierarchy(terms)


def is_skos(start: str) -> bool:
    """Whether a text starts as RDF does, in Turtle, N-Triples or XML."""
    return bool(_XML.match(start) or _TURTLE.match(start))


def skos(text: str) -> Hierarchy:
    """The concepts of a SKOS vocabulary, under their IRIs."""
    said = _statements(text)

    def links(up: str, down: str) -> dict[str, list[str]]:
        parents = defaultdict(list)
        for child, parent in [*said[_SKOS + up], *(pair[::-1] for pair in said[_SKOS + down])]:
            if "BNode" in (type(child).__name__, type(parent).__name__):
                raise ValueError(
                    "A concept is a blank node, which no label could name. Give it an IRI."
                )
            parents[_iri(child)].append(_iri(parent))
        return parents

    def texts(name: str) -> dict[str, list[tuple[str, str]]]:
        """Each subject's languages and texts for a predicate of SKOS or SKOS-XL."""
        forms = dict(said[_XL + "literalForm"])
        pairs = said[_SKOS + name] + [(s, forms[o]) for s, o in said[_XL + name] if o in forms]
        found = defaultdict(list)
        for subject, value in pairs:
            if hasattr(value, "language"):  # A note may be a resource.
                found[_iri(subject)].append((value.language or "", str(value).strip()))
        return found

    parents, ancestors = (
        links("broader", "narrower"),
        links("broaderTransitive", "narrowerTransitive"),
    )
    for child, above in ancestors.items():
        further = {
            up for each in above if each != child for up in ancestors.get(each, ()) if up != each
        }
        parents.setdefault(child, [each for each in above if each not in further])
    labels = texts("prefLabel")
    typed = [_iri(subject) for subject, kind in said[_TYPE] if str(kind) == _SKOS + "Concept"]
    deprecated = {_iri(each) for each, value in said[_DEPRECATED] if str(value) in ("true", "1")}
    linked = [up for above in parents.values() for up in above if up in labels or up in deprecated]
    terms = {id: _Term(parents=parents.get(id, [])) for id in sorted({*typed, *parents, *linked})}
    if not terms:
        raise ValueError(
            "It is RDF with no skos:Concept, skos:broader or skos:narrower. Of an OWL ontology, "
            "read the OBO or the OBO Graphs JSON release."
        )
    uses = Counter(language for id in terms for language, _ in labels.get(id, ()))

    def preferred(pairs: Iterable[tuple[str, str]]) -> list[str]:
        """English first, then no language, then the commonest."""
        ranked = (
            (tag.partition("-")[0] != "en", tag != "", -uses[tag], tag, t) for tag, t in pairs
        )
        return [entry[-1] for entry in sorted(ranked)]

    notes = texts("scopeNote") | texts("definition")
    others, hidden, notations = texts("altLabel"), texts("hiddenLabel"), texts("notation")
    for id, term in terms.items():
        term.title, *term.aliases = preferred(labels.get(id, ())) or [""]
        term.description = next(iter(preferred(notes.get(id, ()))), "")
        term.synonyms = preferred([*others.get(id, ()), *hidden.get(id, ())])
        term.codes = [re.split("[/#:]", id.rstrip("/"))[-1], *preferred(notations.get(id, ()))]
        term.is_retired = id in deprecated
    for old, new in said[_REPLACED_BY]:
        terms.get(_iri(old), _Term()).successors.append(_iri(new))
    return _hierarchy(terms)


def _statements(text: str) -> dict[str, list[tuple[Any, Any]]]:
    """Each predicate's subjects and objects."""
    try:
        import rdflib
    except ImportError as error:
        raise ImportError(
            f"SKOS files need lexjax's `ontology` extra ({error}). "
            "In the clone of lexjax, run: pip install '.[ontology]'"
        ) from None
    said: dict[str, list[tuple[Any, Any]]] = defaultdict(list)

    class Sieve(rdflib.store.Store):
        """Keeps less than rdflib's own store, which indexes everything in three ways."""

        def add(self, triple: tuple[Any, Any, Any], *_: Any, **__: Any) -> None:
            said[str(triple[1])].append((triple[0], triple[2]))

    syntax, name = ("xml", "RDF/XML") if _XML.match(text[:100_000]) else ("turtle", "Turtle")
    # It logs a traceback for each ill-formed date, though none is used.
    log = logging.getLogger("rdflib.term")
    was_disabled, log.disabled = log.disabled, True
    try:
        if syntax == "xml" and "<!ENTITY" in text:
            _check_entities(text.lstrip())
        rdflib.Graph(Sieve()).parse(data=text.lstrip(), format=syntax, publicID=_BASE)
    except Exception as error:  # Its parsers raise errors of many kinds.
        cause = " ".join(str(error).split())
        raise ValueError(
            f"It is not valid {name} ({cause:.200}). Correct it, or check that it is not cut short."
        ) from None
    finally:
        log.disabled = was_disabled
    return said


def _check_entities(text: str) -> None:
    """Refuse entities that multiply the text. rdflib would take its square in time."""
    room = _MOST_GROWTH * len(text)

    def take(characters: int) -> None:
        nonlocal room
        if (room := room - characters) < 0:
            raise ValueError(f"its entities make it more than {_MOST_GROWTH} times as long")

    parser = expat.ParserCreate()
    parser.CharacterDataHandler = lambda data: take(len(data))
    parser.StartElementHandler = lambda name, fields: take(len(name + "".join(fields.values())))
    parser.Parse(text, True)


def _iri(term: Any) -> str:
    return str(term).removeprefix(_BASE)
