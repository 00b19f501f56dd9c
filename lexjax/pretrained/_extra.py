"""The libraries that only the `pretrained` extra brings, imported when they are needed."""

import importlib
from typing import Any


def require(module: str) -> Any:
    """Import `module`, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"Images and pretrained encoders need lexjax's `pretrained` extra ({error}). "
            "In the clone of lexjax, run: pip install '.[pretrained]'"
        ) from None
