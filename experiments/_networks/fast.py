"""`--model fast`: lex heads on a lean network, trained with what is known to be quick.

The design follows Keller Jordan's airbench (arXiv:2404.00498, and its later Muon record): a fixed
whitening layer, convolutions that start as the identity and pool before their batch norm, and
orthogonalised updates of weights that are kept at one length.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float
from numpy.typing import NDArray

import lexjax
from experiments._data.dataset import Dataset
from experiments._networks.layers import for_device
from experiments._networks.paper import Images, Network, scaled
from experiments._networks.recipe import Recipe
from lexjax.training import Augment, LossesFn

_WHITENING_IMAGES = 2_000
_WHITENING_FLOOR = 1e-4  # Added to each variance, so that a flat direction is not blown up.
_WARM_UP = 0.05  # The share of the steps in which the rates rise.


class FastTrunk(nnx.Module):
    """Whitened 2×2 patches, blocks of two convolutions, and each channel's maximum."""

    def __init__(
        self,
        image_shape: Sequence[int],
        *,
        channels: Sequence[int],
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        inputs = 8 * image_shape[-1]
        self.whitening = nnx.Variable(jnp.zeros((2, 2, image_shape[-1], inputs)))
        layers = for_device()
        shared = {"dtype": dtype, "rngs": rngs}
        conv = functools.partial(
            layers.convolution, use_bias=False, kernel_init=_identity, **shared
        )
        norm = functools.partial(layers.norm, momentum=0.8, use_scale=False, **shared)
        stack: list[Any] = []
        for outputs in channels:
            stack += [nnx.gelu, conv(inputs, outputs), layers.pool, norm(outputs)]
            stack += [nnx.gelu, conv(outputs, outputs), norm(outputs)]
            inputs = outputs
        self.enter = layers.enter
        self.layers = nnx.Sequential(*stack, layers.flatten)
        self.width = inputs

    def fit_whitening(self, images: NDArray[np.uint8]) -> None:
        """Set the first layer to the patches' principal axes at unit scale, with both signs."""
        windows = np.lib.stride_tricks.sliding_window_view(images / 127.5 - 1, (2, 2), (1, 2))
        patches = np.moveaxis(windows, 3, -1).reshape(-1, 4 * images.shape[-1])
        variances, axes = np.linalg.eigh(patches.T @ patches / len(patches))
        axes = axes / np.sqrt(variances + _WHITENING_FLOOR)
        kernel = np.hstack([axes, -axes]).reshape(self.whitening.shape)
        self.whitening[...] = jnp.asarray(kernel, jnp.float32)

    def whiten(self, images: Images) -> Array:
        """The first layer's output."""
        layout = "NHWC", "HWIO", "NHWC"
        return jax.lax.conv_general_dilated(
            scaled(images), self.whitening[...], (1, 1), "VALID", dimension_numbers=layout
        )

    def __call__(self, images: Images) -> Float[Array, "rows width"]:
        x = self.layers(self.enter(self.whiten(images))).reshape(images.shape[0], -1, self.width)
        # The gradient of `max` looks for an equal value, and is NaN if XLA rounds a copy otherwise.
        return jnp.take_along_axis(x, x.argmax(axis=1, keepdims=True), axis=1)[:, 0]


class MirroredNetwork(Network):
    """Outside training, its logits are the mean over each image and its mirror image.

    Each of the two is also moved along the diagonal by up to `shift` pixels, each way.
    """

    def __init__(self, trunk: Any, tax: lexjax.Taxonomy, *, shift: int, **options: Any) -> None:
        super().__init__(trunk, tax, **options)
        self.shift = shift

    def __call__(self, images: Images, *, train: bool = False) -> tuple[Array, ...]:
        logits = super().__call__
        if train:
            return logits(images)
        (_, rows, columns, _), edge = images.shape, (self.shift, self.shift)
        padded = jnp.pad(images, ((0, 0), edge, edge, (0, 0)), mode="reflect")
        views = [
            logits(side[:, start : start + rows, start : start + columns])
            for side in (padded, padded[:, :, ::-1])
            for start in range(2 * self.shift + 1)
        ]
        return tuple(jnp.stack(level).mean(axis=0) for level in zip(*views, strict=True))


@dataclasses.dataclass(frozen=True, kw_only=True)
class FastRecipe(Recipe):
    """One cycle of Muon for the convolutions, and of Adam for the heads and the biases.

    Attributes:
        shift: The most pixels by which a training image moves, each way.
        test_shift: The same for the views of a test image, whose logits are averaged.
        conv_rate: The peak of a convolution's step, as a share of its length.
    """

    shift: int
    test_shift: int = 0
    batch_size: int = 250
    conv_rate: float = 0.08
    head_rate: float = 1e-3
    bias_rate: float = 0.01
    momentum: float = 0.8
    smoothing: float = 0.2

    def optimizer(self, rows: int) -> optax.GradientTransformation:
        steps = self.epochs * self.steps_per_epoch(rows)

        def cycle(peak: float) -> optax.Schedule:
            knots = jnp.array([-1, _WARM_UP * steps, steps]), jnp.array([0, peak, 0])
            return lambda step: jnp.interp(step, *knots)

        axes = optax.contrib.MuonDimensionNumbers(reduction_axis=(0, 1, 2), output_axis=3)
        muon = optax.chain(
            optax.contrib.scale_by_muon(
                ns_steps=3,
                beta=self.momentum,
                weight_dimension_numbers=lambda tree: jax.tree.map(lambda _: axes, tree),
            ),
            optax.scale_by_learning_rate(cycle(self.conv_rate)),
            optax.stateless_with_tree_map(_keep_length),
        )
        adam = functools.partial(optax.adam, b1=self.momentum, b2=0.99)
        by_rank = {"4": muon, "2": adam(cycle(self.head_rate)), "1": adam(cycle(self.bias_rate))}
        return optax.partition(by_rank, lambda tree: jax.tree.map(lambda a: str(a.ndim), tree))

    def settings(self) -> dict[str, Any]:
        own = "shift", "conv_rate", "head_rate", "bias_rate", "momentum", "smoothing"
        values = {name: getattr(self, name) for name in own}
        return {**super().settings(), **values, "epochs_of_the_cycle": self.epochs}

    def network(self, dataset: Dataset, *, dtype: str, rngs: nnx.Rngs, **heads: Any) -> Any:
        trunk = self.trunk(dataset.train.images.shape[1:], dtype=dtype, rngs=rngs)
        trunk.fit_whitening(dataset.limited(_WHITENING_IMAGES, None).train.images)
        return MirroredNetwork(trunk, dataset.tax, shift=self.test_shift, rngs=rngs, **heads)

    def losses_fn(self, dataset: Dataset) -> LossesFn:
        smoothed = functools.partial(lexjax.level_losses, tax=dataset.tax, smoothing=self.smoothing)
        return lambda logits, y, weights: smoothed(logits, y, weights=weights)

    @property
    def augment(self) -> Augment:
        return functools.partial(flip_and_shift, most=self.shift)


def flip_and_shift(key: Array, images: Images, *, most: int) -> Images:
    """Mirror half of the images, and move each by up to `most` pixels, reflected at the edges."""

    def change(key: Array, image: Array) -> Array:
        flip_key, shift_key = jax.random.split(key)
        padded = jnp.pad(image, ((most, most), (most, most), (0, 0)), mode="reflect")
        top, left = jax.random.randint(shift_key, (2,), 0, 2 * most + 1)
        image = jax.lax.dynamic_slice(padded, (top, left, 0), image.shape)
        return jnp.where(jax.random.bernoulli(flip_key), image[:, ::-1], image)

    return jax.vmap(change)(jax.random.split(key, images.shape[0]), images)


def _identity(key: Array, shape: Any, dtype: Any = jnp.float32, out_sharding: Any = None) -> Array:
    """Filters that pass each input channel on, and random ones for the further outputs."""
    inputs, outputs = shape[2:]
    passing = jnp.zeros(shape, dtype).at[1, 1].set(jnp.eye(inputs, outputs, dtype=dtype))
    random = jax.random.uniform(key, shape, dtype, -1, 1) * (9 * inputs) ** -0.5
    return random.at[..., :inputs].set(passing[..., :inputs])


def _keep_length(update: Any, kernel: Any) -> Array:
    """Weight decay by just so much that the filters' mean squared length is 1 before each step."""
    return update + kernel * (kernel.shape[-1] ** 0.5 / jnp.linalg.norm(kernel.ravel()) - 1)
