"""Scores of answers against labels, on the host."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lexjax._core import tree_distances
from lexjax._labels import (
    OFF_TREE,
    UNKNOWN,
    Taxonomy,
    checked_columns,
    checked_labels,
    node_indices,
    with_ancestors,
)

RANKS = 1, 3, 5  # The usual values of k, for figures of the k likeliest answers.

_Columns = NDArray[np.int32]


def evaluate(
    y: ArrayLike, guess: ArrayLike, tax: Taxonomy, *, per_node: bool = True, confusions: int = 10
) -> dict[str, Any]:
    """Score guesses against labels, as a dict that `json.dumps` accepts.

    Shares run from 0 to 1, and are None when there is nothing to count. In the figures per level
    a shallow leaf stands for itself at the deeper levels; elsewhere it counts once.

    A label of -100 is unknown, like -1. Rows with no label at all still count in `rows`,
    `coverage`, `error`, `h_precision` and `h_f1`, so leave padding out with a mask. Full-path
    accuracy and tree inconsistency are the FPA and TICE of Park et al. (2025), and mistake severity
    follows Bertinetto et al. (2020).

    Args:
        y: Labels `[..., depth]`, from `tax.encode`.
        guess: Answers `[..., depth]`, from `predict` or from an argmax per level.
        tax: The tree.
        per_node: Whether to include the table of nodes, which is as long as `tax.nodes`.
        confusions: How many of the commonest confusions to list.

    Returns:
        rows: The number of rows.
        accuracy: Per level, right answers among the rows whose truth is known there.
        macro_f1, weighted_f1: Per level and on those rows, the mean F1 of the classes that are true
            or guessed, counted alike or by their rows.
        coverage: Per level, the rows that did not stop above it.
        error: The rows whose answer contradicts the truth at some level.
        below_label: The other rows whose answer goes on below a label that stops at an inner node.
        coherency: Per pair of levels ("1v2"), the rows answered at both that lie on one path.
        h_precision, h_recall, h_f1: The overlap of the guessed and true sets of nodes.
        full_path_accuracy: The completely labelled rows that are right at every level.
        tree_inconsistency: The rows whose answers at the levels do not lie on one path.
        mistake_severity: Over the rows whose deepest answer is wrong, the mean height of the
            lowest node above both that answer and the label.
        per_node: Each node's `path`, `support`, `precision` and `recall`.
        confusions: The `level`, `truth`, `guess` and number of `rows` where answers first go wrong.

    >>> tax = Taxonomy.from_paths([("bike", "bell"), ("bike", "tyre"), ("car", "door")])
    >>> y = tax.encode([("bike", "tyre"), ("car", "door")])
    >>> scores = evaluate(y, tax.encode([("bike", "bell"), ("car", "door")]), tax)
    >>> scores["accuracy"], scores["h_f1"]
    ([1.0, 0.5], 0.75)
    """
    y, guess = as_tables(checked_labels(y, tax, "y"), checked_columns(guess, tax, "guess"), "guess")
    if confusions < 0:
        raise ValueError(f"`confusions` must be a number to list, at least 0; got {confusions}.")

    means = {name: _mean(each) for name, each in _by_row(y, guess, tax).items()}
    right, wrong = (guess == y) & (y >= 0), contradictions(y, guess)
    wrong_rows = wrong.any(axis=1)
    indices = node_indices(tax)
    true_nodes, guessed_nodes = _nodes_of(y, indices), _nodes_of(guess, indices)
    is_true, is_guessed = _is_node(true_nodes, y), _is_node(guessed_nodes, guess)
    shared = right & is_true
    unjudged = (is_guessed & (y == UNKNOWN)).any(axis=1) & right.any(axis=1) & ~wrong_rows
    by_level = list(map(_class_f1, y.T, guess.T))

    scores = {
        "rows": len(y),
        "accuracy": means["accuracy"],
        "macro_f1": [_share(f1.sum(), len(f1)) for f1, _ in by_level],
        "weighted_f1": [_share(f1 @ rows, rows.sum()) for f1, rows in by_level],
        "coverage": means["coverage"],
        "error": means["error"],
        "below_label": _share(unjudged.sum(), len(y)),
        "coherency": _coherency(guess, tax),
        "h_precision": _share(shared.sum(), is_guessed.sum()),
        "h_recall": _share(shared.sum(), is_true.sum()),
        "h_f1": _share(2 * shared.sum(), is_guessed.sum() + is_true.sum()),
        "full_path_accuracy": means["full_path_accuracy"],
        "tree_inconsistency": means["tree_inconsistency"],
        "mistake_severity": means["mistake_severity"],
        "confusions": _confusions(y, guess, wrong, tax, confusions),
    }
    if per_node:
        # A guess below the end of a partial label cannot be judged, so precision leaves it out.
        judged = guessed_nodes[y != UNKNOWN]
        scores["per_node"] = _node_table(true_nodes, judged, true_nodes[shared], tax)
    return scores


def evaluate_rows(y: ArrayLike, guess: ArrayLike, tax: Taxonomy) -> dict[str, NDArray[np.float64]]:
    """The figures of `evaluate` that are means over rows, for each row.

    They serve to weigh rows, and for paired tests between two models. An entry is NaN where the row
    does not count, so that `np.nanmean` over the rows gives the figure of `evaluate`.

    Returns:
        accuracy, coverage: `[..., depth]`, 1 or 0.
        error, full_path_accuracy, tree_inconsistency: `[...]`, 1 or 0.
        mistake_severity: `[...]`, a height, or NaN where there is no mistake.

    >>> tax = Taxonomy.from_paths([("bike", "bell"), ("bike", "tyre"), ("car", "door")])
    >>> y = tax.encode([("bike", "tyre")] * 3)
    >>> evaluate_rows(y, tax.encode(tax.leaves), tax)["mistake_severity"].tolist()
    [1.0, nan, 2.0]
    """
    y, guess = checked_labels(y, tax, "y"), checked_columns(guess, tax, "guess")
    scores = _by_row(*as_tables(y, guess, "guess"), tax)
    return {name: each.reshape(y.shape[:-1] + each.shape[1:]) for name, each in scores.items()}


def evaluate_top_paths(y: ArrayLike, paths: ArrayLike, tax: Taxonomy) -> dict[str, Any]:
    """Score k answers a row by the measures of Bertinetto et al., "Making Better Mistakes" (2020).

    Args:
        y: Labels `[..., depth]`, from `tax.encode`.
        paths: `[..., k, depth]`, from `top_paths`.
        tax: The tree.

    Returns:
        accuracy: Per level, the rows with a right answer among their k, of those whose truth is
            known there. The last is the usual top-k accuracy.
        distance: Over the k answers of completely labelled rows, the mean height of the lowest
            node that the answer and the label share. A right answer has 0.

    >>> tax = Taxonomy.from_paths([("bike", "bell"), ("bike", "tyre"), ("car", "door")])
    >>> paths = [tax.encode([("bike", "bell"), ("car", "door")])]
    >>> evaluate_top_paths(tax.encode([("bike", "tyre")]), paths, tax)
    {'accuracy': [1.0, 0.0], 'distance': 1.5}
    """
    y, paths = checked_labels(y, tax, "y"), checked_labels(paths, tax, "paths")
    if paths.ndim != y.ndim + 1 or paths.shape[:-2] != y.shape[:-1]:
        raise ValueError(
            f"`y` has shape {list(y.shape)}, but `paths` has {list(paths.shape)}. Pass the first "
            "result of top_paths for the same rows, which is [..., k, depth]."
        )
    y, paths = y.reshape(-1, 1, tax.depth), paths.reshape(-1, *paths.shape[-2:])
    known, found = y[:, 0] != UNKNOWN, ((paths == y) & (y >= 0)).any(axis=1)
    distances = _distances(y, paths, tax)[known[:, -1]]
    return {
        "accuracy": list(map(_share, found.sum(axis=0), known.sum(axis=0))),
        "distance": _share(distances.sum(), distances.size),
    }


def weighted_h_f1(
    y: _Columns, guess: _Columns, tax: Taxonomy, weights: NDArray[np.floating]
) -> float:
    """`evaluate`'s h_f1, where each row counts by its weight."""
    return _share(*(counts @ weights for counts in f1_counts(y, guess, tax))) or 0.0


