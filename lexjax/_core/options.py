"""The settings of lex heads, which can be checked without JAX."""

from typing import Literal, Protocol

from lexjax._base import check_choice

Protect = Literal["logits", "loss"] | None


class Levels(Protocol):
    """All that the heads' weights need of a tree or a graph."""

    @property
    def sizes(self) -> tuple[int, ...]: ...

    @property
    def depth(self) -> int: ...


def check_options(tax: Levels, width: int, activation: object, protect: Protect) -> None:
    """Check the settings of lex heads, which are known before any weights are."""
    if activation is not None and not callable(activation):
        raise TypeError(
            f"`activation` must be a function such as jax.nn.relu, or None; got {activation!r}."
        )
    check_choice("protect", protect, ("logits", "loss", None))
    protected = sum(tax.sizes[:-1])
    if protect == "logits" and width <= protected:
        raise ValueError(
            f'The features have width {width}, but protect="logits" needs more than the '
            f"{protected} logits of the coarser levels, or no fine gradient is left. Widen them "
            f'(ReLU wants about {4 * protected}), or use protect="loss".'
        )
