"""From a fitted record, new rows and new names to the next record, without the old rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lexjax._estimator.base import record_of
from lexjax._estimator.familiarity import Familiar
from lexjax._estimator.fitted import ANSWERING, Fitted
from lexjax._estimator.fitting import as_stored, sampled, seed_of, usable_rows
from lexjax._estimator.labels import Labels, labelled_data
from lexjax._estimator.promises import Calibration
from lexjax._estimator.renaming import Renaming
from lexjax._estimator.repeats import Seen, fingerprints
from lexjax._estimator.spelling import Spelling
from lexjax._estimator.titles import titles_of
from lexjax._estimator.weights import class_weighted
from lexjax._features import Data, grown
from lexjax._models import (
    Network,
    Rows,
    Settings,
    Summary,
    Task,
    relabelled,
    with_features,
    with_tree,
)
from lexjax._taxonomy import Taxonomy, resolved_together, respelt

if TYPE_CHECKING:
    from lexjax._estimator.classifier import LexClassifier


def update(
    asked: LexClassifier, x: Any, y: Any, renamed: Mapping[Any, Any] | None
) -> tuple[Fitted, Any, list[str]]:
    """`LexClassifier.update`: the next record and `class_weight`, and what changed in the tree."""
    old, labels = record_of(asked), None
    rename = Renaming.of(renamed, old.tax, asked.sep)
    tax = rename.tree((), asked.short_labels)
    if x is not None or y is not None:
        x, labels = labelled_data(x, y, asked.sep)
        placed = resolved_together(dict.fromkeys(labels.paths), tax)
        labels.paths = respelt([placed[path] for path in labels.paths], tax.leaves)
        tax = rename.tree(labels.paths, asked.short_labels)
    elif not rename.paths:
        raise ValueError("There is nothing to update with. Pass new rows, renamed nodes or both.")

    fitted, weights = _moved(old, tax, rename), asked.class_weight
    if rename.paths and isinstance(weights, Mapping) and weights:
        nodes = old.tax.decode(
            Labels(list(weights), asked.sep, len(weights)).encoded(old.tax, strict=True)
        )
        weights = dict(zip(map(rename, nodes), weights.values(), strict=True))
    if labels is not None or not rename.keeps_leaves(tax):
        fitted = _taught(fitted, asked, weights, x, labels)
    elif rename.keeps_shape(tax):
        fitted = _with_figures(fitted, old, rename)
    models = {name: as_stored(model, fitted.encoder, tax) for name, model in fitted.models.items()}
    return dataclasses.replace(fitted, models=models), weights, rename.changes(tax)


def _moved(old: Fitted, tax: Taxonomy, rename: Renaming) -> Fitted:
    """The record on another tree, less all that was measured on the old one."""
    network = with_tree(old.network, tax, rename)
    commonest, familiar = old.tax.encode([old.tax.leaves[old.majority[-1]]]), old.familiar
    if familiar is not None and rename.keeps_leaves(tax):  # Or else training makes it anew.
        groups = dict(zip(map(rename, old.tax.leaves), familiar.groups, strict=True))
        familiar = dataclasses.replace(familiar, groups=np.array([groups[n] for n in tax.leaves]))
    return dataclasses.replace(
        old,
        tax=tax,
        models={ANSWERING: network},
        calibration=Calibration(np.empty(0, np.float32), 0.0, "update"),
        spelling=_spelling(old.spelling, rename),
        majority=_majority(network.summary)
        if network.summary
        else relabelled(commonest, old.tax, tax, rename)[0].clip(0).tolist(),
        figures=None,
        held_out=None,
        familiar=familiar,
    )


def _with_figures(fitted: Fitted, old: Fitted, rename: Renaming) -> Fitted:
    """Where only names have changed, all that was measured still holds."""
    tax, models, figures = fitted.tax, dict(fitted.models), old.figures
    if old.baseline is not None:
        labels = relabelled(old.baseline.labels, old.tax, tax, rename)
        models["baseline"] = dataclasses.replace(old.baseline, labels=labels, tax=tax)

    def renamed(record: dict[str, Any], *keys: str) -> dict[str, Any]:
        return record | {key: record[key] and list(rename(tuple(record[key]))) for key in keys}

    if figures is not None:
        confusions = [renamed(pair, "truth", "guess") for pair in figures["confusions"]]
        figures = figures | {"confusions": confusions}
        if "per_node" in figures:
            places = {node: place for place, node in enumerate(tax.nodes)}
            nodes = (renamed(node, "path") for node in figures["per_node"])
            figures["per_node"] = sorted(nodes, key=lambda node: places[tuple(node["path"])])
    levels = zip(old.tax.levels, tax.levels, old.majority, strict=True)
    majority = [after.index(rename(before[column])) for before, after, column in levels]
    return dataclasses.replace(
        fitted, models=models, calibration=old.calibration, majority=majority, figures=figures
    )


def _taught(
    fitted: Fitted, asked: LexClassifier, class_weight: Any, x: Data | None, labels: Labels | None
) -> Fitted:
    """After training on any new rows, on stand-ins for the old ones, and on the titles."""
    from lexjax._models import rehearsed  # Renaming should not wait for JAX.

    tax, titles, seed = fitted.tax, titles_of(fitted.tax), seed_of(asked.random_state)
    growth = grown(fitted.encoder, x, titles.texts, int(_summary_of(fitted.network).counts.sum()))
    network, encoder = with_features(fitted.network, growth), growth.encoder
    summary, new = _summary_of(network), list[Rows]()
    if labels is not None:
        y = labels.encoded(tax, strict=True)
        labels.spelling(y, tax, flat=asked.flat_labels)  # It refuses paths as flat labels.
        weights = summary.usual_weights(y)
        if isinstance(class_weight, Mapping):  # A new class may lie below a node that has a weight.
            both = np.concatenate([summary.y, y])
            given = class_weighted(np.ones(len(both), "f4"), class_weight, both, tax, asked.sep)
            of_old, weights = np.split(given, [len(summary.y)])
            weights *= (summary.counts @ summary.weights) / (summary.counts @ of_old)
        data, usable = usable_rows(encoder, x, labels, y, weights)
        new.append(data.take(usable))
        if class_weight == "balanced":
            summary, new[0] = _balanced(summary, new[0], tax)

    drawn = summary.drawn(encoder, np.random.default_rng(seed))
    data = titles.appended(Rows.joined([*new, drawn]), encoder)
    ends = np.cumsum([sum(len(rows.y) for rows in new), len(drawn.y)])
    rows, stand_ins, named = np.split(np.arange(len(data.y)), ends)
    settings = Settings(network.width, network.protect, None, seed, asked.verbose)
    network = rehearsed(network, Task(data, rows, None, encoder, tax, settings, named), stand_ins)

    familiar = Familiar.fit(data.take(sampled(np.arange(ends[1]))), network, encoder, tax)
    if fitted.familiar is not None:  # Stand-ins stray beyond the range of the real rows.
        real = np.vstack([fitted.familiar.bounds @ growth.dense, data.features.dense[rows]])
        familiar = dataclasses.replace(familiar, bounds=np.array([real.min(0), real.max(0)]))
    seen = fitted.seen
    if new:
        summary, seen = Summary.of(data, rows, seed, summary), _seen(seen, new[0])
    return dataclasses.replace(
        fitted,
        encoder=encoder,
        models={ANSWERING: dataclasses.replace(network, summary=summary)},
        majority=_majority(summary),
        seen=seen,
        familiar=familiar,
    )


def _summary_of(network: Network) -> Summary:
    if network.summary is None:
        raise ValueError(
            "This model is from an earlier lexjax, and keeps too little to learn new rows or to "
            "merge classes. Fit it again on all rows. Its nodes can still be renamed and moved."
        )
    return network.summary


def _balanced(summary: Summary, new: Rows, tax: Taxonomy) -> tuple[Summary, Rows]:
    """Both, with weights that make old and new classes count alike."""
    totals = np.concatenate([summary.counts * summary.weights, new.weights])
    totals = class_weighted(totals, "balanced", np.concatenate([summary.y, new.y]), tax, None)
    totals *= (summary.counts.sum() + len(new.y)) / totals.sum()
    of_old, of_new = np.split(totals, [len(summary.y)])
    return summary._replace(weights=of_old / summary.counts), new._replace(weights=of_new)


def _majority(summary: Summary) -> list[int]:
    return [int(np.bincount(level + 1, summary.counts, 2)[1:].argmax()) for level in summary.y.T]


def _seen(old: Seen, new: Rows) -> Seen:
    """The earlier fingerprints go on matching where the features have kept their places."""
    known: NDArray[np.uint32] = np.concatenate([old.fingerprints, fingerprints(new.features)])
    both = Seen.of(known[known <= old.up_to])
    return Seen(both.fingerprints, min(both.up_to, old.up_to), old.repeating)


def _spelling(old: Spelling, rename: Renaming) -> Spelling:
    """An odd label stays with its node, unless it spelt out a path that has changed."""
    pairs = [(tuple(node), label) for node, label in old.exceptions]
    ids = rename.tax.ids
    kept = [(rename(n), label) for n, label in pairs if rename(n) == n or str(label) in ids]
    return dataclasses.replace(old, exceptions=kept)
