"""The cost of each rule for conflicting gradients, beside its backward passes and TorchJD's."""

import argparse
import functools
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
import torchjd.aggregation
import torchjd.autojac

from experiments._runs import command, timing
from experiments._runs.markdown import markdown_table
from lexjax import optim
from lexjax._core import lex_direction, stacked_gradients

# The number of losses, the perceptron's width, and the rows of a batch.
SIZES = ((2, 64, 128), (2, 256, 256), (3, 256, 256), (8, 256, 256))
_BASE, _PEER = "backward passes", "TorchJD's "


def jax_works(layers: list[Any], x: Any, y: Any) -> dict[str, Callable[[], Any]]:
    """The forward pass and what each method does to get the optimiser's direction."""
    count = y.shape[1]
    balance = optim.adaptive_eta([1] * (count - 1))

    def losses_of(layers: Any, x: Any, y: Any) -> Any:
        for kernel in layers[:-1]:
            x = jnp.tanh(x @ kernel)
        return jnp.mean((x @ layers[-1] - y) ** 2, axis=0)

    def weighted(layers: Any, x: Any, y: Any, state: Any) -> Any:
        losses, pullback = jax.vjp(lambda layers: losses_of(layers, x, y), layers)
        if state is None:
            return pullback(jnp.ones_like(losses)), losses
        return pullback(balance.weights(state)), balance.update(state, losses)

    def ruled(rule: Any, layers: Any, x: Any, y: Any, state: Any) -> Any:
        losses, pullback = jax.vjp(lambda layers: losses_of(layers, x, y), layers)
        (gradients,) = stacked_gradients(losses, pullback)
        return optax.chain(rule).update(gradients, state, losses=losses), losses

    rules = {
        _BASE: optax.identity(),
        "mgda": optim.mgda(),
        "upgrad": optim.upgrad(),
        "cagrad": optim.cagrad(),
        "pcgrad": optim.pcgrad(jax.random.key(0)),
        "bloop with targets": optim.bloop(balance),
        "lex_value_and_grad": optax.stateless(lambda gradients, _: lex_direction(gradients)),
    }
    steps: dict[str, Any] = {
        "plain sum": (weighted, None),
        "adaptive_eta": (weighted, balance.init()),
    }
    for name, rule in rules.items():
        steps[name] = functools.partial(ruled, rule), optax.chain(rule).init(layers)
    arguments = jax.device_put((layers, x, y))

    def work(step: Any, state: Any) -> Callable[[], Any]:
        compiled = jax.jit(step)
        return lambda: jax.block_until_ready(compiled(*arguments, state))

    return {name: work(*step) for name, step in steps.items()}


def torch_works(layers: list[Any], x: Any, y: Any) -> dict[str, Callable[[], Any]]:
    """The same in TorchJD, with its defaults."""
    kernels = [torch.tensor(kernel, requires_grad=True) for kernel in layers]
    x, y = torch.tensor(x), torch.tensor(y)

    def work(rule: Any) -> None:
        hidden = functools.reduce(lambda x, kernel: torch.tanh(x @ kernel), kernels[:-1], x)
        torchjd.autojac.backward(((hidden @ kernels[-1] - y) ** 2).mean(0), inputs=kernels)
        torchjd.autojac.jac_to_grad(kernels, rule)
        for kernel in kernels:
            kernel.grad = None

    peers = torchjd.aggregation
    rules = [peers.MGDA(), peers.UPGrad(), peers.CAGrad(c=0.5), peers.PCGrad()]
    return {_PEER + type(rule).__name__.lower(): functools.partial(work, rule) for rule in rules}


def measure(count: int, width: int, rows: int, rounds: int) -> dict[str, Any]:
    """Each method's processor time as a multiple of the backward passes', with its quartiles."""
    normal = np.random.default_rng(0).normal
    shapes = itertools.pairwise([width] * 4 + [count])
    layers = [normal(0, width**-0.5, shape).astype("f4") for shape in shapes]
    # Targets on opposite sides make the gradients conflict, so that the solvers have work to do.
    x = normal(size=(rows, width)).astype("f4")
    y = np.float32(normal(size=(rows, count)) + 3 * np.outer(x[:, 0], (-1) ** np.arange(count)))
    layers[-1] += layers[-1][:, :1]
    calls = jax_works(layers, x, y) | torch_works(layers, x, y)
    works = {name: timing.Work(call, clock=time.process_time) for name, call in calls.items()}
    figures = timing.race(works, rows, rounds)
    return {
        "title": f"{count} losses, width {width}, {rows} rows",
        "milliseconds": figures[_BASE]["median_milliseconds"],
        "ratios": {name: timing.ratio(figures, name, _BASE) for name in works if name != _BASE},
    }


def main(arguments: Sequence[str] | None = None) -> None:
    """Time every size on the CPU, and print the table."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rules", description=__doc__)
    add, count, path = parser.add_argument, command.positive_int, command.user_path
    add("--rounds", type=count, default=31, metavar="N", help="default: %(default)s")
    add("--out", type=path, default="runs/priority", metavar="DIR", help="default: %(default)s")
    flags = parser.parse_args(arguments)
    with jax.default_device(jax.devices("cpu")[0]):
        sizes = [measure(*size, flags.rounds) for size in SIZES]
    command.write_json(flags.out / "costs.json", {**command.environment(), "sizes": sizes})
    rows = [["", *(size["title"] for size in sizes)]]
    rows.append([_BASE, *(f"{size['milliseconds']:.2f} ms" for size in sizes)])
    for name in sizes[0]["ratios"]:
        rows.append([name, *(timing.spread(size["ratios"][name]) for size in sizes)])
    print(markdown_table(rows))


if __name__ == "__main__":
    command.run_training_command(main)
