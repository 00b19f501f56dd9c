"""The compiled training step, and the state that it carries."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int

from lexjax._core import lex_direction, stacked_gradients
from lexjax.optim import AdaptiveEta, has_guard
from lexjax.training._arrays import copied, first_difference, named_types
from lexjax.training._batches import Batch
from lexjax.training._model import Model
from lexjax.training._placement import Placement

Gradient: TypeAlias = Literal["sum", "lexicographic"] | AdaptiveEta | optax.GradientTransformation
LossesFn = Callable[..., Float[Array, "levels"]]  # Of outputs, y, weights, and perhaps `step`.
Augment = Callable[[Array, Any], Any]

_ANYWHERE = Placement()
_AUGMENT_STREAM = 2**31 - 1  # Far from the small numbers that Flax folds into the model's key.


class Tally(NamedTuple):
    """The losses of an epoch so far, kept on the device so that no step waits for the host."""

    weighted_losses: Float[Array, "levels"]
    weight: Float[Array, ""]
    bad_step: Int[Array, ""]  # The first step with a loss that was not finite, or 0.
    bad_losses: Float[Array, "levels"]

    @classmethod
    def empty(cls, levels: int) -> "Tally":
        """The tally before an epoch's first step."""
        zeros = [jnp.zeros(shape, jnp.float32) for shape in (levels, (), levels)]
        return cls(zeros[0], zeros[1], jnp.zeros((), jnp.int32), zeros[2])

    def add(self, losses: Array, weight: Array, step: Array) -> "Tally":
        """The tally after a batch."""
        losses = losses.astype(jnp.float32)
        first_bad = (self.bad_step == 0) & ~jnp.isfinite(losses).all()
        return Tally(
            self.weighted_losses + weight * losses,
            self.weight + weight,
            jnp.where(first_bad, step, self.bad_step),
            jnp.where(first_bad, losses, self.bad_losses),
        )

    def since(self, earlier: "Tally") -> "Tally":
        """The tally of the steps after an `earlier` one of this epoch."""
        losses = self.weighted_losses - earlier.weighted_losses
        return self._replace(weighted_losses=losses, weight=self.weight - earlier.weight)


class TrainState(NamedTuple):
    """Everything that the next step depends on. Checkpoints name their arrays by these fields."""

    params: Any
    state: Any
    optimizer: Any
    step: Int[Array, ""]
    tally: Tally


def make_step(
    model: Model,
    optimizer: optax.GradientTransformation,
    losses_fn: LossesFn,
    gradient: Gradient,
    seed: int,
    *,
    augment: Augment | None = None,
    placement: Placement = _ANYWHERE,
    sharding: Any = None,
    compiler_options: Mapping[str, Any] | None = None,
) -> Callable[..., TrainState]:
    """A compiled step. It consumes the state that it is given, to update it in place.

    With a batch that is split over devices, XLA adds the sums across them, for the gradient and
    for batch norm alike. `sharding` is that of the state. The optimiser must be the one that
    `with_gradient` gives for this `gradient`. It is called as `step(state, batch)`, and a third
    argument replaces `seed` without a new compilation.
    """
    update = optax.with_extra_args_support(optimizer).update
    apply = model.apply

    def step(now: TrainState, batch: Batch, seed: Any = seed) -> TrainState:
        key = jax.random.fold_in(jax.random.key(seed), now.step)
        x = augment(jax.random.fold_in(key, _AUGMENT_STREAM), batch.x) if augment else batch.x

        def losses_and_state(params: Any) -> tuple[Array, Any]:
            outputs, state = apply(params, now.state, x, train=True, key=key)
            if has_guard(now.optimizer) and _moves_statistics(now.state, state):
                # They would change the outputs that `protect` keeps, where it cannot see them.
                outputs, state = apply(params, now.state, x, train=False, key=None)[0], now.state
            return jnp.asarray(at_step(losses_fn, now.step)(outputs, batch.y, batch.weights)), state

        losses, pullback, state = jax.vjp(losses_and_state, now.params, has_aux=True)
        # The sum stays comparable from step to step, as `reduce_on_plateau` needs.
        extra: dict[str, Any] = {"value": losses.sum()}
        if gradient == "sum":
            (direction,) = pullback(jnp.ones_like(losses))
            # A line search refuses any extra argument that this function does not take.
            total = Partial(lambda params, total_steps=None: losses_and_state(params)[0].sum())
            extra |= {"grad": direction, "value_fn": total}
        elif isinstance(gradient, AdaptiveEta):
            gradient.check_losses(losses.shape)
            weights = gradient.weights(now.optimizer.balance).astype(losses.dtype)
            (direction,) = pullback(jnp.ones_like(losses) * weights)
        else:
            (direction,) = stacked_gradients(losses, pullback)
            direction = lex_direction(direction) if gradient == "lexicographic" else direction
        extra |= {} if isinstance(gradient, str) else {"losses": losses}
        with _explained():
            updates, optimizer_state = update(direction, now.optimizer, now.params, **extra)
        return TrainState(
            optax.apply_updates(now.params, updates),
            state,
            optimizer_state,
            now.step + 1,
            now.tally.add(losses, batch.weights.sum(), now.step + 1),
        )

    options = dict(compiler_options or {})
    placed = placement.on_mesh(step, updates=True)
    return jax.jit(placed, donate_argnums=0, out_shardings=sharding, compiler_options=options)


