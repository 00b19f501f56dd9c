"""The target of `LexClassifier`: one path in a tree for each row."""

from __future__ import annotations

import dataclasses
import re
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lexjax._answers import (
    contradictions,
    evaluate,
    lexicographic_paths,
    likeliest_leaves,
    weighted_h_f1,
)
from lexjax._base import FEWEST_ROWS, Arrays, Option, OptionError, warn
from lexjax._estimator.path_labels import PathLabels, Spelling, warn_of_short_labels
from lexjax._estimator.promises import PathCalibration, Source
from lexjax._estimator.settings import Settings
from lexjax._estimator.target import (
    Answers,
    DecisionRule,
    Questions,
    Target,
    Titles,
    Truth,
    fields_of,
)
from lexjax._features import Features
from lexjax._labels import OFF_TREE, UNKNOWN, Path, Taxonomy, node_title
from lexjax._models import Contrast, Paths, under

_JOINTS = re.compile(r"_+|(?<=[a-z])(?=[A-Z])")
_has_word = re.compile(r"[^\W\d]{2}|[^\W\x00-\u2fff]").search  # One ideograph is a word.
_EXCLUDES = re.compile(r"(?im)^.{0,40}\b(exclu[ds]|not includ|classified elsewhere:)")
_BULLET = re.compile(r"^\s*(?:[-–•*·]|\(?\w\))\s+")
_SYNONYM_SHARE, _MOST_SYNONYMS, _PHRASE_WORDS = 0.5, 50, 8
_NO_LIMITS = DecisionRule()


@dataclasses.dataclass(frozen=True, kw_only=True)
class PathAnswers(Answers):
    """All that is kept of the rows' probabilities, which for a large tree would fill the memory.

    Attributes:
        path: The complete path of `lexjax.predict`, `[rows, depth]`.
        confidence: The probability of each node on it; NaN if the row gets no answer.
        top, chances: The likeliest leaves, `[rows, top]`, and their probabilities.
        flat: The baseline's leaf for each row, if it was asked for.
    """

    path: NDArray[np.int32]
    confidence: NDArray[np.float32]
    top: NDArray[np.int32]
    chances: NDArray[np.float32]
    flat: NDArray[np.intp] | None = None

    def guess(self, rule: DecisionRule = _NO_LIMITS) -> NDArray[np.int32]:
        """The paths, as far as the rule allows."""
        kept = self.confidence >= np.float32(rule.threshold)
        if rule.strangest < np.inf:
            kept[self.stranger_than(rule.strangest)] = False
        return np.where(kept, self.path, np.int32(UNKNOWN))


