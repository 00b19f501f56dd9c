"""What the heading of a column says about it."""

import re
from collections.abc import Sequence


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


PARENT = _set("parent parents parentid pid broader hypernym")
CHILD = _set("child children childid narrower hyponym")
ID = _set("id ids uid uuid wnid taxid code key index idx no nr number slug unnamed")
NAME = _set("name title label")
PATH = _set("path paths breadcrumb breadcrumbs hierarchy taxonomy lineage")
DESCRIPTION = _set("description desc descriptor")
NOTE = DESCRIPTION | _set(
    "definition note notes comment comments remarks count url synonyms weight includes excludes"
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
    "level lvl l tier depth rank category categories class classes group type topic node "
    "department division section segment sector product item area main text source target from to"
).union(*_RANKS)
KNOWN = PARENT | CHILD | ID | NAME | PATH | NOTE | LEVEL
_PREFIX = re.compile(r"^(?:sub|super)+")


def words(heading: str) -> list[str]:
    """The words and numbers of a heading: "parentID" and "Parent id" give the same."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def says(heading: str, vocabulary: frozenset[str]) -> bool:
    """Whether a heading has one of these words."""
    return not vocabulary.isdisjoint(words(heading))


def is_title_of(heading: str, other: str) -> bool:
    """Whether a heading such as "Class Name" says that it holds the titles of "Class Code"."""
    own, rest = (set(words(each)) - ID - NAME - DESCRIPTION for each in (heading, other))
    return says(heading, NAME | DESCRIPTION) and not says(heading, ID) and own == rest != set()


def is_heading(cell: str) -> bool:
    """Whether half the words of `cell` or more are of the kind that name columns."""
    spelled = words(re.sub(r"(?i)cat(?=[ _]?\d)", "category", cell))  # A bare "cat" is a class.
    stems = [_PREFIX.sub("", word) or "level" for word in spelled if not word.isdecimal()]
    return cell == "#" or 2 * sum(stem in KNOWN for stem in stems) >= max(len(stems), 1)


def ranks(headings: Sequence[str]) -> list[int] | None:
    """Numbers that sort level columns coarsest first, if their headings all tell."""
    split = [words(heading) for heading in headings]
    stems = {_PREFIX.sub("", "".join(w for w in each if not w.isdecimal())) for each in split}
    numbers = [[int(word) for word in each if word.isdecimal()] for each in split]
    prefixes = ["".join(each).count("sub") - "".join(each).count("super") for each in split]
    scales = [[[r.index(word) for word in each if word in r] for each in split] for r in _RANKS]
    if len(stems) == 1:
        scales += [numbers, [[prefix] for prefix in prefixes]]
    for scale in scales:
        if all(scale) and len({found[0] for found in scale}) == len(headings):
            return [found[0] for found in scale]
    return None
