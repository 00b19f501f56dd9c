"""One trainer for any Flax model and Optax optimiser, with checkpoints that resume exactly."""

from lexjax.training._fit import fit
from lexjax.training._model import Model

__all__ = ["Model", "fit"]
