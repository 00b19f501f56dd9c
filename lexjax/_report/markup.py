"""HTML from parts. Every string is escaped unless it is already `Html`."""

from collections.abc import Iterable
from html import escape
from typing import Any


class Html(str):
    """Text that is markup."""


def join(*parts: Any) -> Html:
    """The parts in a row. Lists and generators are spread, and None is left out."""
    pieces = []
    for part in parts:
        if isinstance(part, Html):
            pieces.append(str(part))
        elif isinstance(part, Iterable) and not isinstance(part, str):
            pieces.append(str(join(*part)))
        elif part is not None:
            pieces.append(escape(str(part)))
    return Html("".join(pieces))


def tag(name: str, /, *children: Any, **attributes: Any) -> Html:
    """An element. Its name may be followed by classes, as in "td.number"."""
    name, *classes = name.split(".")
    attributes["class"] = " ".join(classes) or None
    written = "".join(
        f' {key.replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    end = "" if name in ("img", "meta") else f"</{name}>"
    return Html(f"<{name}{written}>{join(*children)}{end}")


def table(heads: Iterable[Any], rows: Iterable[Iterable[Any]], kind: str = "figures") -> Html:
    """A table that scrolls sideways on a narrow screen."""
    head = tag("thead", tag("tr", (tag("th", cell) for cell in heads)))
    body = tag("tbody", (tag("tr", (tag("td", cell) for cell in row)) for row in rows))
    return tag("div.scroll", tag(f"table.{kind}", head, body))


def section(title: str, lead: Any, *content: Any) -> Html:
    """A card with a heading and a sentence on how to read it."""
    return tag("section", tag("h2", title), tag("p.lead", lead), *content)
