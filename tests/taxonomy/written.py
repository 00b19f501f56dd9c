"""Random trees, written in every form by code that knows nothing of the reader."""

import csv
import io
import json
from typing import NamedTuple

WORDS = "oak elm ash fir yew bay fig rye oat pea nut cod eel owl hen ram ewe fox elk bee".split()  # noqa: SIM905
ENDINGS = "", "", "", " and more", ", whole", " (dried)", " > 5 kg"

# Names that are words, or that look like codes or paths.
LOOKS = {
    "words": lambda word, node, above, number: word,
    "more words": lambda word, node, above, number: word.title(),
    "codes": lambda word, node, above, number: "C" + "".join(map(str, node)),
    "codes that do not nest": lambda word, node, above, number: f"{word[0].upper()}{7 * number}X",
    "capitals": lambda word, node, above, number: word.upper().replace(" ", ""),
    "paths": lambda word, node, above, number: f"{above if node[1:] else 'Top'}/{word}",
}


class Written(NamedTuple):
    """A file's text, the options that name its form, and the nodes that it must give."""

    text: str
    options: dict
    nodes: set
    titles: dict


def random_tree(random):
    """Nodes in reading order, as each one's place among its siblings, counted from 1."""
    depth, widest = random.randint(2, 4), random.choice([2, 3, 3, 5])

    def below(node):
        if len(node) < depth and (len(node) < 2 or random.random() < 0.8):
            for place in range(1, random.randint(1 if node else 2, widest) + 1):
                yield (*node, place)
                yield from below((*node, place))

    return list(below(()))


def chain(node):
    return [node[:end] for end in range(1, len(node) + 1)]


