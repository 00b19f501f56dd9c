"""Tunes a pretrained encoder's blocks under lex heads."""

import contextlib
import dataclasses
import hashlib
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.typing import NDArray

from lexjax import _core
from lexjax._base import WEIGHTS_FILE, named_arrays, progress_bar, say
from lexjax._features import OwnEmbeddings, has_accelerator
from lexjax._models.forward import Params, joined_heads
from lexjax._models.heads import SHARPNESS, Heads
from lexjax._models.member import Task
from lexjax._models.outputs import Outputs, Sets, sum_downward
from lexjax._models.recipe import settled
from lexjax._models.training import Countdown
from lexjax.pretrained import Encoder, Tokens, in_lines, scratch_folder, unit_length
from lexjax.training import Batch, Model, choose_placement, initial_state, make_step

_HEAD_RATE, _WARM_UP, _SMOOTHING = 1e-3, 0.1, 0.05
_TEXT_RATE, _PICTURE_RATE, _USUAL_WEIGHTS = 2e-4, 5e-5, 11e6  # More weights need a lower rate.
_BATCH, _MANY_ROWS = 32, 20_000
_EPOCHS, _FEW_STEPS, _MOST_EPOCHS = 3, 300, 8
_MOST_TOKENS = 1_300_000  # In all epochs, on a CPU.
_SHOWN_PATCHES = 0.25  # Hiding the others is quicker, and does the work of random crops.
_SECONDS_BETWEEN_SAVES, _SECONDS_KEPT = 60.0, 7 * 24 * 3600

Places = NDArray[np.intp]


class Texts:
    """Batches of lines of one shape, which short texts share, so that one program serves."""

    def __init__(self, encoder: Encoder, texts: list[str], size: int) -> None:
        tokens = encoder.architecture.processor(texts)
        sizes = np.array(list(map(len, tokens)))
        # A few very long texts are cut, or every line would have to be as long.
        length = min(16 * math.ceil(np.quantile(sizes, 0.995) / 16), int(sizes.max()))
        length = max(length, min(32, encoder.architecture.processor.length))
        self.tokens = [own[: length - 1] + own[-1:] if own[length:] else own for own in tokens]
        self.usual, devices = sizes.clip(1, length).mean(), jax.local_device_count()
        lines = devices * math.ceil(size * self.usual / length / devices)
        self.shape = lines, math.ceil(2 * length / self.usual), length

    def plan(self, rows: Places) -> list[Any]:
        """What each batch of these rows will hold."""
        lines, size = in_lines(self.tokens, rows.tolist(), *self.shape[1:]), self.shape[0]
        return [lines[start : start + size] for start in range(0, len(lines), size)]

    def batch(self, planned: Any, seed: Any) -> tuple[Any, Places]:
        """The encoder's input, and the row that each of its vectors is of, or -1."""
        return Tokens.of(self.tokens, planned, self.shape)


class Pictures:
    """Batches of pixels, or of what the lower blocks have made of them."""

    usual = 0  # Their epochs do not depend on their size.

    def __init__(self, encoder: Encoder, pictures: list[Any], size: int) -> None:
        self.encoder, self.pictures, devices = encoder, pictures, jax.local_device_count()
        self.shape = (devices * math.ceil(size / devices),)

    def plan(self, rows: Places) -> list[Any]:
        """As in `Texts`."""
        return np.split(rows, range(self.shape[0], len(rows), self.shape[0]))

    def batch(self, planned: Places, seed: Any) -> tuple[Any, Places]:
        """As in `Texts`."""
        lower, pictures = self.encoder.lower, [self.pictures[row] for row in planned]
        if lower is None:
            x = self.encoder.architecture.prepare(pictures)
        else:
            x = np.nan_to_num(lower.embed(pictures)[0], copy=False).reshape(-1, *lower.shape)
        if x.ndim == 3:  # A class token, and then one for each patch.
            patches = 1 + np.random.default_rng(seed).permutation(x.shape[1] - 1)
            x = x[:, np.append(0, patches[: math.ceil(_SHOWN_PATCHES * len(patches))])]
        places = np.arange(self.shape[0])
        return x.take(places, axis=0, mode="wrap"), np.append(planned, -1).take(places, mode="clip")


