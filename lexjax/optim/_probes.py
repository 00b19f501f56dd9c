"""How far each direction in the weights moves a function's outputs, from random probes."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec
from jaxtyping import Array

from lexjax._core import working_dtype
from lexjax.optim._basis import Basis, basis_from, directions_to_sketch, rotate, sketch
from lexjax.optim._weights import Named, named_weights, on_any_mesh, with_weights

_ROWS = 32  # In each probe.
_BATCHES_FOR_SPREAD = 16


def measure(
    outputs_fn: Callable[[Any, Any], Any],
    params: Any,
    x: Any,
    key: Array,
    probes: int,
    rank: int | None,
) -> tuple[dict[str, list[Basis]], dict[str, Any]]:
    """The bases and the energies of the weights that the outputs depend on, on the host."""
    rng = np.random.default_rng(jax.random.bits(key, (4,), jnp.uint32).tolist())
    gradients = _probe_gradients(outputs_fn, params, _batches(x, rng), rng)
    directions = {
        name: [directions_to_sketch(n, rank or int(np.clip(n // 8, 16, 32)), rng) for n in w.shape]
        for name, w in named_weights(params).items()
    }

    def mean(summary: Callable[..., Any], given: Any) -> Any:
        given = jax.tree.map(jnp.asarray, given)
        terms = (jax.device_get(_summarise(summary, next(gradients), given)) for _ in range(probes))
        total = functools.reduce(functools.partial(jax.tree.map, np.add), terms)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(total)):
            raise ValueError("The outputs' gradients hold NaN or infinity. Check `params` and `x`.")
        return jax.tree.map(lambda leaf: leaf / probes, total)

    bases = jax.tree.map(basis_from, mean(_sketches, directions), directions)
    # New probes, since the first ones would understate the directions that they happened to miss.
    energies = {name: energy for name, energy in mean(_energies, bases).items() if energy.any()}
    if not energies:
        raise ValueError(
            "The outputs do not depend on the weights, so there is nothing to protect. "
            "`outputs_fn` must use its first argument, and have a gradient: return logits, not "
            "classes."
        )
    return {name: bases[name] for name in energies}, energies


def _batches(x: Any, rng: np.random.Generator) -> Iterator[Any]:
    """Endless batches, which take every row before they repeat one."""
    lengths = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(x)}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        shapes = str([list(np.shape(leaf)) for leaf in jax.tree.leaves(x)])
        raise ValueError(
            "`x` must be an array of one or more rows, or a pytree of arrays with as many rows "
            f"each; got the shapes {shapes:.80}."
        )
    x, ((count,),) = jax.tree.map(np.asarray, x), lengths
    while True:
        size = min(_ROWS, count)
        for rows in np.resize(rng.permutation(count), (-(-count // size), size)):
            yield jax.tree.map(lambda leaf, rows=rows: leaf[rows], x)


def _probe_gradients(
    outputs_fn: Callable[[Any, Any], Any],
    params: Any,
    batches: Iterator[Any],
    rng: np.random.Generator,
) -> Iterator[Named]:
    """Gradients g for which the mean of (g·Δ)² is the squared drift that a change Δ causes."""
    weights = jax.tree.map(jnp.asarray, named_weights(params))

    @jax.jit
    def outputs(weights: Named, batch: Any) -> Named:
        return named_weights(
            jax.tree.map(jnp.asarray, outputs_fn(with_weights(params, weights), batch))
        )

    @jax.jit
    def gradient(weights: Named, batch: Any, signs: Named) -> Named:
        def total(weights: Named) -> Any:
            return sum((jnp.sum(y * signs[n]) for n, y in outputs(weights, batch).items()), 0.0)

        return {n: g.astype(working_dtype(g)) for n, g in jax.grad(total)(weights).items()}

    samples = jax.device_get([outputs(weights, next(batches)) for _ in range(_BATCHES_FOR_SPREAD)])
    spreads = jax.tree.map(lambda *ys: _spread(np.array(ys, float)), *samples)
    for batch in batches:
        signs = {
            name: rng.choice([-1, 1], y.shape) / spreads[name] / np.sqrt(y.size * len(spreads))
            for name, y in samples[0].items()
        }
        yield gradient(weights, batch, signs)


def _spread(outputs: np.ndarray) -> float:
    if not np.isfinite(outputs).all():
        raise ValueError("The outputs hold NaN or infinity. Check `params` and `x`.")
    size = np.abs(outputs).max()
    # Outputs that are all alike, up to rounding, have only their size to be measured by.
    return float(outputs.std() if outputs.std() > 1e-5 * size else size or 1)


@functools.partial(jax.jit, static_argnums=0)
def _summarise(summary: Callable[..., Any], gradient: Named, given: Any) -> Any:
    return on_any_mesh(functools.partial(jax.tree.map, summary), PartitionSpec(), gradient, given)


def _sketches(gradient: Array, directions: list[Array]) -> list[Array]:
    return [sketch(gradient, *pair) for pair in enumerate(directions)]


def _energies(gradient: Array, bases: list[Basis]) -> Array:
    return rotate(gradient, bases) ** 2
