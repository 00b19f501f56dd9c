"""The loss L₁ + η₁L₂ + η₁η₂L₃ + …, with each η real and found by feedback."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from lexjax._base import Option, OptionError, check_count
from lexjax._core import is_traced

_WINDOW = 20  # A mean covers about the last twentieth of the steps so far.
# Step t adds its error · gain · t / (t + delay)² to log η. The delay is a share of `total_steps`.
_INTEGRAL_GAIN, _DELAY = 500.0, 1 / 3
# The latest error also acts at once, which damps the swings. A mean's lag would add to them.
_PROPORTIONAL_GAIN, _PROPORTIONAL_LIMITS = 2.0, (-1.0, 2.0)
_LOWEST, _HIGHEST = -10.0, 9.0  # Of the integral. It cannot rise before the target is reached.
_OFF = -40.0  # log η before the next loss joins.
_PACE, _LEAST_PACE = 0.055, 0.007  # What a window must take off a loss: of its gap, and of itself.
_START, _TIGHTEST = 2.0, 0.01  # The last η starts at this times the least target / scale.
_WILD_LOSS, _WILD_ERROR = 100.0, 10.0  # What one batch can count for, in scales and in targets.
_WARMUP = 10  # Enough steps to see the size of a loss that starts at zero.
_ZERO_UNIT = 0.05  # Errors are relative to a target, or if it is 0, to this share of the scale.
_TOLERANCE = 0.02


class EtaState(NamedTuple):
    """What `adaptive_eta` carries between steps. `unmet`, `means` and `targets` are for reading."""

    unmet: Bool[Array, "earlier"]  # Whether a mean is above its target by 2% and its noise.
    means: Float[Array, "losses"]  # Of the recent steps.
    targets: Float[Array, "earlier"]  # With `slack`, they follow the means until they are fixed.
    weights: Float[Array, "losses"]
    step: Int[Array, ""]
    deviations: Float[Array, "losses"]  # How far the recent steps were from the means.
    scales: Float[Array, "losses"]  # The largest size that each loss has had.
    integral: Float[Array, "earlier"]  # The slow part of log η.
    reached: Bool[Array, "earlier"]  # Whether a mean has ever been down to its target.


@dataclasses.dataclass(frozen=True)
class AdaptiveEta:
    """What `adaptive_eta` returns. It holds no state, and `fit` takes it as its `gradient`."""

    goals: Any  # The targets, or the slacks.
    is_slack: bool
    warmup_steps: int
    total_steps: int

    def init(self) -> EtaState:
        """The state before the first step."""
        earlier = len(self.goals)

        def full(size: int, value: float = 0, dtype: Any = jnp.float32) -> Array:
            return jnp.full(size, value, dtype)

        return EtaState(
            unmet=full(earlier, False, bool),
            means=full(earlier + 1),
            targets=full(earlier) if self.is_slack else jnp.array(self.goals, jnp.float32),
            weights=_weights(full(earlier, _OFF), full(earlier + 1)),
            step=jnp.zeros((), jnp.int32),
            deviations=full(earlier + 1),
            scales=full(earlier + 1),
            integral=full(earlier),
            reached=full(earlier, False, bool),
        )

    def weights(self, state: EtaState) -> Float[Array, "losses"]:
        """1, η₁, η₁η₂, … up to scale. No gradient flows through them."""
        return state.weights

    def update(self, state: EtaState, losses: ArrayLike | Sequence[ArrayLike]) -> EtaState:
        """The state after a step with these losses. If one is not finite, nothing changes."""
        losses, goals = jnp.asarray(losses, jnp.float32), jnp.asarray(self.goals, jnp.float32)
        self.check_losses(losses.shape)
        return _update(state, losses, goals, self.is_slack, self.warmup_steps, self.total_steps)

    def check_losses(self, shape: tuple[int, ...]) -> None:
        """Refuse losses that are not one more than the targets."""
        if shape != (len(self.goals) + 1,):
            raise OptionError(
                Option("slack" if self.is_slack else "targets"),
                f" has length {len(self.goals)}, which is for a vector of {len(self.goals) + 1} "
                f"losses, but the losses have shape {list(shape)}. Give one for each loss but the "
                "last, and do not add the losses up.",
            )


def adaptive_eta(
    targets: ArrayLike | Sequence[float] | None = None,
    *,
    slack: ArrayLike | Sequence[float] | None = None,
    warmup_steps: int | None = None,
    total_steps: int = 3000,
) -> AdaptiveEta:
    """Weigh losses so that the earlier ones meet their targets, and the last gets what is left.

    This solves min Lₙ subject to Lᵢ ≤ targetᵢ with any optimiser and one backward pass. Each ηᵢ of
    L₁ + η₁L₂ + η₁η₂L₃ + … rises while Lᵢ is under its target, and falls while it is above. If a
    target cannot be met, its η falls toward zero, which is strict priority, and `state.unmet` says
    so. Multiplying a later loss by a constant, with its target, changes nothing.

    Args:
        targets: The highest mean that each loss but the last may have, most important first.
        slack: In place of `targets`, how far each may rise over what it reaches without the later
            losses: 0.1 is 10%. The losses then join one at a time, `warmup_steps` apart, and each
            target is fixed as the next loss joins.
        warmup_steps: The calls of `update` before later losses count. `slack` needs it. With
            `targets` it is 10 by default.
        total_steps: About how many calls of `update` the run has, which sets the feedback's pace.
            Give it if the run is under 2,000 steps, or a tight target may be met too late.

    Returns:
        An object with the pure functions `init()`, `weights(state)` and `update(state, losses)`.
        The targets hold for whichever losses `update` is given, so those may be of held-out rows.

    >>> balance = adaptive_eta(targets=[0.25])
    >>> losses = lambda w: jnp.stack([w**2, (w - 2) ** 2])
    >>> def step(_, now):
    ...     w, state = now
    ...     slope = jax.grad(lambda w: balance.weights(state) @ losses(w))(w)
    ...     return w - 0.1 * slope, balance.update(state, losses(w))
    >>> w, state = jax.lax.fori_loop(0, 500, step, (-1.0, balance.init()))
    >>> print(f"{w:.2f}", state.unmet)
    0.50 [False]
    """
    if (targets is None) == (slack is None):
        raise OptionError("Pass either ", Option("targets"), " or ", Option("slack"), ".")
    if warmup_steps is None and slack is not None:
        raise OptionError(
            Option("slack"), " needs ", Option("warmup_steps"), ": the steps in which a loss is "
            "trained without the later ones, to see what it reaches."
        )  # fmt: skip
    warmup_steps = _WARMUP if warmup_steps is None else warmup_steps
    check_count("warmup_steps", warmup_steps)
    check_count("total_steps", total_steps)
    goals = _numbers("targets", targets, -np.inf) if slack is None else _numbers("slack", slack, 0)
    return AdaptiveEta(goals, slack is not None, int(warmup_steps), int(total_steps))


@functools.partial(jax.jit, static_argnums=(3, 4, 5))
def _update(
    old: EtaState, losses: Array, goals: Array, is_slack: bool, warmup: int, total: int
) -> EtaState:
    count, is_usable = optax.safe_increment(old.step), jnp.isfinite(losses).all()
    steps = count.astype(jnp.float32)
    most = jnp.where((count > _WARMUP) & (old.scales > 0), _WILD_LOSS * old.scales, jnp.inf)
    losses = jnp.clip(jax.lax.stop_gradient(losses), -most, most)

    rate = _WINDOW / (steps + _WINDOW - 1)
    means = optax.incremental_update(losses, old.means, rate)
    deviations = optax.incremental_update(jnp.abs(losses - means), old.deviations, rate)
    sizes = jnp.maximum(jnp.abs(means), deviations)

    targets, joins = goals, jnp.full_like(goals, warmup, jnp.int32)
    if is_slack:
        joins = jnp.cumsum(joins)
        targets = jnp.where(count <= joins, means[:-1] + goals * jnp.abs(means[:-1]), old.targets)
    sizes = jnp.maximum(sizes, jnp.append(jnp.abs(targets), 0))
    # The present size would not do: the weight of a loss that tends to zero would have no bound.
    scales = jnp.maximum(old.scales, sizes)
    least_unit = jnp.where(targets == 0, _ZERO_UNIT * scales[:-1], jnp.abs(targets))
    unit = _or_one(jnp.maximum(sizes[:-1], least_unit))
    mean_error = (targets - means[:-1]) / unit
    noise = 3 * jnp.sqrt(rate) * deviations[:-1] / unit  # About three standard errors of a mean.

    # Early on a loss is above its target whatever η is, and a network that ignores the later losses
    # then never makes up for it. So until the target is reached, the loss need only keep falling.
    is_on = count >= joins
    reached = old.reached | (is_on & (mean_error >= 0))
    aims = jnp.where(reached, targets, means[:-1] + unit * (_PACE * mean_error - _LEAST_PACE))
    error = jnp.clip((aims - losses[:-1]) / unit, -_WILD_ERROR, _WILD_ERROR)
    gain = jnp.where(is_on, _INTEGRAL_GAIN * steps / (steps + _DELAY * total) ** 2, 0)
    integral = jnp.clip(old.integral + gain * error, _LOWEST, reached * _HIGHEST)
    log_eta = integral + jnp.clip(_PROPORTIONAL_GAIN * error, *_PROPORTIONAL_LIMITS)
    # The further the earlier losses have to fall, the less room they leave for the last.
    room = jnp.min(least_unit / _or_one(scales[:-1]), initial=1)
    is_last = np.arange(len(goals)) == len(goals) - 1
    log_eta += jnp.where(is_last, jnp.log(_START * jnp.maximum(room, _TIGHTEST)), 0)

    unmet = mean_error < -_TOLERANCE - noise
    weights = _weights(jnp.where(is_on, log_eta, _OFF), scales)
    new = EtaState(unmet, means, targets, weights, count, deviations, scales, integral, reached)
    return optax.tree.where(is_usable, new, old)


def _weights(log_eta: Array, scales: Array) -> Float[Array, "losses"]:
    """Each loss shares its weight with all the later ones as 1 to η, in the first loss's units.

    The shares add up to one, so plain SGD's step stays bounded, and no η moves an earlier share.
    """
    kept, passed = jax.nn.sigmoid(-log_eta), jax.nn.sigmoid(log_eta)
    shares = jnp.append(kept, 1) * jnp.cumprod(jnp.append(1, passed))
    return shares * (_or_one(scales[0]) / _or_one(scales))


def _or_one(divisor: Array) -> Array:
    return jnp.where(divisor > 0, divisor, 1)


def _numbers(name: str, values: Any, least: float) -> Any:
    """A tuple of floats, or under `jit` and `vmap` an array, of which only the shape is known."""
    with contextlib.suppress(TypeError, ValueError):  # A ragged list, or text.
        if is_traced(values) and jnp.asarray(values).ndim == 1:
            return jnp.asarray(values)
        array = np.asarray(values).astype(float, casting="same_kind")
        if array.ndim == 1 and np.all((array >= least) & (abs(array) <= np.finfo("f4").max)):
            return tuple(array.tolist())
    bound = f", at least {least}," if least > -np.inf else ""
    raise OptionError(
        Option(name), f" must be a list with a finite number{bound} for each loss but the last, "
        f"such as [0.3]; got {values!r:.60}."
    )  # fmt: skip
