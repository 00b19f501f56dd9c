"""Hierarchical classification in JAX: fine levels that do not undo the coarse ones."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from lexjax._answers.calibration import calibrate
from lexjax._answers.coverage import coverage_curve
from lexjax._answers.metrics import evaluate
from lexjax._answers.predict import predict, top_paths
from lexjax._answers.probabilities import level_probabilities, probabilities
from lexjax._answers.temperature import apply_temperature, fit_temperature
from lexjax._core.alpha import Alpha
from lexjax._core.audit import audit
from lexjax._core.heads import init_heads, lex_heads
from lexjax._core.losses import level_losses
from lexjax._core.priority import lex_split, lex_value_and_grad
from lexjax._core.projection import project
from lexjax._core.transfer import transfer_heads
from lexjax._core.verify import verify
from lexjax._taxonomy.tree import Taxonomy

if TYPE_CHECKING:
    from lexjax import abstention, linen, nnx, training

__version__ = "0.1.0"

__all__ = [
    "Alpha",
    "Taxonomy",
    "abstention",
    "apply_temperature",
    "audit",
    "calibrate",
    "coverage_curve",
    "evaluate",
    "fit_temperature",
    "init_heads",
    "level_losses",
    "level_probabilities",
    "lex_heads",
    "lex_split",
    "lex_value_and_grad",
    "linen",
    "nnx",
    "predict",
    "probabilities",
    "project",
    "top_paths",
    "training",
    "transfer_heads",
    "verify",
]


def __getattr__(name: str) -> ModuleType:
    # The subpackages load on first use, since they bring in Flax, Orbax and scikit-learn.
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
