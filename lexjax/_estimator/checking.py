"""Finding bad labels, with models that never saw the rows that they judge."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from tqdm.auto import tqdm

from lexjax._answers import find_suspects
from lexjax._base import warn
from lexjax._estimator import fitting
from lexjax._estimator.holdout import group_codes, make_folds
from lexjax._estimator.preflight import warn_of_leakage
from lexjax._estimator.rows import EMPTY, equal_rows
from lexjax._estimator.settings import Settings
from lexjax._estimator.target import Target, Truth
from lexjax._features import Column, Data, Embeddings, Kind, Repeats, common_folder, joined
from lexjax._labels import UNKNOWN, Graph, Taxonomy, deepest

_FOLDS = 4
_CONFUSED_SHARE, _CONFUSED_ROWS = 0.25, 5
_CONFUSIONS = ["first", "second", "first_as_second", "second_as_first"]


class Findings(NamedTuple):
    """What an estimator's `check` found. A row is a position in `X`, and a path is a tuple.

    Attributes:
        suspects: The rows whose label is in doubt, most suspect first. For one path a row, they are
            those of `lexjax.suspect_labels`: `row`, `label`, the `level` (from 1) at which it parts
            from the `likelier` path, `label_probability` and `likelier_probability`. For several
            labels they have `row`, `label`, the labels that are `doubtful`, those that seem
            `missing`, and the `label_probability` of the least likely of these marks.
        conflicts: Equal rows whose labels contradict each other: `row`, `label`, and the
            `first_row` of those that are equal.
        confusions: Pairs of classes that are hard to tell apart, worst first: `first`, `second`,
            and the shares of rows taken for the other, `first_as_second` and `second_as_first`.
            Several labels a row do not compete, so they have none.
        probabilities: Out of fold, for the leaves or the graph's nodes; NaN for a row without.
        taxonomy: The tree or the graph.
    """

    suspects: pd.DataFrame
    conflicts: pd.DataFrame
    confusions: pd.DataFrame
    probabilities: NDArray[np.float32]
    taxonomy: Any


def check_labels(settings: Settings, x: Any, y: Any, groups: Any = None) -> Findings:
    """The estimators' `check`."""
    settings.check(groups)
    x, numbers = fitting.numbered_rows(x)
    target, truth = fitting.TARGETS[settings.target].learn(y, numbers, settings)
    truth.warn_of_left_out(truth.unlabelled)
    truth = truth.dense()
    outputs, y, groups = target.outputs, truth.y, group_codes(groups, len(numbers))
    # Told from all rows, so that every fold reads a column alike.
    kinds, strata = fitting.useful_kinds(settings, x, outputs.membership(y)), outputs.strata(y)
    warn_of_leakage(x, kinds, strata)
    if settings.image_root is None:  # Each fold's model is asked about the other folds' pictures.
        settings = settings.replace(image_root=next(iter(common_folder(x, kinds)), None))
    equal, repeats = _equal_and_repeated(settings, x, kinds, outputs.classes(y))

    rows, seed = np.flatnonzero(truth.given & (equal != EMPTY)), settings.seed()
    units = joined(equal[rows], repeats.groups[rows])
    units, folds = units if groups is None else joined(units, groups[rows]), np.full(len(y), EMPTY)
    folds[rows] = make_folds(strata[rows], units, _FOLDS, seed, grouped=groups is not None)
    settings = settings.replace(column_kinds=kinds or None, guessed=(), random_state=seed)
    p = _out_of_fold(settings, x, target, truth, folds)

    answered = ~np.isnan(p[:, 0])
    judged = np.where(answered[:, None] & _taught(y, np.where(answered, folds, EMPTY)), y, UNKNOWN)
    _warn_of_rows(truth.given & ~answered, truth, "are empty or unreadable, and are left out")
    _warn_of_rows(
        answered & (judged != y).any(axis=1),
        truth,
        "are the only example or group of their class, so only the levels above it are checked",
    )
    hierarchy, conflicts = target.hierarchy, _conflicts(equal, truth, target.hierarchy)
    if outputs.are_exclusive:
        suspects, confusions = _suspects(p, judged, y, hierarchy), _confusions(p, judged, hierarchy)
    else:
        suspects, confusions = (
            _suspect_sets(p, judged, y, hierarchy),
            pd.DataFrame(columns=_CONFUSIONS),
        )
    return Findings(suspects, conflicts, confusions, p, hierarchy)


def _equal_and_repeated(
    settings: Settings, x: Data, kinds: dict[Column, Kind], classes: Any
) -> tuple[NDArray[np.intp], Repeats]:
    """As in a fit, a picture is known by its vector and not by its path."""
    cells = x[[name for name in kinds if kinds[name] != "ignore"]].copy() if kinds else x
    options, pictures = settings.encoder_options(()), [np.empty((x.shape[0], 0), np.float32)]
    for name in (name for name in kinds if kinds[name] == "image"):
        encoded, _ = Embeddings.fit(x[name], "image", options)(x, options, may_be_blank=True)
        pictures.append(encoded.features)
        cells[name] = [vector.tobytes().hex() if vector.any() else None for vector in pictures[-1]]
    return equal_rows(cells), Repeats.of(x, kinds, np.hstack(pictures), classes)


