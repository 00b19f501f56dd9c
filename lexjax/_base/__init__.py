"""What every layer needs: errors and warnings, checks of arguments, and places to write.

`__init__.pyi` lists the names. Each loads on first use, so `lexjax --help` does not wait for NumPy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
