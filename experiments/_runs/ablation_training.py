"""The ways of training that the ablation compares, each compiled once for all its runs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import optax
from flax import nnx

import lexjax
from experiments._networks.cpu import compiler_options
from experiments._runs.ablation_tasks import Labels, Rows, Task
from experiments._runs.scores import readings
from lexjax._core import Protect
from lexjax.nnx import LexHeads
from lexjax.training import Gradient, Loop, Model, Progress, initial_state, make_step, training_rows

BATCH_SIZE = 128


class Variant(NamedTuple):
    """A way of training. A flat classifier has only the last level's loss."""

    protect: Protect = None
    gradient: Gradient = "sum"
    advantage: bool = False
    flat: bool = False


_HIERARCHICAL = {
    "joint": Variant(),
    "logits": Variant(protect="logits"),
    "loss": Variant(protect="loss"),
    "lexicographic": Variant(gradient="lexicographic"),
}
VARIANTS = {
    "flat": Variant(flat=True),
    **_HIERARCHICAL,
    **{f"{name}+advantage": v._replace(advantage=True) for name, v in _HIERARCHICAL.items()},
}


def make_trainer(
    task: Task, sizes: tuple[int, ...], variant: Variant, train: Rows, held: Rows
) -> Callable[[Labels, int], dict[str, Any]]:
    """A function from training labels and a seed to the scores on the held-out rows.

    It drives the loop of `fit` itself, since each call of `fit` would compile the step anew. A seed
    gives every variant the same first weights and the same batches.
    """
    tax = train.tax

    def untrained(seed: int) -> Model:
        rngs, options = nnx.Rngs(seed), {"protect": variant.protect, "advantage": variant.advantage}
        layers = task.layers(train.x.shape[1:], *sizes, rngs)
        heads = LexHeads(sizes[-1], tax, activation=nnx.relu, rngs=rngs, **options)  # type: ignore[arg-type]
        return Model.from_nnx(nnx.Sequential(*layers, heads))

    def losses_fn(logits: Any, y: jax.Array, weights: jax.Array) -> jax.Array:
        losses = lexjax.level_losses(logits, y, tax, weights=weights)
        return losses[-1:] if variant.flat else losses

    # Adam ignores the gradient's scale, so one rate is fair to one loss and to the sum of three.
    steps = task.epochs * -(-len(train.y) // BATCH_SIZE)
    optimizer = optax.adamw(optax.linear_schedule(task.rate, 0, steps), weight_decay=0.1)
    first, options = untrained(0), compiler_options("float32")
    step = make_step(first, optimizer, losses_fn, variant.gradient, 0, compiler_options=options)

    def run(y: Labels, seed: int) -> dict[str, Any]:
        model = Model(first.apply, untrained(seed).params, first.state)
        loop = Loop(
            model=model,
            step=step,
            data=training_rows(train.x, y, tax, None),
            epochs=task.epochs,
            batch_size=BATCH_SIZE,
            seed=seed,
            show_progress=False,
        )
        state = initial_state(model, optimizer, 1 if variant.flat else tax.depth)
        logits = loop.run(Progress(state, [], 0.0))[0](held.x)
        scores = readings(_ancestors(logits[-1], tax) if variant.flat else logits, held.y, tax)
        return {
            "argmax": scores["argmax"]["accuracy"],
            "coherency": list(scores["argmax"]["coherency"].values()),
            "decoded": scores["decoded"]["accuracy"],
        }

    return run


def _ancestors(leaf_logits: Any, tax: lexjax.Taxonomy) -> list[Any]:
    """Logits whose argmax at each level is an ancestor of the best leaf."""
    best = tax.encode(tax.leaves)[leaf_logits.argmax(axis=-1)]
    coarser = [jax.nn.one_hot(best[:, level], size) for level, size in enumerate(tax.sizes[:-1])]
    return [*coarser, leaf_logits]