@dataclasses.dataclass(frozen=True)
class PathTarget(Target):
    """The tree, how `y` spelt its labels, and the column of each level's commonest class."""

    outputs: Paths
    spelling: Spelling
    majority: list[int]
    name = "paths"

    @classmethod
    def learn(cls, y: Any, rows: pd.Index, settings: Settings) -> tuple[Self, Truth]:
        if not isinstance(settings.taxonomy, Taxonomy | None):
            raise TypeError(
                f"`taxonomy` must be a lexjax.Taxonomy, but is {settings.taxonomy!r:.60}. Make one "
                "with Taxonomy.read or Taxonomy.from_paths."
            )
        y = [None] * len(rows) if y is None and settings.taxonomy is not None else y
        labels = PathLabels(y, settings.sep, len(rows))
        tax = labels.tree(settings.taxonomy, settings.short_labels)
        y = labels.encoded(tax, strict=True)
        spelling = labels.spelling(y, tax, flat=settings.flat_labels)
        truth = labels.truth(y, is_training=True)
        warn_of_short_labels(y[~truth.is_split], tax)
        return cls(Paths(tax), spelling, [0] * tax.depth), truth

    def truth(self, y: Any, rows: pd.Index, settings: Settings) -> Truth:
        labels = PathLabels(y, settings.sep, len(rows))
        return labels.truth(labels.encoded(self.hierarchy, strict=False))

    def titles(self) -> Titles:
        """Each leaf's title alone, and after its parent's, which a name such as "other" needs.

        Then come its synonyms and its description, each of which counts for less than a row.
        """
        tax, texts, leaves, shares = self.hierarchy, list[str](), list[Path](), list[float]()
        for leaf in tax.leaves:
            title, parent = _in_words(tax, leaf), _in_words(tax, leaf[:-1])
            own = [title, f"{parent} {title}".strip()] if title else []
            others = [*tax.synonyms.get(leaf, ()), *_phrases(tax.descriptions.get(leaf, ""))]
            others = [text for text in dict.fromkeys(others) if _has_word(text)][:_MOST_SYNONYMS]
            texts += own + others
            leaves += [leaf] * len(own + others)
            shares += [1.0] * len(own) + [_SYNONYM_SHARE] * len(others)
        return Titles(texts, tax.encode(leaves), np.array(shares, np.float32))

    def with_base_rates(self, y: NDArray[Any], counts: NDArray[Any] | None = None) -> Self:
        majority = [int(np.bincount(level + 1, counts, 2)[1:].argmax()) for level in y.T]
        return dataclasses.replace(self, majority=majority)

    def answers(self, p: NDArray[np.float32], features: Features, top: int) -> PathAnswers:
        p[features.blank] = np.nan
        path, confidence = lexicographic_paths(p, self.hierarchy)
        leaves, chances = likeliest_leaves(p, top)
        return PathAnswers(
            withheld=np.isnan(confidence[:, 0]),
            blank=features.blank,
            unseen=features.unseen,
            path=path,
            confidence=confidence,
            top=leaves,
            chances=chances,
        )

    def calibration(
        self, answers: PathAnswers, truth: Truth, trials: NDArray[np.intp], source: Source
    ) -> PathCalibration:
        complete, wrong = (truth.y != UNKNOWN).all(axis=1), contradictions(truth.y, answers.path)
        if source == "calibrate":
            _check_calibration_labels(truth, complete)
        return PathCalibration.fit(answers, answers.confidence, wrong, trials, complete, source)

    def figures(self, answers: PathAnswers, truth: Truth, calibration: Any) -> dict[str, Any]:
        """Without the classes of few rows, whose figures would show those rows' fate."""
        figures = evaluate(truth.y, answers.guess(), self.hierarchy)
        return figures | {
            "per_node": [node for node in figures["per_node"] if node["support"] >= FEWEST_ROWS],
            "confusions": [pair for pair in figures["confusions"] if pair["rows"] >= FEWEST_ROWS],
        }

    def score(self, guess: NDArray[Any], truth: Truth, weights: NDArray[np.float64]) -> float:
        return weighted_h_f1(truth.y, guess, self.hierarchy, weights * truth.given)

    def questions(self, answers: PathAnswers, rule: DecisionRule) -> Questions:
        """Each complete answer against its runner-up, at the level where the two paths part."""
        own, paths = answers.path[:, -1], self.outputs.paths
        # The answer goes down the tree a level at a time, so it need not be the likeliest leaf.
        first, second = answers.top[:, 0], answers.top[:, :2][:, -1]
        rival = np.where(first == own, second, first)
        rows = np.flatnonzero(~answers.withheld & (own != rival))
        own, rival, leaves = own[rows], rival[rows], np.fromiter(self.outputs.nodes, object)
        level = (paths[own] != paths[rival]).argmax(axis=1)
        sides = [paths.T[level] == paths[leaf, level][:, None] for leaf in (own, rival)]
        about = {"answer": leaves[own], "runner_up": leaves[rival], "level": level + 1}
        return Questions(rows, Contrast(*sides), about)

    def stored(self, arrays: Arrays) -> dict[str, Any]:
        return {
            "taxonomy": self.hierarchy.to_json(),
            "spelling": fields_of(self.spelling, "spelling/", arrays),
            "majority": self.majority,
        }

    @classmethod
    def restored(cls, description: dict[str, Any], arrays: Arrays) -> tuple[Self, PathCalibration]:
        tax, majority = Taxonomy.from_json(description["taxonomy"]), description["majority"]
        if not all(column in range(size) for column, size in zip(majority, tax.sizes, strict=True)):
            raise ValueError("its majority class is not in its tree")
        calibration = PathCalibration(**description["calibration"], **under("calibration/", arrays))
        return cls(Paths(tax), Spelling(**description["spelling"]), majority), calibration

    def _given(self, labels: list[Any], values: NDArray[Any], y: NDArray[Any], sep: Any) -> Any:
        """Each row takes the weight of the deepest node on its path that has one."""
        nodes = PathLabels(labels, sep, len(labels)).encoded(self.hierarchy, strict=True)
        factors, depths = np.ones(len(y)), (nodes != UNKNOWN).sum(axis=1)
        for level, size in enumerate(self.hierarchy.sizes):
            own, ending = np.full(size + 1, np.nan), depths == level + 1
            own[nodes[ending, level]] = values[ending]
            factors = np.where(np.isnan(found := own[np.maximum(y[:, level], -1)]), factors, found)
        return factors

    def _balanced(self, weights: NDArray[np.float32], y: NDArray[Any]) -> NDArray[np.float64]:
        classes = np.unique(y, axis=0, return_inverse=True)[1].ravel()
        totals = np.bincount(classes, weights)[classes]
        return np.divide(1, totals, out=np.zeros(len(y)), where=totals > 0)


