"""`LexClassifier`, the record that fitting leaves, and the model file.

`__init__.pyi` lists the names. Each loads on first use, so a command can skip scikit-learn.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
