"""Text formats that hold trees but are not read, so that they can be refused by name."""

import re

from lexjax._base import Option, OptionError
from lexjax._io import FASTTEXT, USE_A_GRAPH

_COMMENTS = r"(?:\s*+[#!].*+)*+\s*+"
_FORMATS = {
    "RDF/XML, such as OWL or SKOS": r"\s*<[?!\w][\s\S]*?<(rdf:RDF|Ontology)\b|\s*<rdf:RDF\b",
    "XML or a web page": r"(?i)\s*<(\?xml|!doctype|!--|html|\w+( [^<>]*)?>\s*<[\w!])",
    "RDF in Turtle, such as SKOS or OWL": _COMMENTS + r"(?i:@?(prefix\s+[\w.-]*:|base)\s*<)",
    "RDF in N-Triples or Turtle": _COMMENTS + r"<\w+:[^\s>]*>\s+(a\s|<\w+:|\w*:\w)",
    "RDF in JSON-LD": r'\s*\[?\s*\{\s*"@(context|graph|id)"',
    "an OWL ontology": _COMMENTS + r"(Prefix|Ontology)(\(|: )",
    "an OBO ontology": _COMMENTS + r"format-version:|(.*+\n)*?\[Term\]\s+id:",
    "a NEXUS file": r"(?i)\s*#nexus\b",
    "a Newick tree": r"\s*(\[[^\]]*\]\s*)?\((\s*\(|[^()\n]*,[^;]*\)[^;\n]*;\s*(\(|$)|\s*\n)",
    "a Graphviz graph": _COMMENTS + r"(strict\s+)?(di)?graph\b[^{\n]*\s*\{",
    "a Mermaid or GML graph": r"\s*((graph|flowchart)\s+(TD|TB|BT|LR|RL)\b|graph\s*\[)",
    "an SQL dump": r"(?i)(.*+\n)*?\s*+(create table|insert into)\s+\S+\s*(\(|values)",
    "an RTF document": r"\{\\rtf",
    "a Git LFS pointer, and not the file itself": r"version https://git-lfs",
}
_YAML = re.compile(r"^( *)(- )?[^\s#][^\n,\t]*:[ \t]*\n+\1( +\S|- )|^- \w+: \S", re.MULTILINE)
_SAMPLE = 100_000  # Characters.


def refuse_foreign(text: str) -> None:
    """Raise if `text` is in one of these formats."""
    if FASTTEXT.match(text[:_SAMPLE]):
        raise ValueError(
            "It holds fastText's labelled rows. `lexjax tree FILE --labels label` shows their tree."
        )
    for name, pattern in _FORMATS.items():
        if re.match(pattern, text[:_SAMPLE]):
            hint = f" For OBO or SKOS, {USE_A_GRAPH}" if re.search("OBO|SKOS|Turtle", name) else ""
            raise ValueError(
                f"It is {name}, which lexjax does not read. Export the tree as CSV with the "
                f"columns id, parent and name, or as lines such as 'a > b > c'.{hint}"
            )
    # A note in a quoted cell may hold such lines too, but not before the first cell ends.
    if _YAML.search(re.split('[,;\t]"|^"', text[:_SAMPLE], maxsplit=1)[0]):
        problem = "It is YAML, which lexjax does not read. Convert it to JSON, or if it holds only "
        raise OptionError(problem, "names, pass ", Option("format", "outline"), ".")
