"""The two ways to read a network's logits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lexjax


def readings(logits: Sequence[NDArray[Any]], y: Any, tax: lexjax.Taxonomy) -> dict[str, Any]:
    """`evaluate` of each level's own "argmax", as in the paper, and of the "decoded" path."""
    guesses: dict[str, Any] = {
        "argmax": np.stack([level.argmax(axis=-1) for level in logits], axis=1),
        "decoded": lexjax.predict(lexjax.probabilities(logits, tax), tax),
    }
    return {name: lexjax.evaluate(y, guess, tax) for name, guess in guesses.items()}
