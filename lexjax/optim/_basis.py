"""An orthogonal basis for each axis of an array of weights, in memory linear in its length."""

import string
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

# Either the square matrix Q alone, or A and B of shape [length, rank], with Q = I − B Aᵀ.
Basis = list[Any]

_OVERSAMPLING = 4
_NEGLIGIBLE = 1e-6  # An eigenvalue that float32 cannot tell from zero, as a share of the largest.


def directions_to_sketch(length: int, rank: int, rng: np.random.Generator) -> np.ndarray:
    """What to multiply an axis's covariance by. For a short axis that keeps all of it."""
    width = _OVERSAMPLING * rank
    return np.eye(length) if length <= width else rng.normal(size=(length, width))


def sketch(x: Array, axis: int, directions: Array) -> Array:
    """X Xᵀ `directions`, where X has a row for each place along `axis`."""
    others = [other for other in range(x.ndim) if other != axis]
    reduced = _along(x, axis, directions)
    return jnp.tensordot(x, reduced, (others, others), precision="highest")


def basis_from(sketched: np.ndarray, directions: np.ndarray) -> Basis:
    """A basis that holds the leading eigenvectors of the covariance that was sketched."""
    sketched, (length, width) = sketched.astype(float), directions.shape
    values, vectors = np.linalg.eigh(directions.T @ sketched)
    if length == width:
        return [vectors]
    kept = values > _NEGLIGIBLE * values[-1]
    root = sketched @ vectors[:, kept] / np.sqrt(values[kept])  # Nyström's approximation.
    return _reflections(np.linalg.svd(root, full_matrices=False)[0][:, : width // _OVERSAMPLING])


def _reflections(leading: np.ndarray) -> Basis:
    """Householder's completion of some orthonormal columns, in the compact WY form."""
    # Pivoting on the heaviest places leaves alone those that are unused, such as unseen tokens.
    order = np.argsort(-np.sum(leading**2, axis=1))
    packed, scales = np.linalg.qr(leading[order], mode="raw")
    mirrors = (np.tril(packed.T, -1) + np.eye(*leading.shape))[np.argsort(order)]
    overlaps = np.eye(len(scales)) + scales[:, None] * np.triu(mirrors.T @ mirrors, 1)
    return [mirrors, mirrors @ np.linalg.solve(overlaps, np.diag(scales))]


def rotate(x: Array, bases: list[Basis], *, back: bool = False) -> Array:
    """The coordinates of `x` in a basis for each axis, or with `back` the inverse."""
    for axis, basis in enumerate(bases):
        if len(basis) == 1:
            x = _along(x, axis, basis[0].T if back else basis[0])
        else:
            first, second = basis if back else basis[::-1]
            x -= _along(_along(x, axis, first), axis, second.T)
    return x


def _along(x: Array, axis: int, matrix: Array) -> Array:
    axes = string.ascii_lowercase[: x.ndim]
    formula = f"{axes},{axes[axis]}Z->{axes.replace(axes[axis], 'Z')}"
    return jnp.einsum(formula, x, matrix, precision="highest")
