"""How many redrawn labels `check` finds, beside cleanlab, and how long it takes."""

import importlib.util

import numpy as np
from numpy.typing import NDArray

from experiments._bench.upkeep_task import Figures, Task, timed
from lexjax import Taxonomy
from lexjax._estimator import check_labels

SHARE = 0.05
_CLEANLAB_SCORES = "self_confidence", "normalized_margin", "confidence_weighted_entropy"


def measure(task: Task) -> Figures:
    """The share of the redrawn rows that are among as many from the top of each ranking."""
    tax = Taxonomy.from_paths(task.train.y)
    true = tax.encode(task.train.y)[:, -1]
    leaves = redrawn(true, tax, np.random.default_rng(task.seed))
    y, wrong = [tax.leaves[leaf] for leaf in leaves], leaves != true
    # `check` goes first, so that whatever the two share is compiled in its time.
    found, seconds = timed(lambda: check_labels(task.new_model(), task.train.x, y))
    _, fit_seconds = timed(lambda: task.new_model().fit(task.train.x, y))

    rankings = {"found": found.suspects["row"].to_numpy()}
    if importlib.util.find_spec("cleanlab"):
        rankings |= _cleanlab_rankings(found.probabilities, leaves)
    count = int(wrong.sum())
    return {
        "redrawn_rows": count,
        **{name: float(wrong[rows[:count]].sum() / count) for name, rows in rankings.items()},
        "seconds": seconds,
        "fit_seconds": fit_seconds,
        "time_over_fit": seconds / fit_seconds,
    }


def redrawn(
    leaves: NDArray[np.int32], tax: Taxonomy, rng: np.random.Generator
) -> NDArray[np.int32]:
    """`SHARE` of the labels changed: half to a sibling, and half to any other leaf."""
    parents, count = tax.parents[-1], round(SHARE * len(leaves))
    order = rng.permutation(len(leaves))
    near = order[np.bincount(parents)[parents[leaves[order]]] > 1][: count // 2]
    far = order[~np.isin(order, near)][: count - len(near)]
    changed, every = leaves.copy(), np.arange(len(parents))
    for row in near:
        siblings = np.flatnonzero(parents == parents[leaves[row]])
        changed[row] = rng.choice(siblings[siblings != leaves[row]])
    for row in far:
        changed[row] = rng.choice(every[every != leaves[row]])
    return changed


def _cleanlab_rankings(
    p: NDArray[np.float32], leaves: NDArray[np.int32]
) -> dict[str, NDArray[np.intp]]:
    from cleanlab.rank import get_label_quality_scores

    return {
        f"found_by_cleanlab_{score}": np.argsort(get_label_quality_scores(leaves, p, method=score))
        for score in _CLEANLAB_SCORES
    }