def distinct_nodes(guess: NDArray[np.int32], tax: Taxonomy) -> tuple[list[Path], NDArray[np.intp]]:
    """The nodes at which the rows of `PathAnswers.guess` end, and each row's place among them."""
    places: dict[tuple[int, ...], int] = {}
    rows = [places.setdefault(row, len(places)) for row in map(tuple, guess.tolist())]
    depths = [(row, len(row) - row.count(UNKNOWN)) for row in places]
    nodes = [tax.levels[depth - 1][row[depth - 1]] if depth else () for row, depth in depths]
    return nodes, np.array(rows, np.intp)


def _check_calibration_labels(truth: Truth, complete: NDArray[np.bool_]) -> None:
    rows, outside, update = len(truth.y), (truth.y == OFF_TREE).any(axis=1), Option("update")
    if outside.all():
        raise OptionError(
            "No label is in the model's tree, so its answers can only be wrong. Correct the "
            "labels, or first teach it the new classes with ",
            update,
            ".",
        )
    if not complete.any():
        raise ValueError("No row has a complete label. Calibrate on rows labelled to a leaf.")
    if (partial := ~complete & truth.given).any():
        warn(
            f"{partial.sum():,} of {rows:,} labels stop before a leaf, first in row "
            f"{truth.numbers[np.argmax(partial)]}. They would hide errors, and are left out."
        )
    if outside.any():
        warn(
            f"{outside.sum():,} of {rows:,} rows have classes that the model lacks. They count "
            "as mistakes, as they will in use. For more answers, teach it those with ",
            update,
            ".",
        )


def _phrases(description: str) -> list[str]:
    """Its first line and its short items, such as examples, up to what it says is excluded."""
    lines = _EXCLUDES.split(description, maxsplit=1)[0].splitlines()
    lines = [_BULLET.sub("", line).strip() for line in lines]
    lines = [line for line in lines if line and not line.endswith((":", "-"))]
    return lines[:1] + [line for line in lines[1:] if len(line.split()) <= _PHRASE_WORDS]


def _in_words(tax: Taxonomy, node: Path) -> str:
    """Such as "pay bill" for "pay_bill" or "payBill", and "" for a bare code."""
    title = _JOINTS.sub(" ", node_title(tax, node))
    return title if _has_word(title) else ""
