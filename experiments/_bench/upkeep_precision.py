"""How often the promise of `min_precision` is broken, over many calibration sets."""

import numpy as np
from numpy.typing import NDArray

import lexjax
from experiments._bench.upkeep_task import Figures, Rows, Task
from lexjax._answers import precision_thresholds

MIN_PRECISION, SPLITS = 0.95, 200


def measure(task: Task) -> Figures:
    """For each level, with the validation and test rows as one pool."""
    model, rng = task.fitted_model(), np.random.default_rng(task.seed)
    pool = Rows(*map(np.concatenate, zip(task.val, task.test, strict=True)))
    # The estimator would encode the texts anew for each split, so its rule is applied to
    # probabilities that are computed once. One split shows that the two agree.
    p, tax = model.predict_proba(pool.x), model.taxonomy_
    path = np.asarray(lexjax.predict(p, tax))
    levels = zip(lexjax.level_probabilities(p, tax), path.T, strict=True)
    confidence = np.stack([np.asarray(level)[np.arange(len(p)), i] for level, i in levels], axis=1)
    right = path == tax.encode(pool.y, unseen="wrong")

    some = rng.permutation(len(p))[: len(p) // 2]
    answers = model.calibrate(*pool.take(some)).predict(pool.x, min_precision=MIN_PRECISION)
    agreement = float(np.mean((answers != "") == _answered(confidence, right, some)))
    return over_splits(confidence, right, rng) | {"agreement_with_predict": agreement}


def over_splits(
    confidence: NDArray[np.floating], right: NDArray[np.bool_], rng: np.random.Generator
) -> Figures:
    """Calibrate on half of the rows, many times.

    The promise is about the source of the rows. Drawn with replacement, they have the pool as their
    source, so `broken` is exact. The precision on the other half of a split has a sampling error of
    its own, and so falls short more often.
    """
    rows, draws = len(right), []
    for _ in range(SPLITS):
        answered = _answered(confidence, right, rng.integers(rows, size=rows // 2))
        first, second = np.array_split(rng.permutation(rows), 2)
        others = _answered(confidence, right, first)[second]
        draws.append([_broken(answered, right), _broken(others, right[second]), others.mean(0)])
    names = "broken", "short_on_other_half", "answered"
    return dict(zip(names, np.array(draws).mean(axis=0).tolist(), strict=True))


def _answered(
    confidence: NDArray[np.floating], right: NDArray[np.bool_], rows: NDArray[np.intp]
) -> NDArray[np.bool_]:
    return confidence >= precision_thresholds(confidence[rows], right[rows], MIN_PRECISION)


def _broken(answered: NDArray[np.bool_], right: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return (answered & right).sum(axis=0) < MIN_PRECISION * answered.sum(axis=0)
