"""A model that learns new classes from their rows alone, beside a fresh fit to all rows."""

import numpy as np
from numpy.typing import NDArray

from experiments._bench.upkeep_task import Figures, Task, timed

SHARE, BRANCHES = 0.2, 2  # On CLINC150 these are 30 intents, which fill the two domains.


def measure(task: Task) -> Figures:
    """The accuracy of complete paths on the old and on the new classes, and the times."""
    new = _new_classes(task.train.y, np.random.default_rng(task.seed))
    in_train, in_test = (
        np.array([tuple(path) in new for path in rows.y]) for rows in (task.train, task.test)
    )
    updated = task.new_model().fit(*task.train.take(~in_train))
    _, seconds = timed(lambda: updated.update(*task.train.take(in_train)))
    fresh, fit_seconds = timed(lambda: task.new_model().fit(*task.train))

    figures: Figures = {"new_classes": len(new)}
    for name, model in {"updated": updated, "fresh": fresh}.items():
        right = (model.predict(task.test.x) == task.test.y).all(axis=1)
        figures[f"{name}_on_old"] = float(right[~in_test].mean())
        figures[f"{name}_on_new"] = float(right[in_test].mean())
    times = {"seconds": seconds, "fit_seconds": fit_seconds, "time_over_fit": seconds / fit_seconds}
    return figures | times


def _new_classes(y: NDArray[np.object_], rng: np.random.Generator) -> set[tuple[str, ...]]:
    """All leaves of some first-level nodes, and others until they are `SHARE` of the leaves."""
    leaves = sorted(set(map(tuple, y)))
    branches = rng.choice(np.unique(y[:, 0]), BRANCHES, replace=False)
    whole = [leaf for leaf in leaves if leaf[0] in branches]
    others = [leaves[i] for i in rng.permutation(len(leaves)) if leaves[i][0] not in branches]
    return {*whole, *others[: max(round(SHARE * len(leaves)) - len(whole), 0)]}