@dataclasses.dataclass(frozen=True, eq=False)
class Trunk:
    """The function that is trained. Its `state` holds the weights that are not."""

    encoder: Encoder
    outputs: Outputs
    protect: Any
    dtype: Any

    def __call__(self, params: Params, state: Params, x: Any, **_: Any) -> tuple[Any, Params]:
        weights = state["encoder"] | {"blocks": state["encoder"]["blocks"] | params["blocks"]}
        start = self.encoder.lower and self.encoder.lower.stop
        weights, x = _core.cast_floats(weights, self.dtype), x.astype(self.dtype) if start else x
        vectors = self.encoder.architecture(weights, x, start or 0)
        k, heads = SHARPNESS * unit_length(vectors - state["mean"][None]), params["heads"]
        if not self.outputs.are_exclusive:
            return _core.apply_head(heads[0], k, None), state
        tree = self.outputs.hierarchy
        return _core.lex_heads(heads, k, tree, activation=None, protect=self.protect), state

    def losses(self, logits: Any, y: Any, weights: Any) -> jax.Array:
        """On a graph, `y` is unknown wherever a node's parents do not all hold."""
        if self.outputs.are_exclusive:
            tree = self.outputs.hierarchy
            return _core.level_losses(logits, y, tree, weights=weights, smoothing=_SMOOTHING)
        losses = optax.sigmoid_binary_cross_entropy(logits, y).sum(axis=1, where=y >= 0)
        return (losses @ weights / weights.sum())[None]


class Tuning:
    """An encoder and its heads in the making. `items` has the text or picture of each row."""

    def __init__(self, part: OwnEmbeddings, heads: Heads, items: list[Any], task: Task) -> None:
        self.part, self.heads, self.task = part, heads, task
        encoder, is_text = part.encoder(is_fitting=True), part.kind == "text"
        size = _BATCH * (1 + (len(task.rows) > _MANY_ROWS))
        self.feed = (Texts if is_text else Pictures)(encoder, part.prefixed(items), size)
        self.epochs = task.epochs or _epochs(len(task.rows), size, self.feed.usual)

        # Rounded weights would round most small changes away again, so those that learn are exact.
        exact = task.encoder.options.open(part.kind, part.identity).params["blocks"]
        blocks = {place: exact[place] for place in range(part.lower, len(exact))}
        fixed = {place: encoder.params["blocks"][place] for place in range(part.lower)}
        state = {"encoder": encoder.params | {"blocks": fixed}, "mean": part.mean}
        if (protect := task.tuned_protect) == "auto":  # It was measured only on a small tree.
            is_small = settled(task.outputs, part.size, "auto", task.encoder)[1] == "logits"
            protect = "logits" if is_small else None
        trunk = Trunk(encoder, task.outputs, protect, _dtype())
        model = Model(trunk, {"blocks": blocks, "heads": _by_level(heads)}, state)

        rate = _TEXT_RATE if is_text else _PICTURE_RATE
        rate *= min(_USUAL_WEIGHTS / sum(a.size for a in named_arrays(blocks).values()), 1) ** 0.75
        rules = {"blocks": optax.adam(rate), "heads": optax.adam(_HEAD_RATE)}
        pace = optax.inject_hyperparams(optax.scale)(0.0)  # It may have to follow the clock.
        optimizer = optax.chain(optax.partition(rules, {name: name for name in rules}), pace)
        devices = jax.local_devices()
        self.placement = choose_placement(
            (devices[1:] and devices) or None, self.feed.shape[0], model
        )
        self.state = self.placement.place(
            initial_state(model, optimizer, len(model.params["heads"]))
        )
        self.step = make_step(model, optimizer, trunk.losses, "sum", 0, placement=self.placement)

        self._digest = hashlib.sha256(ascii((items, part.identity, protect)).encode())
        for array in heads.kernel, task.data.weights, task.outputs.node_truths(task.data.y).indices:
            self._digest.update(array.tobytes())
        self._saved: list[Path] = []

    def run(self, stage: str, epochs: list[Places], deadline: float, pace: float = 1.0) -> None:
        """Learn from the rows of each epoch, at a rate that rises and then falls to nothing."""
        plans = [planned for rows in epochs for planned in self.feed.plan(rows)]
        self._digest.update(np.concatenate(epochs).tobytes())
        done = self._resumed()
        countdown, share = Countdown(len(plans) - done, deadline), 1 - done / len(plans)
        saved_at = time.monotonic()
        with progress_bar(stage, len(plans) - done, shown=self.task.verbose) as bar:
            for batch in self.batches(plans, done):
                # Without a deadline, a run that has gone on gets the very same rates.
                left = share * countdown.left if deadline < math.inf else 1 - done / len(plans)
                rising = (1 - left + 0.5 / len(plans)) / _WARM_UP
                jax.block_until_ready(self.state.step)  # Or the clock would run ahead.
                self._set_pace(pace * min(rising, left / (1 - _WARM_UP)))
                self.state, done = self.step(self.state, batch), done + 1
                countdown.tick()
                bar.update()
                if not countdown.left:
                    break
                if time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                    self._save(done)
                    saved_at = time.monotonic()
        if self.state.tally.bad_step:
            name = self.part.identity["name"]
            raise FloatingPointError(f"Tuning {name} gave a loss of NaN. Name another encoder.")
        if done == len(plans) and self._saved:
            self._save(done)

    def result(self) -> tuple[OwnEmbeddings, Heads]:
        """The encoder and its heads as they are now."""
        params, outputs = jax.device_get(self.state.params), self.task.outputs
        kernel, bias = joined_heads(params["heads"]).values()
        if outputs.are_exclusive:
            parents = outputs.hierarchy.parents
            kernel, bias = sum_downward(kernel, parents), sum_downward(bias[None], parents)[0]
        heads = dataclasses.replace(self.heads, kernel=kernel, bias=bias)
        return self.part.tuned(params["blocks"]), heads

    def forget(self) -> None:
        """Delete what it would have gone on from, and what fits that never went on have left."""
        for path in self._saved:
            path.unlink(missing_ok=True)
        with contextlib.suppress(OSError, RuntimeError):
            for path in scratch_folder().iterdir():
                if time.time() - path.stat().st_mtime > _SECONDS_KEPT:
                    path.unlink()

    def batches(self, plans: list[Any], first: int) -> Iterator[Batch]:
        """What the `step` takes, from the `first` of these plans on."""
        data, outputs = self.task.data, self.task.outputs
        for number in range(first, len(plans)):
            x, rows = self.feed.batch(plans[number], (self.task.seed, number))
            y = data.y[np.where(rows < 0, rows[0], rows)]
            if not outputs.are_exclusive:
                y = cast(Sets, outputs).conditional(y, np.arange(len(outputs.nodes)))
            batch = Batch(x, y, data.weights[rows] * (rows >= 0))
            yield jax.device_put(batch, self.placement.by_rows)

    def _set_pace(self, pace: float) -> None:
        value = self.placement.replicate(np.float32(pace))
        self.state.optimizer[-1].hyperparams["step_size"] = value

    def _path(self) -> Path:
        return scratch_folder() / f"{self._digest.hexdigest()[:24]}.safetensors"

    def _flattened(self) -> tuple[list[Any], Any]:
        return jax.tree.flatten((self.state.params, self.state.optimizer))

    def _save(self, done: int) -> None:
        with contextlib.suppress(OSError, RuntimeError):  # Then an interruption costs more time.
            self._path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            WEIGHTS_FILE.write(self._path(), {"done": done}, named_arrays(self._flattened()[0]))
            self._saved.append(self._path())

    def _resumed(self) -> int:
        """How many steps of this run an interrupted fit has taken. The state is then its own."""
        try:
            description, arrays = WEIGHTS_FILE.read(self._path())
        except (OSError, RuntimeError, ValueError):
            return 0
        leaves = [arrays[str(place)] for place in range(len(arrays))]
        params, optimizer = self.placement.replicate(self._flattened()[1].unflatten(leaves))
        self.state = self.state._replace(params=params, optimizer=optimizer)
        self._saved.append(self._path())
        if self.task.verbose:
            say("Going on from where the same fit was interrupted.")
        return description["done"]


