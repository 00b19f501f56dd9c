"""Hierarchical classification in JAX: fine levels that do not undo the coarse ones."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lexjax import abstention, linen, nnx, pretrained, training
    from lexjax._answers import evaluate_top_paths
    from lexjax._answers.calibration import calibrate
    from lexjax._answers.coverage import coverage_curve
    from lexjax._answers.metrics import evaluate
    from lexjax._answers.predict import predict, top_paths
    from lexjax._answers.probabilities import level_probabilities, probabilities
    from lexjax._answers.temperature import apply_temperature, fit_temperature
    from lexjax._core import (
        conditional_log_softmax,
        hierarchical_cross_entropy,
        soft_label_loss,
        true_gradients,
    )
    from lexjax._core.alpha import Alpha
    from lexjax._core.audit import audit
    from lexjax._core.heads import init_heads, lex_heads
    from lexjax._core.losses import level_losses
    from lexjax._core.priority import lex_split, lex_value_and_grad
    from lexjax._core.projection import project
    from lexjax._core.transfer import transfer_heads
    from lexjax._core.verify import verify
    from lexjax._estimator.classifier import LexClassifier
    from lexjax._taxonomy import Taxonomy

__version__ = "0.1.0"

__all__ = [
    "Alpha",
    "LexClassifier",
    "Taxonomy",
    "abstention",
    "apply_temperature",
    "audit",
    "calibrate",
    "conditional_log_softmax",
    "coverage_curve",
    "evaluate",
    "evaluate_top_paths",
    "fit_temperature",
    "hierarchical_cross_entropy",
    "init_heads",
    "level_losses",
    "level_probabilities",
    "lex_heads",
    "lex_split",
    "lex_value_and_grad",
    "linen",
    "nnx",
    "predict",
    "pretrained",
    "probabilities",
    "project",
    "soft_label_loss",
    "top_paths",
    "training",
    "transfer_heads",
    "true_gradients",
    "verify",
]

# Every name loads on first use, so that `lexjax --help` does not wait for JAX. The names that are
# not here are subpackages.
_MODULE_OF = {
    "evaluate_top_paths": "_answers",
    "true_gradients": "_core",
    "soft_label_loss": "_core",
    "hierarchical_cross_entropy": "_core",
    "conditional_log_softmax": "_core",
    "Alpha": "_core.alpha",
    "LexClassifier": "_estimator.classifier",
    "Taxonomy": "_taxonomy.tree",
    "apply_temperature": "_answers.temperature",
    "audit": "_core.audit",
    "calibrate": "_answers.calibration",
    "coverage_curve": "_answers.coverage",
    "evaluate": "_answers.metrics",
    "fit_temperature": "_answers.temperature",
    "init_heads": "_core.heads",
    "level_losses": "_core.losses",
    "level_probabilities": "_answers.probabilities",
    "lex_heads": "_core.heads",
    "lex_split": "_core.priority",
    "lex_value_and_grad": "_core.priority",
    "predict": "_answers.predict",
    "probabilities": "_answers.probabilities",
    "project": "_core.projection",
    "top_paths": "_answers.predict",
    "transfer_heads": "_core.transfer",
    "verify": "_core.verify",
}

if not TYPE_CHECKING:  # Seeing this, a type checker would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name in _MODULE_OF:
            globals()[name] = getattr(importlib.import_module(f"lexjax.{_MODULE_OF[name]}"), name)
            return globals()[name]
        if name in __all__:
            return importlib.import_module(f"lexjax.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
