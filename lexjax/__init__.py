"""Hierarchical classification in JAX: fine levels that do not undo the coarse ones."""

import lazy_loader as _lazy_loader

__version__ = "0.1.0"

# `__init__.pyi` lists the names. Each loads on first use, so `lexjax --help` does not wait for JAX.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
