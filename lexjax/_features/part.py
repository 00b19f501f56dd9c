"""What the encoder of one kind of column must do."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray


class Encoded(NamedTuple):
    """What an encoder makes of some rows.

    Attributes:
        features: `[rows, size]`.
        known: The rows in which it found something that it knows. An empty cell is nothing.
        unseen: The rows whose cell is filled, but with nothing that it knows.
    """

    features: Any
    known: NDArray[np.bool_]
    unseen: NDArray[np.bool_] | bool = False


class Part(Protocol):
    """A frozen dataclass of arrays and JSON values, which the model file stores as they are.

    Calling it on some rows gives their `Encoded` features.
    """

    @property
    def __call__(self) -> Callable[..., Any]: ...

    @property
    def is_sparse(self) -> bool:
        """Whether its features come as a sparse matrix."""

    @property
    def size(self) -> int:
        """The number of features."""

    def names(self) -> list[str]:
        """What each feature stands for, in the user's terms."""


def checked(name: str, array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """`array`, if it is finite and has that shape. One from a model file may be anything."""
    if array.shape != shape:
        raise ValueError(f"its array {name!r} has shape {list(array.shape)}, not {list(shape)}")
    if not np.isfinite(array).all():
        raise ValueError(f"its array {name!r} has numbers that are not finite")
    return array
