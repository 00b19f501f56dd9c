"""Several labels a row, on a graph in which a node may have several parents."""

import lazy_loader as _lazy_loader

# Names load on first use, so the pure functions need neither Flax nor scikit-learn.
__getattr__, __dir__, _ = _lazy_loader.attach_stub(__name__, __file__)

__all__ = [
    "Graph",
    "MultiLabelClassifier",
    "calibrate",
    "evaluate",
    "init_heads",
    "level_losses",
    "lex_heads",
    "linen",
    "nnx",
    "predict",
    "probabilities",
]
