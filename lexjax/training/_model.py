"""A network as a pure function and its arrays, whichever library it was written in."""

from __future__ import annotations

import dataclasses
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import Array

from lexjax._base import WEIGHTS_FILE, check_count
from lexjax.training._arrays import filled, named_arrays, named_types
from lexjax.training._feed import ahead
from lexjax.training._rows import as_rows, take

if TYPE_CHECKING:  # Flax is slow to load, so each function that needs it imports it.
    from flax import linen, nnx


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class Model:
    """What `fit` trains and returns. Make one with `from_nnx` or `from_linen`, or by hand.

    Attributes:
        apply: The pure function `apply(params, state, x, *, train, key) -> (outputs, state)`.
            `key` is a fresh random key in training, and None otherwise.
        params: The arrays that the optimiser updates.
        state: Every other array, such as batch norm's running statistics.
    """

    apply: Callable[..., tuple[Any, Any]] = dataclasses.field(metadata={"static": True})
    params: Any
    state: Any = None

    @classmethod
    def from_nnx(cls, module: nnx.Module, *, wrt: Any = None) -> Model:
        """Wrap an NNX module, and leave the module as it is.

        Training runs it after `module.train()`, and prediction after `module.eval()`. If its
        `__call__` takes `rngs`, that is set. To copy trained weights back, call
        `nnx.update(module, model.params, model.state)`.

        Args:
            module: Maps a batch to the logits of each level.
            wrt: An NNX filter for the variables to train, by default `nnx.Param`. The rest stay
                frozen.
        """
        from flax import nnx

        if not isinstance(module, nnx.Module):
            raise TypeError(
                f"`module` must be an instance of nnx.Module; got {module!r:.60}. "
                "For a Linen module, use Model.from_linen."
            )
        wrt = nnx.Param if wrt is None else wrt
        # Splitting once keeps the walk over the module out of the loop, where it would dominate.
        copy, graphs = nnx.clone(module), {}
        for train, set_mode in ((True, copy.train), (False, copy.eval)):
            set_mode()
            graphs[train] = nnx.graphdef(copy)
        params, state = nnx.state(copy, wrt, ...)

        def apply(params: Any, state: Any, x: Any, *, train: bool, key: Array | None) -> Any:
            merged = nnx.merge(graphs[train], params, state, copy=True)
            outputs = merged(x, **_mode_arguments(merged, train), **_rngs_argument(merged, key))
            after = nnx.state(merged, wrt, ...)[1]
            flat = _without_sown(*(dict(nnx.to_flat_state(each)) for each in (state, after)))
            return outputs, nnx.from_flat_state(flat)

        return cls(apply, params, state)

    @classmethod
    def from_linen(cls, module: linen.Module, variables: Mapping[str, Any]) -> Model:
        """Wrap a Linen module and the result of its `init`.

        If its `__call__` takes `train`, `training`, `is_training` or `deterministic`, that is set.
        The trained variables are `{"params": model.params, **model.state}`.
        """
        from flax.core import unfreeze

        if not isinstance(variables, Mapping) or "params" not in variables:
            raise TypeError('`variables` must hold "params". Pass the whole result of module.init.')
        state = {name: value for name, value in variables.items() if name != "params"}

        def apply(params: Any, state: Any, x: Any, *, train: bool, key: Array | None) -> Any:
            outputs, changed = module.apply(
                {"params": params, **state},
                x,
                # Linen draws any stream that it lacks, such as "dropout", from "params".
                rngs=None if key is None else {"params": key},
                mutable=list(state),
                **_mode_arguments(module, train),
            )
            return outputs, _without_sown(state, changed)

        return cls(apply, variables["params"], unfreeze(state))

    def __call__(self, x: Any, *, batch_size: int = 512) -> Any:
        """The outputs for all rows of `x` as NumPy arrays, with dropout and the like turned off."""
        check_count("batch_size", batch_size)
        x, rows = as_rows(x, "x")
        size = min(batch_size, rows)
        outputs = (
            # The last batch wraps around, to keep the shape that was compiled.
            _predict(self, take(x, np.arange(start, start + size) % rows))
            for start in range(0, rows, size)
        )
        batches = [jax.device_get(batch) for batch in ahead(outputs)]
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:rows], *batches)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `params` and `state` to one safetensors file with a checksum, for `load`.

        An earlier file at `path` is replaced only once the new one is whole.
        """
        arrays = {
            # safetensors cannot read float8 or int4 into NumPy, so those are stored as bytes.
            name: array.view(np.uint8) if array.itemsize == 1 < array.dtype.isbuiltin else array
            for name, array in named_arrays(self).items()
        }
        WEIGHTS_FILE.write(path, {"arrays": named_types(self)}, arrays)

    def load(self, path: str | os.PathLike[str]) -> Model:
        """This network with the weights that `save` wrote. This model is left as it is.

        Raises:
            ValueError: The file is damaged, or holds the weights of another network.
        """
        description, arrays = WEIGHTS_FILE.read(path)
        stored, own = description["arrays"], named_types(self)
        if names := [name for name in {**own, **stored} if stored.get(name) != own.get(name)]:
            there, here = (types.get(names[0], "missing") for types in (stored, own))
            raise ValueError(
                f"{path} holds the weights of another network: {names[0]} is {there} in the "
                f"file, and {here} in this model (arrays that differ: {len(names)}). Build the "
                "model as it was built for training, with the same layers, sizes and taxonomy."
            )
        return filled(self, arrays)

    def export(
        self,
        x: Any,
        *,
        then: Callable[[Any], Any] | None = None,
        platforms: Sequence[str] | None = None,
    ) -> jax.export.Exported:
        """The prediction function with its weights, for any number of rows, from `jax.export`.

        Its `serialize()` gives bytes that `jax.export.deserialize` runs without lexjax or Flax.

        Args:
            x: Example rows, which fix the type of the input and every axis but the first.
            then: A JAX function to apply to the outputs, such as one that calls `probabilities`.
            platforms: Any of "cpu", "cuda", "rocm" and "tpu"; by default the one in use.
        """
        (rows,) = jax.export.symbolic_shape("rows")
        example = jax.eval_shape(lambda x: x, take(as_rows(x, "x")[0], np.arange(1)))
        shapes = jax.tree.map(
            lambda a: jax.ShapeDtypeStruct((rows, *a.shape[1:]), a.dtype), example
        )

        def predict(x: Any) -> Any:
            outputs = _predict(self, x)
            return outputs if then is None else then(outputs)

        return jax.export.export(jax.jit(predict), platforms=platforms)(shapes)

    def __repr__(self) -> str:
        return f"Model({sum(np.size(leaf) for leaf in jax.tree.leaves(self.params)):,} parameters)"


@jax.jit
def _predict(model: Model, x: Any) -> Any:
    return model.apply(model.params, model.state, x, train=False, key=None)[0]


def _without_sown(before: Mapping[Any, Any], after: Mapping[Any, Any]) -> dict[Any, Any]:
    """`after`, but for what `sow` added or made grow, so that every step has the same state."""
    layout: Any = jax.tree.structure
    return {
        name: after[name] if layout(after[name]) == layout(old) else old
        for name, old in before.items()
    }


def _rngs_argument(module: Callable[..., Any], key: Array | None) -> dict[str, nnx.Rngs]:
    from flax import nnx

    rngs = inspect.signature(type(module).__call__).parameters.get("rngs")
    if rngs is None or (key is None and rngs.default is not rngs.empty):
        return {}
    return {"rngs": nnx.Rngs(0 if key is None else key)}


def _mode_arguments(module: Callable[..., Any], train: bool) -> dict[str, Any]:
    modes = {"train": train, "training": train, "is_training": train, "deterministic": not train}
    accepted = inspect.signature(type(module).__call__).parameters
    return {name: value for name, value in modes.items() if name in accepted}
