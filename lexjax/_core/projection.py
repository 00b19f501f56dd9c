"""Projections away from a span: of given rows, and of the coarser heads, row by row."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from lexjax._core.numerics import rank_tolerance, rescale, unit_or_zero, working_dtype

# A pass with a Cholesky factor leaves about eps × condition of a vector in the span, so up to
# here two passes leave under 1e-5 in float32.
_MAX_CONDITION = 1e4
_CHUNK_FLOATS = 2**24


def project(rows: ArrayLike, v: ArrayLike) -> Float[Array, "... d"]:
    """Remove from `v` its part in the span of `rows`: (I − A⁺A) v.

    The rows may be zero, repeated or of any scale. Leading axes broadcast, and the work is done in
    at least float32.

    Args:
        rows: `[..., m, d]`.
        v: `[..., d]`.

    >>> project([[1.0, 0, 0], [2.0, 0, 0]], [3.0, 4, 5]).tolist()
    [0.0, 4.0, 5.0]
    """
    rows, v = jnp.asarray(rows), jnp.asarray(v)
    if rows.ndim < 2 or v.ndim < 1 or rows.shape[-1] != v.shape[-1]:
        raise ValueError(
            f"`rows` must be [..., m, d] and `v` [..., d], but they are {list(rows.shape)} and "
            f"{list(v.shape)}. For a single row, pass rows[None]."
        )
    dtype = working_dtype(rows, v)
    result_dtype = v.dtype if jnp.issubdtype(v.dtype, jnp.floating) else dtype
    rows, v = unit_or_zero(rescale(rows.astype(dtype))[0]), v.astype(dtype)
    with jax.default_matmul_precision("highest"):
        inverse = jnp.linalg.pinv(rows, rtol=rank_tolerance(dtype))
        for _ in range(2):  # The second pass removes the rounding of the first.
            v = v - jnp.einsum("...dm,...m->...d", inverse, jnp.einsum("...md,...d->...m", rows, v))
    return v.astype(result_dtype)


def nested_projections(
    k: Float[Array, "rows width"],
    slopes: Float[Array, "rows width"] | None,
    kernels: list[Float[Array, "width _"]],
) -> list[Float[Array, "rows width"]]:
    """Project each row of `k` away from the first kernel, the first two, and so on.

    For a row with D = diag(slopes), entry i is `project(A, k)` with A = (D [W₀ … Wᵢ])ᵀ. Here that
    takes one basis for the batch and one small triangular factor per row, which serves every
    entry because each Gram matrix is a leading block of the next. `slopes=None` means D = I.
    """
    dtype = working_dtype(k, *kernels)
    with jax.default_matmul_precision("highest"):
        basis = _orthonormalise(jnp.concatenate([w.T.astype(dtype) for w in kernels]))
        if slopes is not None:
            slopes, _ = rescale(slopes.astype(dtype))
            whiteners = _whiteners(basis, slopes)

        def part_in_span(v: Array, m: int) -> Array:
            if slopes is None:
                return v @ basis[:m].T @ basis[:m]
            whitener = whiteners[:, :m, :m]
            whitened = jnp.matvec(whitener, (slopes * v) @ basis[:m].T)
            return slopes * (jnp.vecmat(whitened, whitener) @ basis[:m])

        projections, m = [], 0
        for kernel in kernels:
            m += kernel.shape[1]
            once = k.astype(dtype) - part_in_span(k.astype(dtype), m)
            projections.append((once - part_in_span(once, m)).astype(k.dtype))
    return projections


def _orthonormalise(vectors: Float[Array, "m width"]) -> Float[Array, "m width"]:
    """Gram–Schmidt in order, with zero in place of a vector that adds no direction.

    Heads lose rank in ordinary training: a softmax head's columns drift toward a zero sum.
    A QR factorisation would fill such a gap with an arbitrary direction.
    """
    vectors = unit_or_zero(rescale(vectors)[0])

    def add(i: Array, basis: Array) -> Array:
        residual = vectors[i]
        for _ in range(2):
            residual = residual - (basis @ residual) @ basis
        return basis.at[i].set(unit_or_zero(residual, rank_tolerance(vectors.dtype)))

    return jax.lax.fori_loop(0, len(vectors), add, jnp.zeros_like(vectors))


def _whiteners(
    basis: Float[Array, "m width"], slopes: Float[Array, "rows width"]
) -> Float[Array, "rows m m"]:
    """For each row, the lower triangular L⁻¹ with L Lᵀ = basis D² basisᵀ."""
    grams = _grams(basis, slopes)
    diagonals = jnp.diagonal(grams, axis1=1, axis2=2)
    largest = jnp.max(diagonals, axis=1, keepdims=True)
    largest = jnp.where(largest == 0, 1, largest)
    # A zero vector takes no part in the projection, so any pivot will do for it.
    filler = jnp.where(diagonals == 0, largest, 0)

    quick = _invert_lower(
        jnp.linalg.cholesky(grams + jax.vmap(jnp.diag)(filler), symmetrize_input=False)
    )
    conditions = largest[:, 0] * jnp.sum(quick * quick, axis=(1, 2))

    # A row with about m active units or fewer has a nearly singular Gram matrix. A ridge large
    # enough for Cholesky would let 1e-4 of the interference through; QR does not square the
    # condition number, and so gets by with a ridge hundreds of times smaller.
    def careful() -> Array:
        def factor(row: Array, row_filler: Array) -> Array:
            masked = (basis * row[None]).T
            ridge = jnp.finfo(basis.dtype).eps ** (4 / 3) * jnp.sum(masked * masked)
            stacked = jnp.concatenate([masked, jnp.diag(jnp.sqrt(ridge + row_filler))])
            return jnp.linalg.qr(stacked, mode="r").T

        return _invert_lower(_map_rows(factor, basis.size, slopes, filler))

    return jax.lax.cond(jnp.all(conditions < _MAX_CONDITION), lambda: quick, careful)


def _grams(
    basis: Float[Array, "m width"], slopes: Float[Array, "rows width"]
) -> Float[Array, "rows m m"]:
    m, width = basis.shape
    if m * m * width > _CHUNK_FLOATS:
        return _map_rows(lambda row: (basis * row[None] ** 2) @ basis.T, basis.size, slopes)
    # One product for the batch, and by symmetry only for the pairs i ≥ j.
    i, j = np.tril_indices(m)
    pair_at = np.empty((m, m), np.int32)
    pair_at[i, j] = pair_at[j, i] = np.arange(len(i))
    return ((basis[i] * basis[j]) @ (slopes**2).T)[pair_at].transpose(2, 0, 1)


def _invert_lower(factors: Float[Array, "rows m m"]) -> Float[Array, "rows m m"]:
    identity = jnp.broadcast_to(jnp.eye(factors.shape[-1], dtype=factors.dtype), factors.shape)
    return solve_triangular(factors, identity, lower=True)


def _map_rows(fn: Callable[..., Array], floats_per_row: int, *arrays: Array) -> Array:
    """`vmap`, in chunks of bounded memory."""
    chunk = max(1, _CHUNK_FLOATS // floats_per_row)
    if len(arrays[0]) <= chunk:
        return jax.vmap(fn)(*arrays)
    return jax.lax.map(lambda row: fn(*row), arrays, batch_size=chunk)
