"""The settings of the network's training, from the data and the tree."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lexjax._core import Protect
from lexjax._features import Categories, Embeddings, FeatureEncoder, Features, Numbers, Part
from lexjax._models.interface import Task
from lexjax._taxonomy import Taxonomy

_NUMBER_NOISE, _EMBEDDING_NOISE = 0.6, {"text": 0.25, "image": 0.7}
_TEXT_DROPOUT, _CATEGORY_DROPOUT = 0.78, 0.03


@dataclasses.dataclass(frozen=True)
class StepSettings:
    """What the compiled step depends on."""

    protect: Protect
    smoothing: float
    learning_rate: float = 2e-3
    table_rate: float = 0.05
    weight_decay: float = 0.4
    dropout: float = 0.1


class Recipe(NamedTuple):
    """How to train.

    Attributes:
        noise: The deviation of the noise that is added to each dense feature.
        hiding: The chance that each sparse feature is hidden from a row.
    """

    batch_size: int
    step: StepSettings
    noise: NDArray[np.float32]
    hiding: NDArray[np.float32]


def settled(tax: Taxonomy, width: int | str, protect: Any) -> tuple[int, Protect]:
    """The width and the protection, with "auto" decided by the tree."""
    # Protecting the logits takes a direction of k for each coarser one.
    coarser = sum(tax.sizes[:-1])
    if isinstance(width, str):
        width = 256 if len(tax.leaves) <= 500 else 512
        width = max(width, 4 * coarser) if protect == "logits" else width
    if protect == "auto":
        protect = "logits" if 16 * coarser <= width else "loss"
    return int(width), protect


def most_epochs(task: Task) -> int:
    """Many rows need few passes, so the time grows more slowly than the rows."""
    # Adagrad's table settles much sooner than the dense layers do.
    rows, dense = task.data.features.dense.shape
    visits = 2_000_000 if dense else 180_000
    return int(np.clip(visits / rows, 8, 15 if task.held_out is None else 60))


def make_recipe(encoder: FeatureEncoder, features: Features, protect: Protect) -> Recipe:
    """The recipe for these rows."""
    rows = len(features.dense)
    noise = np.zeros(features.dense.shape[1], np.float32)
    for part, place in _blocks(encoder, is_sparse=False):
        if isinstance(part, Embeddings):
            noise[place] = _EMBEDDING_NOISE[part.kind]
        elif isinstance(part, Numbers):
            scores = slice(place.start, place.start + len(part.median))
            noise[scores] = _NUMBER_NOISE * _redundancy(features.dense[:, scores])

    counts = np.bincount(features.sparse.indices, minlength=features.sparse.shape[1])
    hiding = np.zeros(len(counts), np.float32)
    for part, place in _blocks(encoder, is_sparse=True):
        # The more features a row has, the more it can spare. A hidden category teaches the network
        # what to do with one that it has never seen.
        spare = _TEXT_DROPOUT * counts[place].sum() / (counts[place].sum() + 15 * rows)
        hiding[place] = _CATEGORY_DROPOUT if isinstance(part, Categories) else spare

    # Smoothing helps on texts, and harms on measurements and images.
    has_text = "text" in encoder.kinds.values() or hiding.max(initial=0) > 0.3
    step = StepSettings(protect, smoothing=0.1 if has_text else 0.0)
    batch_size = 128 if rows < 50_000 else 256 if rows < 200_000 else 512
    return Recipe(batch_size, step, noise, hiding)


def _blocks(encoder: FeatureEncoder, *, is_sparse: bool) -> list[tuple[Part, slice]]:
    parts = [part for part in encoder.parts if part.is_sparse == is_sparse]
    ends = np.cumsum([part.size for part in parts], dtype=int)
    return [(part, slice(end - part.size, end)) for part, end in zip(parts, ends, strict=True)]


def _redundancy(scores: NDArray[np.float32]) -> NDArray[np.float64]:
    """The share of each column's variance that the others explain, where there are many others.

    Noise on one of many pixels makes a model robust, but on a price it would blur a sharp rule.
    """
    columns = scores.shape[1]
    if columns > 2048:
        return np.ones(columns)
    sample = scores[:: 1 + len(scores) // 10_000]
    precision = np.linalg.inv(sample.T @ sample / len(sample) + 1e-2 * np.eye(columns))
    return np.clip(1 - 1 / np.diag(precision), 0, 1) * min(1, columns / 32)