def at_step(losses_fn: LossesFn, step: Array) -> LossesFn:
    """`losses_fn`, with its `step` set if it takes one."""
    given = {"step": step} if "step" in inspect.signature(losses_fn).parameters else {}
    signature = inspect.signature(losses_fn, follow_wrapped=False)
    try:
        signature.bind("logits", "y", "weights", **given)
    except TypeError as error:
        raise TypeError(
            f"A `losses_fn` must take (logits, y, weights) by position ({error}). It may also take "
            "`step`. Weigh the rows by `weights`, which are 0 where a batch is padded."
        ) from None
    return functools.partial(losses_fn, **given)


def _moves_statistics(before: Any, after: Any) -> bool:
    """Whether a traced call replaced any array of floats in the model's state."""
    pairs = zip(jax.tree.leaves(before), jax.tree.leaves(after), strict=True)
    return any(old is not new and jnp.issubdtype(old.dtype, jnp.floating) for old, new in pairs)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        if "required keyword-only" not in str(error):
            raise
        raise TypeError(
            f"The optimiser needs more than `fit` gives it: {error}. It gets the loss as `value`, "
            "and only with gradient='sum' the `grad` and `value_fn` of a line search. "
            "optax.MultiSteps gets them only if it is outermost, so put any chain inside it."
        ) from error


def initial_state(
    model: Model,
    optimizer: optax.GradientTransformation,
    levels: int,
    placement: Placement = _ANYWHERE,
) -> TrainState:
    """The state before the first step, in arrays of its own."""
    step = jnp.zeros((), jnp.int32)
    start = TrainState(model.params, model.state, model.optimizer_state, step, Tally.empty(levels))
    init = placement.on_mesh(optimizer.init)
    if start.optimizer is not None:
        kept, needed = named_types(start.optimizer), named_types(jax.eval_shape(init, start.params))
        if kept != needed:
            raise ValueError(
                "The model's `optimizer_state` is of another optimiser: {} is {} there, and {} in "
                "this one. Pass the same optimiser, or leave `keep_optimizer` out to start afresh."
                .format(*first_difference(kept, needed))
            )  # fmt: skip
    elif placement.given is None:
        start = start._replace(optimizer=jax.jit(init)(start.params))
    else:  # Left to XLA, the zeros that optimisers start from would be whole on every device.
        out = placement.shardings(start._replace(optimizer=jax.eval_shape(init, start.params)))
        start = start._replace(optimizer=jax.jit(init, out_shardings=out.optimizer)(start.params))
    return copied(start if placement.given is None else placement.place(start))


def count_losses(
    model: Model, losses_fn: LossesFn, batch: Batch, augment: Augment | None, placement: Placement
) -> int:
    """The length of what `losses_fn` returns, found without running the model."""

    def losses(model: Model, batch: Batch) -> Array:
        key = jax.random.key(0)
        x = augment(key, batch.x) if augment else batch.x
        outputs, _ = model.apply(model.params, model.state, x, train=True, key=key)
        return jnp.asarray(at_step(losses_fn, jnp.int32(0))(outputs, batch.y, batch.weights))

    def shape_for(batch: Batch) -> tuple[int, ...]:
        return jax.eval_shape(placement.on_mesh(losses), model, batch).shape

    shape, is_by_row = shape_for(batch), False
    if shape == (len(batch.weights),):  # There may also be just as many losses as rows.
        is_by_row = shape != shape_for(jax.tree.map(lambda a: jnp.concatenate([a, a]), batch))
    if len(shape) != 1 or is_by_row:
        raise ValueError(
            f"`losses_fn` must return a vector of losses, but returned shape {list(shape)}. "
            "Take each loss's weighted mean over the rows, and do not add the losses up."
        )
    return shape[0]
