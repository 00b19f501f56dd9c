"""From logits to probabilities, answers and metrics.

`__init__.pyi` lists the names. Each loads on first use, so work on the host loads no JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
