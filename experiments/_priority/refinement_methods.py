"""The ways to teach an old model a new task without its old rows, their scores and their cost."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from experiments._priority.refinement_cases import Case
from experiments._priority.refinement_training import (
    Layer,
    Network,
    Rows,
    Schedule,
    cross_entropy,
    dense,
    train,
    train_head,
)
from lexjax._core import protect_logits
from lexjax.optim import protect, protect_from

FROZEN, TUNED, LOGITS, DISTILLED = "frozen", "fine-tuned", 'protect="logits"', "distilled"
PROTECTED, BOTH = "protect", "protect and distillation"
METHODS = PROTECTED, DISTILLED, BOTH, TUNED, LOGITS, FROZEN
_WEIGHT_BESIDE_PROTECT = 0.1


class Refinement:
    """An old model with its guard, which any number of seeds may share."""

    def __init__(self, case: Case, seed: int) -> None:
        self.case, network = case, case.network
        self.features = network.embed(case.trunk, case.new.x)
        targets = _old_logits(network, case.old_head, self.features)
        self.columns = (*map(jnp.asarray, case.new), targets)
        self.before = self._scored_logits(case.trunk)

        def outputs(params: Any, x: Array) -> Array:
            return _old_logits(network, case.old_head, network.features(params["trunk"], x))

        old = {"trunk": case.trunk}
        self.state = protect(outputs, old, case.old_x, key=jax.random.key(seed)).init(old)
        self.guard = protect_from(self.state, old | {"head": self._new_head(jax.random.key(0))})

    def runs(self, methods: Sequence[tuple[str, float]], seed: int) -> Iterator[dict[str, Any]]:
        """The scores of the frozen trunk, and then of each method with its setting."""
        case, (start_key, key) = self.case, jax.random.split(jax.random.key(1000 + seed))
        new, k = self._new_head(start_key), Rows(self.features, case.new.y)
        head = train_head(case.network, new, k, case.head_schedule, key)
        yield {"method": FROZEN, "setting": 0, **self._scores(case.trunk, head)}
        start = {"trunk": case.trunk, "head": head if case.warm else new}
        for method, setting in methods:
            refined = self._program(method, setting, start, key, case.schedule)()
            yield {"method": method, "setting": setting, **self._scores(**refined)}

    def sizes(self) -> dict[str, int]:
        """How many numbers the trunk has, and how many the guard's state."""
        trees = {"trunk": self.case.trunk, "guard": self.state}
        return {name: sum(map(np.size, jax.tree.leaves(tree))) for name, tree in trees.items()}

    def step_costs(self, steps: int, rounds: int) -> list[float]:
        """The processor time of protected training over that of plain training, taken in turns."""
        key, schedule = jax.random.key(0), self.case.schedule._replace(steps=steps)
        start = {"trunk": self.case.trunk, "head": self._new_head(key)}
        pair = [
            self._program(method, float(self.state["tolerance"]), start, key, schedule)
            for method in (PROTECTED, TUNED)
        ]
        seconds = np.array([[_seconds(program) for program in pair] for _ in range(rounds + 1)])
        return (seconds[1:, 0] / seconds[1:, 1]).tolist()  # The first round compiles.

    def _new_head(self, key: Array) -> Layer:
        return dense(key, self.features.shape[1], int(self.case.new.y.max()) + 1)

    def _program(
        self, method: str, setting: float, start: Any, key: Array, schedule: Schedule
    ) -> Callable[[], Any]:
        guard = self.guard if method in (PROTECTED, BOTH) else _NO_GUARD
        state = self.state | {"tolerance": jnp.float32(setting)} if guard is self.guard else ()
        weight = {DISTILLED: float(setting), BOTH: _WEIGHT_BESIDE_PROTECT}.get(method)
        fixed = self.case.network, schedule, guard, method == LOGITS
        arrays = start, self.case.old_head, self.columns, state, weight, key
        return functools.partial(_refine, *fixed, *arrays)

    def _scores(self, trunk: Any, head: Layer) -> dict[str, float]:
        case, old = self.case, self._scored_logits(trunk)
        new = case.network.logits(head, case.network.embed(trunk, case.new_scored.x))
        scores = {
            "old": 100 * np.mean(np.argmax(old, axis=1) == case.old_scored.y),
            "new": 100 * np.mean(np.argmax(new, axis=1) == case.new_scored.y),
            "drift": np.sqrt(np.mean((old - self.before) ** 2)) / self.before.std(),
        }
        return {name: round(float(score), 3) for name, score in scores.items()}

    def _scored_logits(self, trunk: Any) -> Array:
        case, network = self.case, self.case.network
        return _old_logits(network, case.old_head, network.embed(trunk, case.old_scored.x))


_NO_GUARD = optax.identity()


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _refine(
    network: Network,
    schedule: Schedule,
    guard: optax.GradientTransformation,
    project: bool,
    start: Any,
    old_head: Layer,
    columns: tuple[Array, ...],
    state: Any,
    weight: float | None,
    key: Array,
) -> Any:
    def loss(params: Any, x: Array, y: Array, targets: Array) -> Array:
        k = view = network.features(params["trunk"], x)
        if project:
            kernels = [old_head["kernel"], params["head"]["kernel"]]
            _, view = protect_logits(k, kernels, network.activation)
        total = cross_entropy(network.logits(params["head"], view), y)
        if weight is not None:
            total += weight * jnp.mean((_old_logits(network, old_head, k) - targets) ** 2)
        return total

    adam = schedule.adam()
    states = adam.init(start), state
    return train(loss, optax.chain(adam, guard), start, states, columns, schedule, key)


def _old_logits(network: Network, head: Layer, k: Array) -> Array:
    """Less their mean, which no answer depends on."""
    logits = network.logits(head, k)
    return logits - logits.mean(axis=-1, keepdims=True)


def _seconds(program: Callable[[], Any]) -> float:
    began = time.process_time()
    jax.block_until_ready(program())
    return time.process_time() - began
