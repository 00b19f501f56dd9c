"""What the heading of a column says about it."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


PARENT = _set("parent parents parentid pid broader hypernym superclass isa partof subclassof")
CHILD = _set("child children childid narrower hyponym")
CODE = _set("code codes notation")
ID = CODE | _set("id ids uid uuid uri iri wnid taxid key index idx no nr number slug unnamed")
NAME = _set("name title label term")
PATH = _set("path paths breadcrumb breadcrumbs hierarchy taxonomy lineage")
DESCRIPTION = _set("description desc descriptor")
DEFINITION = DESCRIPTION | _set("definition explanatory scope include includes included inclusions")
SYNONYMS = _set("synonym synonyms alias aliases alt alternative alternate examples keywords")
NOTE = (DEFINITION | SYNONYMS) | _set(
    "note notes comment comments remarks count url weight excludes excluded exclusions status "
    "retired date created modified updated version"
)
DEPTH = _set("level lvl depth tier")
ENGLISH = _set("en eng english")
_RANKS = [
    ["coarse", "middle", "fine"],
    ["top", "mid", "leaf"],
    ["grandparent", "parent", "child", "grandchild"],
    ["kingdom", "phylum", "class", "order", "family", "genus", "species"],
    ["domain", "intent"],
]
LEVEL = _set(
    "level lvl l tier depth rank category categories class classes group type topic node region "
    "department division section segment sector product item area main chapter industry major minor"
).union(*_RANKS)
ENDS = ("source", "target"), ("from", "to")
KNOWN = (PARENT | CHILD | ID | NAME | PATH | NOTE | LEVEL | {"text"}).union(*ENDS)
_PREFIX = re.compile(r"^(?:sub|super)+")


@lru_cache(4096)
def words(heading: str) -> tuple[str, ...]:
    """The words and numbers of a heading: "parentID" and "Parent id" give the same."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    return tuple(re.findall(r"[^\W\d_]+|\d+", spaced.casefold()))


def plain(heading: str) -> str:
    """A heading or a JSON key without its case and marks."""
    return "".join(words(heading))


def says(heading: str, vocabulary: frozenset[str]) -> bool:
    """Whether a heading is one of these words, or has one."""
    return plain(heading) in vocabulary or not vocabulary.isdisjoint(words(heading))


def is_id(heading: str) -> bool:
    """Whether a heading is such as "id" or "class code", and not "code name"."""
    return heading == "#" or (says(heading, ID) and not says(heading, NAME - {"label"}))


def is_alternative_id(heading: str) -> bool:
    """Whether a heading is such as "alt_id"."""
    return plain(heading).removesuffix("s") in ("altid", "alternativeid")


def is_level(heading: str) -> bool:
    """Whether a heading is such as "subcategory", "cat2" or "family code"."""
    return not LEVEL.isdisjoint(_stems(heading))


def is_heading(cell: str) -> bool:
    """Whether half the words of `cell` or more are of the kind that name columns."""
    stems = _stems(cell)
    known = sum(stem in KNOWN for stem in stems)
    return cell == "#" or plain(cell) in KNOWN or 2 * known >= max(len(stems), 1)


def subject(heading: str) -> frozenset[str]:
    """What a column is about: "Class Code" and "Class Name" have the same subject."""
    return frozenset(words(heading)) - ID - NAME - DESCRIPTION - ENGLISH - {"preferred"}


def ranked(headings: Mapping[int, str]) -> list[int]:
    """The most columns whose headings put them in order, coarsest first; none unless two do.

    >>> ranked({0: "Tier 2", 1: "id", 2: "Tier 1"}), ranked({0: "subtopic", 1: "topic"})
    ([2, 0], [1, 0])
    """
    scales: dict[object, list[tuple[int, int]]] = defaultdict(list)
    for index, heading in headings.items():
        letters = "".join(word for word in words(heading) if not word.isdecimal())
        stem = _PREFIX.sub("", letters)
        for number in [int(word) for word in words(heading) if word.isdecimal()][:1]:
            scales["numbers", stem].append((number, index))
        scales["prefixes", stem].append((letters.count("sub") - letters.count("super"), index))
        for scale in _RANKS:
            for word in [word for word in words(heading) if word in scale][:1]:
                rest = letters.replace(word, "") if says(heading, ID | NAME) else ""
                scales[scale[0], rest].append((scale.index(word), index))
    orders = [sorted(found) for found in scales.values() if len(dict(found)) == len(found) > 1]
    return [index for _, index in max(orders, key=len, default=[])]


def _stems(heading: str) -> list[str]:
    spelled = words(re.sub(r"(?i)cat(?=[ _]?\d)", "category", heading))  # A bare "cat" is a class.
    return [_PREFIX.sub("", word) or "level" for word in spelled if not word.isdecimal()]
