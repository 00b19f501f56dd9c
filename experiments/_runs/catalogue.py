"""The paper's three data sets, for the commands that go over all of them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import jax
from flax import nnx

from experiments import cifar10, cifar100, fashion_mnist
from experiments._data.dataset import Dataset
from experiments._networks.recipe import Recipe


class Peer(NamedTuple):
    """Another network, and the accuracy by level that its source reports, in per cent."""

    name: str
    source: str
    accuracy: tuple[float, ...]


class Benchmark(NamedTuple):
    """A data set, its official sizes, and others' results on it, with the strongest last."""

    title: str
    load_data: Callable[[Path | None], Dataset]
    recipes: Mapping[str, Recipe]
    blank: Dataset
    train_size: int
    peers: Sequence[Peer]
    test_size: int = 10_000


def _benchmark(title: str, module: ModuleType, train_size: int, *peers: Peer) -> Benchmark:
    return Benchmark(title, module.load_data, module.RECIPES, module.BLANK, train_size, peers)


_capsules = functools.partial(Peer, "HD-CapsNet", "Noor et al.")
_WIDE_RESNET = Peer("WRN-28-8 with Hier-COS", "an unreviewed study", (91.3, 86.8, 77.7))
BENCHMARKS = {
    "cifar10": _benchmark("CIFAR-10", cifar10, 50_000, _capsules((98.79, 94.28, 91.22))),
    "cifar100": _benchmark(
        "CIFAR-100", cifar100, 50_000, _capsules((86.93, 79.31, 66.38)), _WIDE_RESNET
    ),
    "fashion_mnist": _benchmark(
        "Fashion-MNIST", fashion_mnist, 60_000, _capsules((99.92, 97.79, 94.83))
    ),
}


@functools.cache
def parameter_count(dataset: str, model: str) -> int:
    """The number of trained parameters of a network, found without building it."""
    network = BENCHMARKS[dataset].recipes[model].outline(BENCHMARKS[dataset].blank)
    return sum(leaf.size for leaf in jax.tree.leaves(nnx.state(network, nnx.Param)))
