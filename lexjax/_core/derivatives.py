"""The switch between the gradients that train and the true derivatives."""

import contextlib
from collections.abc import Iterator

import jax

# Unlike a global variable, this is part of the key under which `jit` keeps a compiled function.
_TRUE_GRADIENTS = jax.make_user_context(False)


@contextlib.contextmanager
def true_gradients() -> Iterator[None]:
    """Within this block, lex heads and `lex_split` have their true derivatives.

    In training, the projection removes a part of each finer level's gradient, and the advantage
    term counts as a constant. That is wrong for saliency, adversarial examples and whatever else
    asks how the output depends on the input. This turns both off, in any model and for this
    thread. The logits stay the same. `@true_gradients()` does it for one function.

    >>> import lexjax
    >>> def both(k):
    ...     first, second = lexjax.lex_split(k, 2)
    ...     return first[0] + second[0]
    >>> with true_gradients():
    ...     jax.grad(both)(jax.numpy.zeros(1)).tolist()
    [2.0]
    """
    with _TRUE_GRADIENTS(True):
        yield


def wants_true_gradients() -> bool:
    """Whether the caller is within `true_gradients`."""
    return _TRUE_GRADIENTS.value
