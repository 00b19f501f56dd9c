"""`adaptive_eta` in the trainer. Its state lies in the optimiser's, and is saved with it."""

from typing import Any, NamedTuple

import jax
import optax

from lexjax._base import warn
from lexjax.optim import AdaptiveEta, EtaState


class Balanced(NamedTuple):
    """The optimiser's own state, and that of the feedback."""

    inner: optax.OptState
    balance: EtaState


def balanced(
    optimizer: optax.GradientTransformation, balance: AdaptiveEta
) -> optax.GradientTransformationExtraArgs:
    """`optimizer`, whose `update` also takes the `losses` and gives them to `balance`."""
    inner = optax.with_extra_args_support(optimizer)

    def init(params: Any) -> Balanced:
        return Balanced(inner.init(params), balance.init())

    def update(updates: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, Balanced]:
        feedback = balance.update(state.balance, extra.pop("losses"))
        updates, inner_state = inner.update(updates, state.inner, params, **extra)
        return updates, Balanced(inner_state, feedback)

    return optax.GradientTransformationExtraArgs(init, update)


def balance_record(state: EtaState) -> dict[str, Any]:
    """What the history says of the feedback."""
    shown = {"loss_weights": state.weights, "targets": state.targets, "unmet": state.unmet}
    return {name: array.tolist() for name, array in jax.device_get(shown).items()}


def warn_if_unmet(state: EtaState) -> None:
    """Name each loss that ended above its target."""
    state = jax.device_get(state)
    for index in state.unmet.nonzero()[0]:
        warn(
            f"Loss {index + 1} ended near {state.means[index]:.3g}, above its target of "
            f"{state.targets[index]:.3g}, so the later losses got little weight. Train for longer, "
            "or raise the target."
        )