def _out_of_fold(
    settings: Settings, x: Data, target: Target, truth: Truth, folds: NDArray[np.intp]
) -> NDArray[np.float32]:
    """Each row's probabilities from a model of the other folds; NaN if it is in none.

    All rows weigh the same, since weights would skew the probabilities that judge the labels.
    """
    plain = settings.replace(validation_fraction=0, baseline=False, verbose=False)
    p = np.full((len(folds), len(target.outputs.nodes)), np.nan, np.float32)
    for fold in tqdm(
        range(folds.max() + 1), "Checking", unit=" folds", disable=not settings.verbose
    ):
        others, own = np.flatnonzero(~np.isin(folds, [fold, EMPTY])), np.flatnonzero(folds == fold)
        rows = fitting.taken(x, others), target, truth.take(others), np.ones(len(others), "f4")
        # Each fold would repeat the warnings about all rows, with counts that mean nothing.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            fitted = fitting.train(plain, *rows, deadline=settings.deadline())
            p[own] = fitted.probabilities(fitting.taken(x, own))
    return p


def _taught(y: NDArray[Any], folds: NDArray[np.intp]) -> NDArray[np.bool_]:
    """For each cell of each label, whether another fold has it. Else it is bound to be unlikely."""
    taught = np.zeros(y.shape, bool)
    for fold in range(folds.max() + 1):
        own, others = folds == fold, ~np.isin(folds, [fold, EMPTY])
        for column, cells in enumerate(y.T):
            taught[own, column] = np.isin(cells[own], cells[others])
    return taught


def _suspects(
    p: NDArray[np.float32], judged: NDArray[np.int32], y: NDArray[np.int32], tax: Taxonomy
) -> pd.DataFrame:
    found = find_suspects(p, judged, tax)
    return pd.DataFrame(
        {
            "row": found.rows,
            "label": _labels(y[found.rows], tax),
            "level": found.level,
            "likelier": _labels(found.likelier, tax),
            "label_probability": found.label_probability,
            "likelier_probability": found.likelier_probability,
        }
    )


def _suspect_sets(
    p: NDArray[np.float32], judged: NDArray[np.int8], y: NDArray[np.int8], graph: Graph
) -> pd.DataFrame:
    """The rows in which some node is more likely than not to be marked wrongly."""
    chances = np.where(judged == UNKNOWN, 1, np.where(judged > 0, p, 1 - p))
    least = chances.min(axis=1)
    rows = np.argsort(least, kind="stable")[: np.sum(least < 0.5)]
    is_wrong, true = chances[rows] < 0.5, y[rows] > 0
    nodes = np.fromiter(graph.nodes, object)

    def listed(marks: NDArray[np.bool_]) -> pd.Series:
        own = zip(map(np.flatnonzero, deepest(marks, graph)), chances[rows], strict=True)
        return pd.Series([list(nodes[at[row[at].argsort()]]) for at, row in own], dtype=object)

    return pd.DataFrame(
        {
            "row": rows,
            "label": _labels(y[rows], graph),
            "doubtful": listed(is_wrong & true),
            "missing": listed(is_wrong & ~true),
            "label_probability": least[rows],
        }
    )


def _conflicts(equal: NDArray[np.intp], truth: Truth, hierarchy: Taxonomy | Graph) -> pd.DataFrame:
    y, is_repeated = truth.y, pd.Series(equal).duplicated(keep=False).to_numpy()
    rows = np.flatnonzero(is_repeated & (equal != EMPTY) & truth.given)
    # A label that only stops earlier than another does not contradict it.
    nodes = pd.DataFrame(y[rows]).mask(y[rows] == UNKNOWN).groupby(equal[rows])
    rows = rows[(nodes.transform("max") > nodes.transform("min")).any(axis=1)]
    first = pd.Series(rows).groupby(equal[rows]).transform("min")
    table = pd.DataFrame({"row": rows, "label": _labels(y[rows], hierarchy), "first_row": first})
    return table.sort_values(["first_row", "row"], ignore_index=True)


def _confusions(p: NDArray[np.float32], y: NDArray[np.int32], tax: Taxonomy) -> pd.DataFrame:
    """By the mean of the two shares, so that a small class that vanishes in a large one counts."""
    complete = y[:, -1] != UNKNOWN
    labels, answers = y[complete, -1], p.argmax(axis=1)[complete]
    sizes = np.bincount(labels, minlength=len(tax.leaves))
    mistaken = (labels != answers) & (np.minimum(sizes[labels], sizes[answers]) >= _CONFUSED_ROWS)
    pairs, counts = np.unique(np.c_[labels, answers][mistaken], axis=0, return_counts=True)
    shares = dict(zip(map(tuple, pairs), counts / sizes[pairs[:, 0]], strict=True))
    found = [
        (tax.leaves[a], tax.leaves[b], shares.get((a, b), 0.0), shares.get((b, a), 0.0))
        for a, b in np.unique(np.sort(pairs), axis=0)
    ]
    found = [pair for pair in found if np.mean(pair[2:]) >= _CONFUSED_SHARE]
    found.sort(key=lambda pair: -np.mean(pair[2:]))
    return pd.DataFrame(found, columns=_CONFUSIONS)


def _labels(y: NDArray[Any], hierarchy: Taxonomy | Graph) -> pd.Series:
    return pd.Series(hierarchy.decode(y), dtype=object)


def _warn_of_rows(rows: NDArray[np.bool_], truth: Truth, what: str) -> None:
    if rows.any():
        first = truth.numbers[rows.argmax()]
        warn(f"{rows.sum():,} of {len(rows):,} rows, first row {first}, {what}.")
