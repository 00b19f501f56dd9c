"""Answers that lie on the tree, and stop where the model is unsure."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from lexjax._answers.probabilities import checked_probabilities, sum_upward
from lexjax._base import check_count, check_number
from lexjax._taxonomy import UNKNOWN, Taxonomy

Rule = Literal["lexicographic", "leaf"]


def predict(
    p: ArrayLike, tax: Taxonomy, *, threshold: ArrayLike = 0.0, rule: Rule = "lexicographic"
) -> Int[Array, "... depth"]:
    """Choose a path for each row, and stop before the first node less likely than `threshold`.

    Args:
        p: Leaf probabilities `[..., leaves]`, from any model. A row that is not finite is an
            error, or under `jit` stops at the root.
        tax: The tree.
        threshold: A probability, such as `calibrate` returns.
        rule: "lexicographic" takes the likeliest first-level node, then its likeliest child, and
            so on, which minimises the levels' error rates in order of priority. "leaf" takes the
            likeliest leaf's path. Ties go to the first column.

    Returns:
        Columns like those of `tax.encode`, with -1 from where the answer stops.

    >>> tax = Taxonomy.from_paths([("bike", "bell"), ("bike", "tyre"), ("car", "door")])
    >>> tax.decode(predict([[0.2, 0.6, 0.2]], tax, threshold=0.7))
    [('bike',)]
    """
    check_number("threshold", threshold, lambda number: number >= 0, "at least 0")
    path, confidence = chosen_paths(checked_probabilities(p, tax), tax, rule)
    # Probabilities only fall along a path, so an answer never resumes after it stops.
    return jnp.where(confidence >= jnp.asarray(threshold, confidence.dtype), path, UNKNOWN)


def top_paths(
    p: ArrayLike, tax: Taxonomy, *, k: int = 3
) -> tuple[Int[Array, "... k depth"], Float[Array, "... k"]]:
    """The `k` likeliest complete paths of each row, likeliest first, and their probabilities.

    A tree with fewer than `k` leaves gives them all.

    >>> tax = Taxonomy.from_paths([("bike", "bell"), ("bike", "tyre"), ("car", "door")])
    >>> paths, chances = top_paths([0.125, 0.625, 0.25], tax, k=2)
    >>> tax.decode(paths), chances.tolist()
    ([('bike', 'tyre'), ('car', 'door')], [0.625, 0.25])
    """
    check_count("k", k, meaning="a number of paths")
    chances, leaves = jax.lax.top_k(checked_probabilities(p, tax), min(int(k), len(tax.leaves)))
    return _paths_to(leaves, tax), chances


@functools.partial(jax.jit, static_argnames="rule")
def chosen_paths(
    p: Float[Array, "... leaves"], tax: Taxonomy, rule: Rule
) -> tuple[Int[Array, "... depth"], Float[Array, "... depth"]]:
    """The complete path that `rule` takes, and the probability of each node on it."""
    levels = sum_upward(p, tax)
    if rule == "lexicographic":
        column = jnp.zeros(p.shape[:-1], jnp.int32)
        for level, parents in zip(levels, tax.parents, strict=True):
            is_child = jnp.broadcast_to(parents, level.shape) == column[..., None]
            column = jnp.argmax(jnp.where(is_child, level, -1), axis=-1).astype(jnp.int32)
    elif rule == "leaf":
        column = jnp.argmax(p, axis=-1)
    else:
        raise ValueError(f"`rule` must be 'lexicographic' or 'leaf'; got {rule!r}.")
    path = _paths_to(column, tax)
    confidence = jnp.concatenate(
        [jnp.take_along_axis(level, path[..., i : i + 1], -1) for i, level in enumerate(levels)], -1
    )
    finite = jnp.isfinite(levels[0]).all(axis=-1, keepdims=True)
    return path, jnp.where(finite, confidence, jnp.nan)


def _paths_to(leaves: Int[Array, "..."], tax: Taxonomy) -> Int[Array, "... depth"]:
    columns = [leaves.astype(jnp.int32)]
    for parents in tax.parents[:0:-1]:
        columns.append(jnp.asarray(parents)[columns[-1]])
    return jnp.stack(columns[::-1], axis=-1)
