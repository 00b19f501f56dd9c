"""Heads, features and labels to differentiate."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax

import lexjax
from tests.trees import random_labels


def random_problem(tax, width, rows=16, seed=0, dtype=np.float32):
    rng = np.random.default_rng(seed)
    heads = [
        {
            "kernel": (rng.normal(size=(width, size)) / np.sqrt(width)).astype(dtype),
            "bias": rng.normal(scale=0.1, size=size).astype(dtype),
        }
        for size in tax.sizes
    ]
    return heads, rng.normal(size=(rows, width)).astype(dtype), random_labels(rng, tax, rows)


@functools.partial(jax.jit, static_argnames=("activation", "steps"))
def trained_heads(heads, k, y, tax, activation, decay, steps=400):
    optimizer = optax.chain(optax.add_decayed_weights(decay), optax.sgd(0.1, momentum=0.9))

    def loss(heads):
        logits = lexjax.lex_heads(heads, k, tax, activation=activation, protect=None)
        return lexjax.level_losses(logits, y, tax).sum()

    def step(_, carry):
        heads, state = carry
        updates, state = optimizer.update(jax.grad(loss)(heads), state, heads)
        return optax.apply_updates(heads, updates), state

    return jax.lax.fori_loop(0, steps, step, (heads, optimizer.init(heads)))[0]


def level_gradients(heads, k, y, tax, heads_fn=lexjax.lex_heads, **options):
    """The Jacobian of the losses at k. Not for protect="loss", which needs them together."""

    def losses(heads, k):
        return lexjax.level_losses(heads_fn(heads, k, tax, **options), y, tax)

    return np.asarray(jax.jit(jax.jacrev(losses, 1))(heads, jnp.asarray(k)), float)


def row_errors(found, expected, scale):
    lengths = np.linalg.norm(scale, axis=-1)
    return np.linalg.norm(found - expected, axis=-1) / np.where(lengths == 0, 1, lengths)
