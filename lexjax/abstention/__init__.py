"""Structured prediction with abstention: skip one doubtful node and still answer below it.

After Garcia et al., "Structured Output Learning with Abstention" (2018). Labels, scores and answers
are node vectors, `[rows, len(tax.nodes)]`, so a row may lie on several paths.
"""

from typing import TYPE_CHECKING, Any

from lexjax.abstention._dataset import Dataset, read_arff
from lexjax.abstention._decode import decode
from lexjax.abstention._losses import h_loss, ha_loss, reject_loss
from lexjax.abstention._vectors import node_paths, node_scores, node_vectors
from lexjax.abstention._weights import node_weights

if TYPE_CHECKING:
    from lexjax.abstention._estimator import AbstainingKernelRidge

__all__ = [
    "AbstainingKernelRidge",
    "Dataset",
    "decode",
    "h_loss",
    "ha_loss",
    "node_paths",
    "node_scores",
    "node_vectors",
    "node_weights",
    "read_arff",
    "reject_loss",
]


def __getattr__(name: str) -> Any:
    # The estimator loads on first use, since it brings in scikit-learn.
    if name == "AbstainingKernelRidge":
        from lexjax.abstention._estimator import AbstainingKernelRidge

        return AbstainingKernelRidge
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