def _epochs(rows: int, batch_size: int, tokens_a_row: float) -> int:
    """More where rows are few, and on a CPU fewer where their texts are many and long."""
    wanted = np.clip(round(_FEW_STEPS * batch_size / rows), _EPOCHS, _MOST_EPOCHS)
    affordable = wanted if has_accelerator() else round(_MOST_TOKENS / max(tokens_a_row * rows, 1))
    return int(np.clip(affordable, 1, wanted))


def _by_level(heads: Heads) -> list[Params]:
    """Lex heads whose sums down the tree are these. A node starts as the mean of its children."""
    levels = [np.vstack([heads.kernel, heads.bias])]
    for parents in heads.outputs.hierarchy.parents[:0:-1] if heads.outputs.are_exclusive else ():
        starts = np.flatnonzero(np.diff(parents, prepend=-1))
        means = np.add.reduceat(levels[0], starts, axis=1) / np.bincount(parents).astype("f4")
        levels[:1] = means, levels[0] - means[:, parents]
    return [{"kernel": level[:-1], "bias": level[-1]} for level in levels]


def _dtype() -> Any:
    """bfloat16 where the hardware multiplies in it: on a TPU, and on a GPU since Ampere."""
    device = jax.local_devices()[0]
    generation = getattr(device, "compute_capability", "0").partition(".")[0]
    is_new_gpu = device.platform == "gpu" and generation.isdecimal() and int(generation) >= 8
    return jnp.bfloat16 if is_new_gpu or device.platform == "tpu" else jnp.float32
