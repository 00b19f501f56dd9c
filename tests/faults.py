"""Wrong versions of lex_heads. Each has the right values, and the wrong gradients."""

import jax
import jax.numpy as jnp

import lexjax
from experiments.guarantees import project_without_mask


def levels_in_the_wrong_order(heads, k, tax, *, activation, protect, advantage):
    logits = []
    for level, head in enumerate(heads):
        view = k
        if finer := [other["kernel"].T for other in heads[level + 1 :]]:
            rows = jnp.concatenate(finer)[None] * (k > 0)[:, None]
            free = lexjax.project(jax.lax.stop_gradient(rows), k)
            view = free + jax.lax.stop_gradient(k - free)
        own = activation(view) @ head["kernel"] + head["bias"][None]
        logits.append(
            own + jax.lax.stop_gradient(logits[-1])[:, tax.parents[level]] if level else own
        )
    return tuple(logits)


def advantage_with_gradient(heads, k, tax, *, advantage, **options):
    logits = list(lexjax.lex_heads(heads, k, tax, advantage=False, **options))
    for level in range(1, tax.depth):
        logits[level] += logits[level - 1][:, tax.parents[level]]
    return tuple(logits)


FAULTS = [project_without_mask, levels_in_the_wrong_order, advantage_with_gradient]
