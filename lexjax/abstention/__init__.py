"""Structured prediction with abstention: skip one doubtful node and still answer below it.

After Garcia et al., "Structured Output Learning with Abstention" (2018). Labels, scores and answers
are node vectors, `[rows, len(tax.nodes)]`, so a row may lie on several paths.
"""

import lazy_loader as _lazy_loader

# `__init__.pyi` lists the names. Each loads on first use, since one brings in scikit-learn.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
