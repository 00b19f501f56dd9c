"""The runs of `quality="best"`: tuned encoders beside the usual members, or more seeds."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from lexjax._base import Option, progress_bar, warn
from lexjax._features import EncoderOptions, FeatureEncoder, Features, Growth, OwnEmbeddings
from lexjax._models.ensemble import Ensemble
from lexjax._models.fitting import Models, Runs, both_runs
from lexjax._models.heads import MOST_CELLS, Heads, widths_by_start
from lexjax._models.member import Change, Rows, Task
from lexjax._models.outputs import Outputs

if TYPE_CHECKING:
    from lexjax._models.tuning import Tuning

_SEEDS = 3
_FEWEST_TO_TUNE, _ROWS_A_CLASS, _ENOUGH_TO_TUNE = 300, 16, 3000
_FIRST_ROWS_A_CLASS, _FIRST_ROWS, _MOST_FIRST_ROWS = 8, 1000, 10_000  # That the heads start from.
_USUAL_SHARES = 0.35, 0.75  # Of the other members and of the heads, if no rows are held out.
_LAST_PACE = 0.5
_OTHERS_TIME, _FIRST_TIME, _LAST_TIME = 0.25, 0.7, 0.5  # Each a share of the time that is left.
_ROWS_AT_ONCE, _SAMPLED_ROWS = 512, (1000, 4000)


def is_worth_tuning(rows: int, outputs: Outputs) -> bool:
    """With fewer labelled rows, a larger encoder that stays as it is does better."""
    return rows > np.clip(_ROWS_A_CLASS * len(outputs.nodes), _FEWEST_TO_TUNE, _ENOUGH_TO_TUNE)


def seeded_runs(task: Task, whole: Task, compared: bool) -> Runs:
    """`both_runs` for several seeds, as far as time allows, mixed evenly."""
    runs = [both_runs(task, whole, compared)]
    for seed in range(task.seed + 1, task.seed + _SEEDS):
        if not task.is_late:
            run = both_runs(task._replace(seed=seed), whole._replace(seed=seed), False)
            runs += [] if task.is_late else [run]
    pairs = [(first.model, last.model) for first, last in runs]
    mixed = _mixed(pairs, np.full(len(runs), 1 / len(runs)), task.held_out)
    first, last = map(Models, mixed, (models.baseline for models in runs[0]))
    return Runs([(first, task.rows, task.held_out)], last, whole)


def tuned_runs(
    task: Task,
    whole: Task,
    compared: bool,
    parts: Sequence[OwnEmbeddings],
    x: pd.DataFrame,
    held_out_x: pd.DataFrame,
) -> Runs:
    """Tune these encoders on the rows `x` of the task's data.

    The other members never see the vectors. On the rows that an encoder has learnt, those would
    look far more telling than they are.
    """
    plain = task.encoder.with_own([])
    narrow = [_without_vectors(each, plain, _until(task, _OTHERS_TIME)) for each in (task, whole)]
    others = both_runs(narrow[0], narrow[1], compared) if plain.parts else None
    options, is_readable = task.encoder.options, ~task.data.features.unreadable
    filled = {part.column: is_readable & ~part.are_blank(x, options) for part in parts}
    parts = [part for part in parts if filled[part.column][task.rows].any()]
    if others and task.is_late and not task.encoder.own:
        warn(Option("time_limit"), " left no time for the encoder, so the model has none.")
        parts = []
    if others and not parts:
        return Runs([(others[0], task.rows, narrow[0].held_out)], others[1], narrow[1])

    encoder = task.encoder.with_own(parts)
    tunings, runs = [], []
    for place, (part, start) in enumerate(zip(parts, widths_by_start(encoder), strict=True)):
        is_filled, own_task = filled[part.column], task.hurried(len(parts) - place)
        tunings.append(tuning := started(part, start, x, is_filled, own_task))
        runs.append(_both_stages(tuning, is_filled, whole.rows))
    (first_parts, first_heads), (last_parts, last_heads) = (
        zip(*stage, strict=True) for stage in zip(*runs, strict=True)
    )

    # Strange rows are told by the same few training rows, as each stage's encoders see them.
    order = np.random.default_rng(task.seed).permutation(task.rows)
    sample = order[: np.clip(_FIRST_ROWS_A_CLASS * len(task.outputs.nodes), *_SAMPLED_ROWS)]
    held_out = task.held_out and _with_vectors(
        task.held_out, plain, [_vectors(part, held_out_x, options) for part in first_parts]
    )
    first_data = None
    if any(first is not last for first, last in zip(first_parts, last_parts, strict=True)):
        first_data = _with_vectors(task.data, plain, _in_time(first_parts, x, sample, task)[0])
    # A picture is known again only by its vector, so all must have theirs.
    order = np.append(order, np.setdiff1d(whole.rows, order))
    vectors, encoded = _in_time(
        last_parts, x, order, task, None if task.encoder.own else len(sample)
    )
    data, encoder = _with_vectors(task.data, plain, vectors), encoder.with_own(last_parts)
    whole = whole._replace(data=data, rows=encoded, encoder=encoder)
    for tuning in tunings:
        tuning.forget()

    wide = [_widened(models, plain, whole) for models in others or ()]
    first, last = _mixed_with_heads(wide, list(zip(first_heads, last_heads, strict=True)), held_out)
    return Runs([(first, sample, held_out)], last, whole, first_data)


def started(
    part: OwnEmbeddings, start: int, x: pd.DataFrame, is_filled: NDArray[np.bool_], task: Task
) -> "Tuning":
    """With heads that have learnt the classes' names and some rows from the frozen vectors."""
    from lexjax._models.tuning import Tuning

    outputs, options = task.outputs, task.encoder.options
    rows = np.random.default_rng(task.seed).permutation(task.rows)
    ranks = pd.DataFrame(strata := outputs.strata(task.data.y[rows]))
    ranks = ranks.groupby(list(range(strata.shape[1]))).cumcount().to_numpy()
    # The vectors of pictures are known already.
    count = max(np.sum(ranks < _FIRST_ROWS_A_CLASS), _FIRST_ROWS) if part.kind == "text" else None
    rows = np.append(task.titles, rows[ranks.argsort(kind="stable")[:count]])
    rows = rows[is_filled[rows]]
    rows = rows[: min(_MOST_FIRST_ROWS, MOST_CELLS // len(outputs.nodes))]
    features, y, weights = task.data.take(rows)
    vectors = _vectors(part, x.iloc[rows], options)
    known = Rows(features._replace(dense=vectors), y, weights / weights.mean())
    heads = Heads.at_centres(outputs, 0, part.size, known).taught(known)
    return Tuning(part, dataclasses.replace(heads, start=start), part.items(x, options), task)


def _both_stages(tuning: "Tuning", is_filled: NDArray[np.bool_], every: NDArray[Any]) -> list[Any]:
    """The encoder and heads of the task's rows, and after they have also learnt `every` other."""
    task, rng = tuning.task, np.random.default_rng(tuning.task.seed)
    both = np.append(task.rows, task.titles), np.setdiff1d(every, task.rows)
    old, new = (rows[is_filled[rows] & (task.data.weights[rows] > 0)] for rows in both)
    epochs = [rng.permutation(old) for _ in range(tuning.epochs)]
    tuning.run("Tuning the encoder", epochs, _until(task, _FIRST_TIME))
    first = tuning.result()
    if not len(new) or task.is_late:
        return [first, first]
    # Old rows go with the new ones, which would otherwise count for more than their share.
    epochs = [rng.permutation(np.append(new, rng.permutation(old)[: len(new)])) for _ in epochs]
    tuning.run("Tuning on the held-out rows too", epochs, _until(task, _LAST_TIME), _LAST_PACE)
    return [first, tuning.result()]


def _until(task: Task, share: float) -> float:
    return task.hurried(1 / share).deadline


def _vectors(part: OwnEmbeddings, x: pd.DataFrame, options: EncoderOptions) -> NDArray[Any]:
    return part(x, options, may_be_blank=True)[0].features


def _in_time(
    parts: Sequence[OwnEmbeddings],
    x: pd.DataFrame,
    rows: NDArray[np.intp],
    task: Task,
    least: int | None = None,
) -> tuple[list[NDArray[Any]], NDArray[np.intp]]:
    """Each encoder's features for all of `x`, and those of the `rows` that there was time for.

    Those are at `least` so many, and by default all. The features of other rows are 0.
    """
    found, end = [np.zeros((len(x), part.size), np.float32) for part in parts], 0
    options = dataclasses.replace(task.encoder.options, verbose=False)
    with progress_bar("Encoding the rows", len(rows), shown=task.verbose) as bar:
        while end < len(rows) and not (least and end >= least and task.is_late):
            some = rows[end : (end := end + max(_ROWS_AT_ONCE, end // 4))]
            for part, vectors in zip(parts, found, strict=True):
                vectors[some] = _vectors(part, x.iloc[some], options)
            bar.update(len(some))
    return found, np.sort(rows[:end])


def _plain_features(features: Features, plain: FeatureEncoder) -> Features:
    dense = features.dense[:, : plain.size(is_sparse=False)]
    return features._replace(dense=dense, unseen=features.unseen[:, : len(plain.parts)])


def _without_vectors(task: Task, plain: FeatureEncoder, deadline: float) -> Task:
    data, held_out = (
        rows and rows._replace(features=_plain_features(rows.features, plain))
        for rows in (task.data, task.held_out)
    )
    return task._replace(data=data, held_out=held_out, encoder=plain, deadline=deadline)  # type: ignore[arg-type]


def _with_vectors(rows: Rows, plain: FeatureEncoder, vectors: list[NDArray[Any]]) -> Rows:
    features = _plain_features(rows.features, plain)
    features = features._replace(
        dense=np.hstack([features.dense, *vectors]),
        blank=features.blank & ~np.hstack(vectors).any(axis=1),
        unseen=np.pad(features.unseen, [(0, 0), (0, len(vectors))]),
    )
    return rows._replace(features=features)


def _widened(models: Models, plain: FeatureEncoder, task: Task) -> Models:
    """The same functions, of features that have the vectors too."""
    dense, others = (
        sparse.eye(*(e.size(is_sparse=kind) for e in (plain, task.encoder)), dtype="f4").tocsr()
        for kind in (False, True)
    )
    change = Change(task.outputs, lambda node: node, Growth(task.encoder, dense, others))
    if (baseline := models.baseline) is not None:
        slopes = baseline.slopes @ sparse.block_diag([dense, others])
        baseline = dataclasses.replace(baseline, slopes=slopes.tocsr())
    return Models(models.model.remapped(change), baseline)


def _mixed_with_heads(
    others: list[Models], heads: list[tuple[Heads, Heads]], held_out: Rows | None
) -> list[Models]:
    """Each stage's other members, if there are any, with that stage's heads of every encoder."""
    pairs = [tuple(map(Ensemble.alone, pair)) for pair in heads]
    usual = [_USUAL_SHARES[1] if others else 1.0] * len(pairs)
    if others:
        pairs, usual = [tuple(stage.model for stage in others), *pairs], [_USUAL_SHARES[0], *usual]
    shares = Ensemble.shares_of([pair[0] for pair in pairs], held_out) if held_out else usual
    baselines = [stage.baseline for stage in others] or [None, None]
    return list(map(Models, _mixed(pairs, np.asarray(shares), held_out), baselines))


def _mixed(pairs: Sequence[Any], shares: NDArray[Any], held_out: Rows | None) -> list[Ensemble]:
    """One ensemble of the first runs' ensembles, and one of the last runs'."""
    first, last = (Ensemble.mixed(stage, shares) for stage in zip(*pairs, strict=True))
    first = first.calibrated(held_out)
    return [first, dataclasses.replace(last, scaling=first.scaling)]
