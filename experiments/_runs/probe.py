"""`lexjax.audit` and `lexjax.verify` on one fixed batch of a run."""

from typing import Any

import jax
import numpy as np
from flax import nnx

import lexjax
from experiments._data.dataset import Dataset
from experiments._networks.paper import Network
from experiments._networks.recipe import Recipe
from lexjax.training import Model


def audit(network: Network, model: Model, dataset: Dataset, recipe: Recipe) -> Any:
    """How the levels interfere, with the weights of `model`."""
    return lexjax.audit(
        *_probe(network, model, dataset, recipe),
        activation=network.lex.activation,
        protect=network.lex.protect or "logits",  # With none, show what it would have done.
        advantage=network.lex.advantage,
    )


def verify(network: Network, model: Model, dataset: Dataset, recipe: Recipe) -> Any:
    """Whether the heads keep their promise, with the weights of `model`."""
    features, params, heads, y, tax = _probe(network, model, dataset, recipe)
    lex = network.lex
    return lexjax.verify(
        heads,
        features(params),
        y,
        tax,
        activation=lex.activation,
        protect=lex.protect,
        advantage=lex.advantage,
    )


def _probe(network: Network, model: Model, dataset: Dataset, recipe: Recipe) -> tuple[Any, ...]:
    """The arguments of `audit` for one fixed batch, as a training step would see it."""
    batch = dataset.limited(recipe.batch_size, None).train
    trained = nnx.clone(network)
    nnx.update(trained, model.params, model.state)
    trunk = Model.from_nnx(trained.trunk)

    def features(params: Any) -> jax.Array:
        k, _ = trunk.apply(params, trunk.state, batch.images, train=True, key=None)
        return k.astype(np.float32)

    return features, trunk.params, trained.lex.heads, dataset.labels(batch), dataset.tax
