"""3×3 convolutions, which on a CPU are restated as the matrix products that XLA runs fastest."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float
from numpy.typing import NDArray

from experiments._networks.cpu.layers import Features

Kernel = Float[Array, "3 3 inputs outputs"]

_LARGEST_TILE = 8  # Its float32 error is 3e-5 of the output, and triples with each pixel more.
_FEWEST_INPUTS = 8  # With fewer, the products are too small to repay Winograd's transforms.


def convolution(inputs: int, outputs: int, **options: Any) -> nnx.Conv:
    """`nnx.Conv` over `Features`, with a 3×3 kernel, a stride of 1 and "same" padding."""
    return nnx.Conv(inputs, outputs, (3, 3), conv_general_dilated=_convolve, **options)


def _convolve(x: Features, kernel: Kernel, *_: Any, **__: Any) -> Features:
    # The products merge the images' axis with others, so they cannot be split over devices.
    if jax.default_backend() != "cpu" or jax.device_count() > 1 or x.dtype != jnp.float32:
        return directly(x, kernel)
    method = by_winograd if x.shape[-1] >= _FEWEST_INPUTS else by_patches
    # Without the barriers, XLA moves the reshapes into the layers around, and slows those down.
    return jax.lax.optimization_barrier(method(jax.lax.optimization_barrier(x), kernel))


def directly(x: Features, kernel: Kernel) -> Features:
    """XLA's own convolution."""
    layout = "HWNC", "HWIO", "HWNC"
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)


def by_patches(x: Features, kernel: Kernel) -> Features:
    """Each pixel's neighbourhood times the kernel."""
    rows, columns, images, inputs = x.shape
    padded = jnp.pad(x, ((1, 1), (1, 1), (0, 0), (0, 0)))
    offsets = itertools.product(range(3), repeat=2)
    patches = jnp.concatenate([padded[i : i + rows, j : j + columns] for i, j in offsets], axis=-1)
    # A product per row, since for a single one XLA would transpose the whole output's gradient.
    kernels = jnp.tile(kernel.reshape(1, 9 * inputs, -1), (rows, 1, 1))
    y = patches.reshape(rows, columns * images, -1) @ jax.lax.optimization_barrier(kernels)
    return y.reshape(rows, columns, images, -1)


def by_winograd(x: Features, kernel: Kernel) -> Features:
    """Winograd's minimal filtering (Lavin and Gray, arXiv:1509.09308).

    A tile of 8×8 pixels takes 100 products of channel matrices in place of 576. Each transform is
    a product over leading axes, so neither the pass nor its gradient gathers or transposes.
    """
    rows, columns, images, inputs = x.shape
    into_rows, kernel_rows, out_of_rows = _transforms(rows)
    into_columns, kernel_columns, out_of_columns = _transforms(columns)
    into_columns = into_columns.swapaxes(0, 1).reshape(-1, columns)
    out_of_columns = out_of_columns.swapaxes(0, 1).reshape(-1, columns).T

    # To the axes: row of tiles, row point, column point; column of tiles, image; channel.
    x = jnp.matmul(np.tile(into_columns, (rows, 1, 1)), x.reshape(rows, columns, -1))
    x = jnp.matmul(into_rows.reshape(-1, rows), x.reshape(rows, -1))
    kernels = jnp.matmul(np.kron(kernel_rows, kernel_columns), kernel.reshape(9, -1))
    kernels = jnp.tile(kernels.reshape(-1, *kernel.shape[2:]), (len(into_rows), 1, 1))

    y = x.reshape(len(kernels), -1, inputs) @ kernels

    y = jnp.matmul(out_of_rows.reshape(-1, rows).T, y.reshape(len(x), -1))
    y = jnp.matmul(np.tile(out_of_columns, (rows, 1, 1)), y.reshape(rows, len(into_columns), -1))
    return y.reshape(rows, columns, images, -1)


def _transforms(length: int) -> tuple[NDArray[np.float32], ...]:
    """Toom and Cook's matrices for filtering a line of pixels in equal tiles.

    They are those of the input [tiles, points, length], which includes the padding, of the kernel
    [points, 3], and of the output [tiles, points, length].
    """
    tiles = -(-length // _LARGEST_TILE)
    size = -(-length // tiles)
    # Points that are evenly spread over the projective line keep the rounding small.
    angles = np.pi * np.arange(size + 2)[:, None] / (size + 2)

    def evaluation(terms: int) -> NDArray[np.float64]:
        powers = np.arange(terms)
        return np.sin(angles) ** powers * np.cos(angles) ** powers[::-1]

    into, out_of = np.zeros((2, tiles, size + 2, tiles * size + 2))
    for tile, start in enumerate(range(0, tiles * size, size)):
        into[tile, :, start : start + size + 2] = np.linalg.inv(evaluation(size + 2)).T
        out_of[tile, :, start : start + size] = evaluation(size)
    matrices = into[..., 1 : length + 1], evaluation(3), out_of[..., :length]
    return tuple(matrix.astype(np.float32) for matrix in matrices)
