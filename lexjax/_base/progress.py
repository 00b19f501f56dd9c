"""A bar for a stage of long work."""

import sys

from tqdm.auto import tqdm

_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left"


def is_watched() -> bool:
    """Whether progress goes to a terminal or a notebook, and not to a file."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


def progress_bar(stage: str, total: int, *, shown: bool) -> tqdm:
    """A bar with the time left. In a file it adds a line only now and then."""
    interval = 0.1 if is_watched() else 10.0
    return tqdm(
        desc=stage, total=total, disable=not shown, mininterval=interval, bar_format=_FORMAT
    )
