"""The supplement's baseline: a Gaussian SVC per node, then 0 below every 0."""

from typing import Any

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold
from sklearn.svm import SVC
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from lexjax import Taxonomy

Floats = NDArray[np.float64]

PENALTIES = (1.0, 10.0, 100.0)


def tuned_answers(
    X: Floats, targets: NDArray[Any], X_new: Floats, tax: Taxonomy, *, gammas: Floats, seed: int
) -> tuple[NDArray[np.bool_], dict[str, Any]]:
    """Answers for `X_new`, and the gamma and C that had the least five-fold Hamming loss on `X`."""
    mistakes = np.zeros((len(gammas), len(PENALTIES)))
    folds = list(KFold(5, shuffle=True, random_state=seed).split(X))
    trials = [(i, *fold) for i in range(len(gammas)) for fold in folds]
    for i, train, held_out in tqdm(trials, "binary SVC", leave=False, disable=None):
        guesses = answers(X[train], targets[train], X[held_out], tax, gammas[i], PENALTIES)
        mistakes[i] += [(guess != targets[held_out]).sum() for guess in guesses]
    i, j = divmod(int(mistakes.argmin()), len(PENALTIES))
    settings = {
        "gamma": float(gammas[i]),
        "C": PENALTIES[j],
        "gammas": gammas.tolist(),
        "Cs": PENALTIES,
        "cv_hamming": (mistakes / targets.size).tolist(),
    }
    return answers(X, targets, X_new, tax, gammas[i], (PENALTIES[j],))[0], settings


def answers(
    X: Floats,
    targets: NDArray[Any],
    X_new: Floats,
    tax: Taxonomy,
    gamma: float,
    penalties: tuple[float, ...],
) -> NDArray[np.bool_]:
    """Node vectors `[penalties, rows, nodes]`, from one kernel matrix. `penalties` must rise."""
    kernel, new_kernel = rbf_kernel(X, gamma=gamma), rbf_kernel(X_new, X, gamma=gamma)
    # An only child often has its parent's column, and so its parent's machine.
    columns, column_of = np.unique(targets, axis=1, return_inverse=True)
    with sklearn.config_context(assume_finite=True):  # Or every fit would scan the kernel matrix.
        votes = Parallel(n_jobs=-1, prefer="threads")(
            delayed(_votes)(kernel, column, new_kernel, penalties) for column in columns.T
        )
    claims = np.stack(votes, axis=-1)[..., column_of.ravel()]
    place = {node: index for index, node in enumerate(tax.nodes)}
    for node, index in place.items():
        if len(node) > 1:
            claims[..., index] &= claims[..., place[node[:-1]]]
    return claims


def _votes(
    kernel: Floats, column: NDArray[Any], new_kernel: Floats, penalties: tuple[float, ...]
) -> NDArray[np.bool_]:
    votes = np.full((len(penalties), len(new_kernel)), column[0] == 1)
    if column.min() == column.max():
        return votes
    for index, penalty in enumerate(penalties):
        machine = SVC(C=penalty, kernel="precomputed").fit(kernel, column)
        votes[index:] = machine.predict(new_kernel)
        if np.abs(machine.dual_coef_).max() < penalty:
            break  # No coefficient is at its bound, so a larger C gives the same machine.
    return votes
