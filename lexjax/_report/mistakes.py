"""The commonest confusions, with rows that show them."""

import base64
from typing import Any

import numpy as np

from lexjax._answers.metrics import contradictions
from lexjax._base import count
from lexjax._io import spell
from lexjax._report.markup import Html, join, section, table, tag
from lexjax._report.scores import Scores
from lexjax._taxonomy import OFF_TREE, show_path

_TEXTS, _PICTURES, _COLUMNS = 3, 6, 6
_LENGTH, _THUMBNAIL = 240, 128


def mistakes(scores: Scores) -> Html:
    """The section."""
    confusions = scores.figures["confusions"]
    if not confusions:
        return section("Commonest confusions", "No answer was wrong.")
    tax, wrong = scores.model.taxonomy_, contradictions(scores.y, scores.guess)
    first_wrong = np.where(wrong.any(axis=1), wrong.argmax(axis=1), -1)
    lines = []
    for confusion in confusions:
        level, truth, guess = confusion["level"] - 1, confusion["truth"], confusion["guess"]
        true, said = (
            OFF_TREE if path is None else tax.levels[level].index(tuple(path))
            for path in (truth, guess)
        )
        rows = np.flatnonzero(
            (first_wrong == level) & (scores.y[:, level] == true) & (scores.guess[:, level] == said)
        )
        rows = rows[np.argsort(-scores.answers.confidence[rows, level], kind="stable")]
        label = "a label that the model lacks" if truth is None else show_path(truth)
        lines.append([label, show_path(guess), f"{confusion['rows']:,}", _examples(scores, rows)])
    lead = (
        f"Where answers first go wrong, among {count(int(wrong.any(axis=1).sum()), 'wrong row')}. "
        "The examples are those that the model was surest of, so check their labels too."
    )
    return section(
        "Commonest confusions",
        lead,
        table(["label", "answer", "rows", "examples"], lines, "mistakes"),
    )


def _examples(scores: Scores, rows: Any) -> Html:
    kinds = {name: kind for name, kind in scores.model.column_kinds_.items() if kind != "ignore"}
    pictured = [name for name in kinds if kinds[name] == "image"]
    # Texts say the most about a row.
    shown = sorted(
        set(kinds or scores.x) - set(pictured),
        key=lambda name: (kinds.get(name) != "text", scores.x.columns.get_loc(name)),
    )
    items = []
    for row in rows[: _TEXTS if shown else _PICTURES]:
        cells, label = scores.x.iloc[row], show_path(scores.paths.iloc[row])
        values = [
            f"{f'{name}: ' * (len(shown) > 1)}{spell(cells[name])}" for name in shown[:_COLUMNS]
        ]
        text = " · ".join(values + ["…"] * (len(shown) > _COLUMNS))
        text = text if len(text) <= _LENGTH else text[:_LENGTH] + "…"
        place = f"row {scores.x.index[row]}" + (f", {label}" if OFF_TREE in scores.y[row] else "")
        words = (tag("small", place), " ", text or "(empty)") if shown else None
        items.append(tag("li", (_thumbnail(cells[name]) for name in pictured), words))
    return tag("ul" if shown else "ul.pictures", items)


def _thumbnail(path: str) -> Html:
    from lexjax.pretrained._images import thumbnail

    try:
        data = base64.b64encode(thumbnail(path, _THUMBNAIL)).decode()
    except ValueError:  # The cell is empty, and the row's other columns gave the answer.
        return join()
    return tag("img", src=f"data:image/jpeg;base64,{data}", alt=path, title=path)