def f1_counts(y: _Columns, guess: _Columns, tax: Taxonomy) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row's part of the numerator and of the denominator of `evaluate`'s h_f1."""
    indices = node_indices(tax)
    is_true, is_guessed = (_is_node(_nodes_of(each, indices), each) for each in (y, guess))
    return 2 * (is_true & (guess == y)).sum(axis=1), is_true.sum(axis=1) + is_guessed.sum(axis=1)


def contradictions(y: _Columns, guess: _Columns) -> NDArray[np.bool_]:
    """Where both the label and the answer name a node, and not the same one."""
    return (y != UNKNOWN) & (guess != UNKNOWN) & ((guess != y) | (y == OFF_TREE))


def as_tables(y: _Columns, other: Any, name: str) -> tuple[_Columns, Any]:
    """Both with one leading axis, after checking that `other` has a row per label."""
    if other.shape[:-1] != y.shape[:-1]:
        raise ValueError(
            f"`y` has {' × '.join(map(str, y.shape[:-1])) or 'no axis of'} rows, but `{name}` has "
            f"shape {list(other.shape)}. Pass the same rows in the same order."
        )
    return y.reshape(-1, y.shape[-1]), other.reshape(-1, other.shape[-1])


def _by_row(y: _Columns, guess: _Columns, tax: Taxonomy) -> dict[str, NDArray[np.float64]]:
    known, right = y != UNKNOWN, (guess == y) & (y >= 0)
    deepest = with_ancestors(guess, tax)
    is_mistake = contradictions(y, deepest).any(axis=1)
    return {
        "accuracy": np.where(known, right, np.nan),
        "coverage": (guess != UNKNOWN).astype(float),
        "error": contradictions(y, guess).any(axis=1).astype(float),
        "full_path_accuracy": np.where(known[:, -1], (right | ~known).all(axis=1), np.nan),
        "tree_inconsistency": ((guess >= 0) & (guess != deepest)).any(axis=1).astype(float),
        "mistake_severity": np.where(is_mistake, _distances(y, deepest, tax), np.nan),
    }


def _distances(y: _Columns, paths: _Columns, tax: Taxonomy) -> NDArray[np.integer]:
    # A label that leaves the tree below a leaf shares that leaf, but the answer is still wrong.
    distances = tree_distances(with_ancestors(y, tax), paths, tax)
    return np.maximum(distances, contradictions(y, paths).any(axis=-1))


def _mean(rows: NDArray[np.float64]) -> Any:
    """The mean of the rows that count: a number, or a list of one for each level."""
    if rows.ndim > 1:
        return [_mean(level) for level in rows.T]
    return _share(np.nansum(rows), np.sum(~np.isnan(rows)))


def _share(count: Any, total: Any) -> float | None:
    return float(count / total) if total else None


def _class_f1(y: _Columns, guess: _Columns) -> tuple[NDArray[Any], NDArray[Any]]:
    """At one level, each class's F1 and rows. All labels that the tree lacks are one class."""
    y, guess = y[y != UNKNOWN], guess[y != UNKNOWN]
    classes = np.union1d(y, said := guess[guess != UNKNOWN])
    rows, guesses, hits = (
        np.bincount(classes.searchsorted(each), minlength=len(classes))
        for each in (y, said, y[(guess == y) & (y >= 0)])
    )
    return 2 * hits / (rows + guesses), rows


