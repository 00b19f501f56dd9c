"""The libraries that only the `ontology` extra brings, imported when they are needed."""

import importlib
from typing import Any


def require(module: str) -> Any:
    """Import `module`, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"OBO and SKOS files need lexjax's `ontology` extra ({error}). "
            "In the clone of lexjax, run: pip install '.[ontology]'"
        ) from None
