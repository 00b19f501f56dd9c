"""How many rows `unfamiliar` stops, of those that fit no class and of ordinary ones."""

import numpy as np

from experiments._bench.upkeep_task import Figures, Task

UNFAMILIAR = 0.05


def measure(task: Task) -> Figures:
    """The shares with no answer, after calibrating on the validation rows."""
    model = task.fitted_model().calibrate(*task.val)
    sets = {"out_of_scope_stopped": task.out_of_scope, "test_stopped": task.test}
    return {
        name: float(np.mean(model.predict(rows.x, unfamiliar=UNFAMILIAR)[:, 0] == ""))
        for name, rows in sets.items()
        if rows is not None
    }
