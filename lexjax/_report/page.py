"""The page, and its sections on accuracy and certainty."""

import contextlib
from importlib import resources
from pathlib import Path

from lexjax import __version__
from lexjax._answers.metrics import evaluate
from lexjax._base import count
from lexjax._cli import baseline
from lexjax._report import charts
from lexjax._report.markup import Html, join, section, table, tag
from lexjax._report.mistakes import mistakes
from lexjax._report.nodes import tree
from lexjax._report.scores import Scores, percent
from lexjax._taxonomy import OFF_TREE

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MAX_ERRORS = (0.01, 0.02, 0.05, 0.1)
_CALIBRATED_ON = {
    "held-out": "held-out training rows",
    "validation": "validation rows",
    "calibrate": "rows given to lexjax calibrate",
}


def render(scores: Scores, model_file: str) -> str:
    """The whole page."""
    name, tax = Path(model_file).name, scores.model.taxonomy_
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{name} · lexjax report"),
        tag("style", Html((resources.files(__package__) / "style.css").read_text("utf-8"))),
    )
    size = f"{count(tax.depth, 'level')}, {count(len(tax.nodes), 'node')}"
    about = f"On {len(scores.y):,} {scores.source} · {size}"
    body = tag(
        "body",
        tag("header", tag("h1", name), tag("p", about)),
        _headlines(scores),
        _accuracy(scores),
        tag("div.pair", _coverage(scores), _calibration(scores)),
        _promises(scores),
        mistakes(scores),
        tree(scores.figures["per_node"]),
        tag("footer", f"Made by lexjax {__version__}."),
    )
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _headlines(scores: Scores) -> Html:
    figures = scores.figures
    tiles = {
        "right at the first level": figures["accuracy"][0],
        "right at every level": figures["accuracy"][-1],
        "with a wrong answer": figures["error"],
        "hierarchical F1": figures["h_f1"],
    }
    notes = []
    if scores.max_error:
        notes.append(
            f"Answers stop early where unsure, with --max-error {scores.max_error:g}. "
            "Stopping is neither right nor wrong."
        )
    if unseen := int((scores.y == OFF_TREE).any(axis=1).sum()):
        notes.append(f"Labels that the model lacks count as wrong: {count(unseen, 'row')}.")
    if unreadable := int(scores.answers.unreadable.sum()):
        notes.append(
            f"Pictures that cannot be read count as not answered: {count(unreadable, 'row')}."
        )
    shown = (tag("div", tag("b", percent(share)), label) for label, share in tiles.items())
    return join(tag("div.tiles", shown), (tag("p.note", note) for note in notes))


def _accuracy(scores: Scores) -> Html:
    def bar(rank: int, share: float | None) -> Html:
        filled = tag("i.ours" if rank == 0 else "i", style=f"width:{share or 0:.1%}")
        return tag("div.bar", tag("span", filled), percent(share))

    sizes, columns = scores.model.taxonomy_.sizes, scores.accuracies
    rows = [
        [
            level,
            f"{sizes[i]:,}",
            *(bar(rank, shares[i]) for rank, shares in enumerate(columns.values())),
        ]
        for i, level in enumerate(scores.levels)
    ]
    lead = (
        f"With every row answered in full. {baseline.describe(scores.model)} "
        "The majority class is the commonest training leaf."
    )
    return section("Accuracy by level", lead, table(["level", "classes", *columns], rows, "bars"))


def _coverage(scores: Scores) -> Html:
    lines = charts.coverage_lines(scores.answers, scores.y)
    titles = "rows answered at the level", "rows with a wrong answer"
    lead = "Stopping where unsure trades answers for fewer errors."
    return section(
        "Error against coverage", lead, charts.chart(lines, scores.levels, *titles, diagonal=False)
    )


def _calibration(scores: Scores) -> Html:
    lines = charts.calibration_bins(scores.answers, scores.y)
    titles = "probability given to the answer", "answers that are right"
    lead = "On the dashed line, a probability means what it says."
    return section("Calibration", lead, charts.chart(lines, scores.levels, *titles, diagonal=True))


def _promises(scores: Scores) -> Html | None:
    model, rows = scores.model, []
    for share in sorted({*_MAX_ERRORS, scores.max_error or _MAX_ERRORS[0]}):
        with contextlib.suppress(ValueError):  # Too few rows were held out to promise that little.
            guess = scores.answers.guess(model._threshold(share))
            figures = evaluate(scores.y, guess, model.taxonomy_, per_node=False, confusions=0)
            rows.append([f"{share:g}", *map(percent, [figures["error"], *figures["coverage"]])])
    if not rows:
        return None
    basis = f"{model._calibration.rows:,} {_CALIBRATED_ON[model._calibration.source]}"
    lead = (
        "The shares of rows that are wrong, and that are answered at each level. "
        f"The thresholds rest on {basis}, and hold only for rows like those. "
        "Where the errors are above the limit, run lexjax calibrate on recent rows."
    )
    heads = ["--max-error", "wrong", *scores.levels]
    return section("What --max-error gives on these rows", lead, table(heads, rows))
