"""A model's scores, as a table of text or as one HTML page that has no script and loads nothing.

`__init__.pyi` lists the names. Each loads on first use, so only a page loads Jinja.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
