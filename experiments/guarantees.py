"""Measure where the lexicographic guarantee is exact, and how much interference is left elsewhere.

Each figure is how far the finest level's gradient step on the shared weights moves something
coarser, to first order, as a share of what the unprojected step does.
"""

import argparse
import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

import lexjax
from experiments._runs.command import positive_int, run_command
from lexjax._core import Protect, format_table, plain_logits, slopes_at

TAX = lexjax.Taxonomy.from_paths(itertools.product(range(4), range(2), range(2)))
WIDTH = 64


def project_after_activation(
    heads: Any, k: jax.Array, tax: lexjax.Taxonomy, *, activation: Any, advantage: bool, **_: Any
) -> tuple[jax.Array, ...]:
    """The paper's form of the last level, which projects ρ(k) in place of k."""
    z = activation(k)
    coarser = jnp.concatenate([head["kernel"].T for head in heads[:-1]])
    slopes = jnp.asarray(slopes_at(k, activation))
    free = lexjax.project(stop_gradient(coarser[None] * slopes[:, None]), z)
    inherit = stop_gradient if advantage else None
    last = plain_logits(heads, free + stop_gradient(z - free), tax, None, inherit)[-1]
    return (*plain_logits(heads, z, tax, None, inherit)[:-1], last)


def project_without_mask(
    heads: Any, k: jax.Array, tax: lexjax.Taxonomy, *, activation: Any, **options: Any
) -> tuple[jax.Array, ...]:
    """One projector for the whole batch, which ignores which units are active."""
    return lexjax.lex_heads(heads, activation(k), tax, activation=None, **options)


@dataclasses.dataclass(frozen=True)
class Case:
    """A network, a way to train it, and what to watch."""

    layers: int = 1
    rows: int = 1
    activation: Callable[[jax.Array], jax.Array] = jax.nn.relu
    protect: Protect = "logits"
    advantage: bool = True
    heads_fn: Callable[..., Any] = lexjax.lex_heads
    in_weights: bool = False
    watched_loss: int | None = None  # By default, all the coarser logits are watched.


_IN_WEIGHTS = Case(layers=3, rows=32, protect=None, in_weights=True)
CASES = {
    "coarser logits": {
        "1 shared layer, 1 row": Case(),
        "3 shared layers, 1 row": Case(layers=3),
        "1 shared layer, 32 rows": Case(rows=32),
        "tanh": Case(activation=jnp.tanh),
        "GELU": Case(activation=jax.nn.gelu),
        "tanh, projected after it": Case(activation=jnp.tanh, heads_fn=project_after_activation),
        "GELU, projected after it": Case(activation=jax.nn.gelu, heads_fn=project_after_activation),
        "ReLU, without its mask": Case(heads_fn=project_without_mask),
    },
    "a coarser loss": {
        '"loss", level 1': Case(protect="loss", watched_loss=0),
        '"loss", level 2': Case(protect="loss", watched_loss=1),
        '"loss", level 2, no advantage': Case(protect="loss", watched_loss=1, advantage=False),
        "lex_value_and_grad, 3 layers, 32 rows, level 1": dataclasses.replace(
            _IN_WEIGHTS, watched_loss=0
        ),
        "lex_value_and_grad, 3 layers, 32 rows, level 2": dataclasses.replace(
            _IN_WEIGHTS, watched_loss=1
        ),
    },
}


def share_left(case: Case, networks: int) -> float:
    """The movement under `case` over that under plain training, summed over random networks."""
    plain = dataclasses.replace(case, protect=None, heads_fn=lexjax.lex_heads, in_weights=False)
    with jax.enable_x64():
        problems = [_random_problem(case, seed) for seed in range(networks)]
        left, before = (sum(_movement(c, *problem) for problem in problems) for c in (case, plain))
        return float(left / before)


def _random_problem(case: Case, seed: int) -> tuple[Any, ...]:
    rng = np.random.default_rng(seed)
    trunk = rng.normal(0, np.sqrt(2 / WIDTH), (case.layers, WIDTH, WIDTH))
    heads = lexjax.init_heads(jax.random.key(seed), WIDTH, TAX, dtype=jnp.float64)
    y = TAX.encode(TAX.leaves)[rng.integers(len(TAX.leaves), size=case.rows)]
    return trunk, heads, rng.normal(size=(case.rows, WIDTH)), y


@functools.partial(jax.jit, static_argnums=0)
def _movement(case: Case, trunk: jax.Array, heads: Any, x: jax.Array, y: jax.Array) -> jax.Array:
    def features(trunk: jax.Array) -> jax.Array:
        return functools.reduce(lambda k, w: case.activation(k) @ w, trunk[1:], x @ trunk[0])

    def losses(trunk: jax.Array, levels: int) -> jax.Array:
        options = {"protect": case.protect, "advantage": case.advantage}
        logits = case.heads_fn(heads, features(trunk), TAX, activation=case.activation, **options)
        return lexjax.level_losses(logits, y, TAX)[:levels]

    def direction(levels: int) -> jax.Array:
        if case.in_weights:
            return lexjax.lex_value_and_grad(losses)(trunk, levels)[1]
        return jax.grad(lambda trunk: losses(trunk, levels).sum())(trunk)

    def watched(trunk: jax.Array) -> jax.Array:
        # Without stop_gradient, since a loss does move with its parent's logits.
        inherit = jnp.asarray if case.advantage else None
        logits = plain_logits(heads, features(trunk), TAX, case.activation, inherit)
        if case.watched_loss is None:
            return jnp.concatenate(logits[:-1], axis=-1)
        return lexjax.level_losses(logits, y, TAX)[case.watched_loss]

    step = direction(TAX.depth) - direction(TAX.depth - 1)
    return jnp.linalg.vector_norm(jax.jvp(watched, (trunk,), (step,))[1].ravel())


def main(arguments: Sequence[str] | None = None) -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser("python -m experiments.guarantees", description=__doc__)
    parser.add_argument(
        "--networks", type=positive_int, default=50, metavar="N", help="default: %(default)s"
    )
    networks = parser.parse_args(arguments).networks
    print(f"Width {WIDTH}, sizes {TAX.sizes}, float64; ReLU, 1 layer and 1 row unless stated.")
    for watched, cases in CASES.items():
        rows = [[name, f"{share_left(case, networks):.2g}"] for name, case in cases.items()]
        print("\n" + format_table([[f"movement of {watched}", "share left"], *rows]))


if __name__ == "__main__":
    run_command(main)