def writings(random):
    """One random tree in each form, by that form's name."""
    tree = random_tree(random)
    depth, delimiter = max(map(len, tree)), random.choice(",;\t")
    words = random.sample([f"{a} {b}{c}" for a in WORDS for b in WORDS for c in "sy"], len(tree))
    look = random.choice([*LOOKS, "mixed"])
    name = {(): "Root"}
    for number, (node, word) in enumerate(zip(tree, words, strict=True)):
        write = LOOKS[random.choice([*LOOKS]) if look == "mixed" else look]
        name[node] = write(word, node, name[node[:-1]], number)
    word_of = dict(zip(tree, words, strict=True))
    title = {node: word_of[node].title() + random.choice(ENDINGS) for node in tree}
    ids = dict(zip(tree, map(str, random.sample(range(1, 2000), len(tree))), strict=True))
    leaves = [node for node in tree if (*node, 1) not in name]
    shuffled = random.sample(tree, len(tree))
    named = {tuple(name[each] for each in chain(node)) for node in tree}

    def table(header, rows, format, nodes=named, titles=None):
        rows, headed = [list(row) for row in rows], header is not None
        if headed:
            rows = [header, *rows]
            width = max(map(len, rows))
            rows = [row + [""] * (width - len(row)) for row in rows]
            if random.random() < 0.3:
                rows = [
                    [*row, "see the manual" if i % 3 == 1 else ""] for i, row in enumerate(rows)
                ]
                rows[0][-1] = "Notes"
            if random.random() < 0.3:
                rows = [["Our own list"], [], *rows]
        if random.random() < 0.3:  # Ragged lines, or lines that a spreadsheet has padded.
            width = max(map(len, rows))
            rows = [row + [""] * (width - len(row)) for row in rows]
        else:
            rows = [row[: max((i + 1 for i, c in enumerate(row) if c), default=0)] for row in rows]
        if random.random() < 0.2:
            rows = [["# Made in May"], *rows]
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows(rows)
        options = {"format": format, "delimiter": delimiter} | ({} if headed else {"header": False})
        return Written(text.getvalue(), options, nodes, titles or {})

    def lines(texts, format, nodes=named, titles=None):
        return Written("\n".join(texts), {"format": format}, nodes, titles or {})

    def names(node):
        return [name[each] for each in chain(node)]

    def children(node):
        return [child for child in tree if child[:-1] == node]

    def nested(node):
        return {name[child]: nested(child) for child in children(node)}

    def record(node):
        below = list(map(record, children(node)))
        return {"id": ids[node], "name": name[node], "note": title[node], "children": below}

    def step(node, cell):
        return [""] * (len(node) - 1) + [cell] + [""] * (depth - len(node))

    def blanked(node):
        first = max((i for i, place in enumerate(node) if place > 1), default=0)
        return [""] * first + names(node)[first:]

    levels = [f"Level {level + 1}" for level in range(depth)]
    ranks = ["Section", "Division", "Group", "Class"][:depth]
    edges = [(name[node[:-1]], name[node]) for node in shuffled]
    linked = [(ids[node], ids.get(node[:-1], ""), name[node]) for node in shuffled]
    inner = [node for node in [(), *tree] if children(node)]
    indent = random.choice(["  ", "    ", "\t", "- "])
    forms = {
        "paths": lines((" > ".join(names(node)) for node in shuffled), "paths"),
        "paths with ids": lines((f"{ids[n]} - {' > '.join(names(n))}" for n in tree), "paths"),
        "levels": table(levels, map(names, leaves), "levels"),
        "bare levels": table(None, map(names, leaves), "levels"),
        "edges": table(["parent", "child"], edges, "edges"),
        "bare edges": table(None, edges, "edges"),
        "ids": table(["id", "parent_id", "name"], linked, "ids"),
        "bare ids": table(None, linked, "ids"),
        "children": table(
            None, ([name[n], *map(name.get, children(n))] for n in inner), "children"
        ),
        "indents": lines((indent * (len(node) - 1) + name[node] for node in tree), "outline"),
        "staircase": table(levels, (step(node, name[node]) for node in tree), "outline"),
        "bare staircase": table(None, (step(node, name[node]) for node in tree), "outline"),
        "blanks": table(levels, map(blanked, leaves), "outline"),
        "depths": table(["Level", "Name"], ((len(node), name[node]) for node in tree), "outline"),
        "records": lines([json.dumps(list(map(record, children(()))))], "json"),
        "json": lines([json.dumps(nested(()))], "json"),
    }

    start, divisions = random.choice([0, 7, 9, 40]), [node for node in tree if len(node) == 2]
    systems = {
        "digits": lambda n: "".join(map(str, n)),
        "prefixes": lambda n: f"{n[0] + start:02}" + "".join(map(str, n[1:])),
        "twos": lambda n: f"{n[0] + start:02}" + "".join(f"{place:02}" for place in n[1:]),
        "dots": lambda n: ".".join(str(place + start) for place in n),
        "one dot": lambda n: f"{n[0] + start:02}.{''.join(map(str, n[1:]))}".rstrip("."),
        "zeros": lambda n: f"{n[0] + 10}-" + "".join(map(str, n[1:])).ljust(4, "0"),
        "pairs of zeros": lambda n: "".join(str(place + 9) for place in n).ljust(8, "0"),
        "wildcards": lambda n: f"{n[0] + 10}-" + "".join(map(str, n[1:])).ljust(3, "x"),
        "dashes": lambda n: ".".join([*(str(place + start) for place in n), *"---"][:4]),
        "sections": lambda n: (
            f"{divisions.index(n[:2]) + 1:02}{''.join(map(str, n[2:]))}"
            if n[1:]
            else chr(64 + n[0])
        ),
    }
    for system, code in systems.items():
        titles = {tuple(map(code, chain(node))): title[node] for node in tree}
        expected = set(titles), titles
        rows = [(code(node), title[node]) for node in tree]
        pairs = [[cell for n in chain(leaf) for cell in (code(n), title[n])] for leaf in leaves]
        paired = [heading for rank in ranks for heading in (rank, f"{rank} Name")]
        steps = [[*step(node, code(node)), title[node]] for node in tree]
        forms |= {
            f"{system}": table(["Code", "Title"], rows, "codes", *expected),
            f"bare {system}": table(None, rows, "codes", *expected),
            f"{system} as lines": lines(map(" ".join, rows), "codes", *expected),
            f"{system} by level": table(paired, pairs, "codes", *expected),
            f"{system} as a staircase": table([*ranks, "Title"], steps, "outline", *expected),
        }
        if system != "sections":
            rows = random.sample(rows, len(rows))
            forms[f"shuffled {system}"] = table(["Code", "Title"], rows, "codes", *expected)
    return forms