def _nodes_of(columns: _Columns, indices: list[_Columns]) -> _Columns:
    nodes = [index[np.maximum(column, 0)] for index, column in zip(indices, columns.T, strict=True)]
    return np.where(columns >= 0, np.stack(nodes, axis=1), -1)


def _is_node(nodes: _Columns, columns: _Columns) -> NDArray[np.bool_]:
    return (nodes >= 0) | (columns == OFF_TREE)


def _coherency(guess: _Columns, tax: Taxonomy) -> dict[str, float | None]:
    answered, ancestors, shares = guess >= 0, list(np.maximum(guess, 0).T), {}
    for gap in range(1, tax.depth):
        for fine in range(gap, tax.depth):
            coarse = fine - gap
            ancestors[fine] = tax.parents[coarse + 1][ancestors[fine]]
            both = answered[:, coarse] & answered[:, fine]
            on_one_path = both & (ancestors[fine] == guess[:, coarse])
            shares[f"{coarse + 1}v{fine + 1}"] = _share(on_one_path.sum(), both.sum())
    return shares


def _node_table(
    true: _Columns, guessed: _Columns, hits: _Columns, tax: Taxonomy
) -> list[dict[str, Any]]:
    counts = [
        np.bincount(nodes[nodes >= 0], minlength=len(tax.nodes)).tolist()
        for nodes in (true, guessed, hits)
    ]
    return [
        {
            "path": list(path),
            "support": support,
            "precision": _share(right, guesses),
            "recall": _share(right, support),
        }
        for path, support, guesses, right in zip(tax.nodes, *counts, strict=True)
    ]


def _confusions(
    y: _Columns, guess: _Columns, wrong: NDArray[np.bool_], tax: Taxonomy, most: int
) -> list[dict[str, Any]]:
    rows = np.flatnonzero(wrong.any(axis=1))
    levels = wrong[rows].argmax(axis=1)
    mistakes = np.stack([levels, y[rows, levels], guess[rows, levels]], axis=1)
    counts = Counter(map(tuple, mistakes.tolist()))

    def path(level: int, column: int) -> list[Any] | None:
        return None if column == OFF_TREE else list(tax.levels[level][column])

    commonest = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:most]
    return [
        {"level": level + 1, "truth": path(level, true), "guess": path(level, said), "rows": count}
        for (level, true, said), count in commonest
    ]
