"""The projection, heads, losses and Alpha numbers. Pure JAX.

`__init__.pyi` lists the names. Each loads on first use, so the few that need no JAX load none.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
