"""The paper's baseline: Zhu and Bain's B-CNN, with a branch per level and changing loss weights."""

import argparse
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array

from experiments._data.dataset import Dataset
from experiments._networks.layers import for_device
from experiments._networks.paper import Images, block, dense, dropout_layers, scaled
from experiments._networks.recipe import SgdRecipe, by_epoch

_LOSS_WEIGHTS = ((0.98, 0.01, 0.01), (0.1, 0.8, 0.1), (0.1, 0.2, 0.7), (0.0, 0.0, 1.0))


class BranchNetwork(nnx.Module):
    """Blocks with biases, and dense branches that leave them.

    The network counts its training steps, and scales each level's gradient by that step's weight.
    So one compiled step serves the whole run, and the recorded losses are the unweighted ones.

    Args:
        branches: For each level, the block that its branch follows, counted from 1, and its width.
        sizes: The number of logits of each level.
        loss_weights: Gives each level's weight at a step.
    """

    def __init__(
        self,
        image_shape: Sequence[int],
        *,
        channels: Sequence[int],
        branches: Mapping[int, int],
        depths: Sequence[int] | None = None,
        sizes: Sequence[int],
        loss_weights: Callable[[Array], Array],
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        rows, columns, inputs = image_shape
        self.stages, self.branches = nnx.List[Any](), nnx.List[Any]()
        layers = for_device()
        stack: list[Any] = []
        blocks = zip(channels, depths or [2] * len(channels), strict=True)
        for number, (outputs, depth) in enumerate(blocks, 1):
            stack += block(layers, inputs, outputs, depth, dtype, rngs, use_bias=True)
            inputs = outputs
            if min(rows, columns) > 1:  # Fashion-MNIST has one pixel left for the last block.
                stack.append(layers.pool)
                rows, columns = rows // 2, columns // 2
            if width := branches.get(number):
                widths = rows * columns * outputs, width, width
                hidden = dropout_layers(widths, dtype, rngs, use_bias=True)
                head = dense(width, sizes[len(self.branches)], jnp.float32, rngs)
                self.stages.append(nnx.Sequential(*stack))
                self.branches.append(nnx.Sequential(layers.flatten, *hidden, head))
                stack = []
        self.enter = layers.enter
        self.loss_weights = loss_weights
        self.step = nnx.Variable(jnp.zeros((), jnp.int32))

    def __call__(self, images: Images, *, train: bool = False) -> tuple[Array, ...]:
        x, logits = self.enter(scaled(images)), []
        for stage, branch in zip(self.stages, self.branches, strict=True):
            x = stage(x)
            logits.append(branch(x))
        if not train:
            return tuple(logits)
        weights = self.loss_weights(self.step[...])
        self.step[...] += 1
        return tuple(map(_scale_gradient, logits, weights))


@dataclasses.dataclass(frozen=True, kw_only=True)
class BranchRecipe(SgdRecipe):
    """A `BranchNetwork`, whose loss weights move one stage finer at each epoch of `changes`."""

    changes: tuple[int, int, int]

    @property
    def loss_weights(self) -> dict[int, tuple[float, ...]]:
        """The levels' weights from each epoch on, counted from 1."""
        return dict(zip((1, *self.changes), _LOSS_WEIGHTS, strict=True))

    def settings(self) -> dict[str, Any]:
        weights = {str(epoch): list(weights) for epoch, weights in self.loss_weights.items()}
        return {**super().settings(), "loss_weights": weights}

    def head_options(self, flags: argparse.Namespace) -> dict[str, Any]:
        if flags.audit or flags.protect not in (None, "none"):
            raise ValueError(
                "A B-CNN has no lex heads to protect or audit. "
                "Leave out --protect and --audit, or choose another --model."
            )
        return {}

    def network(self, dataset: Dataset, *, dtype: str, rngs: nnx.Rngs, **heads: Any) -> Any:
        rows, *shape = dataset.train.images.shape
        weights = by_epoch(self.loss_weights, self.steps_per_epoch(rows))
        return self.trunk(
            shape, sizes=dataset.tax.sizes, loss_weights=weights, dtype=dtype, rngs=rngs
        )


def _scale_gradient(x: Array, weight: Array) -> Array:
    """`optax.scale_gradient`, which refuses a traced weight."""
    fixed = jax.lax.stop_gradient(x)
    return fixed + weight * (x - fixed)
