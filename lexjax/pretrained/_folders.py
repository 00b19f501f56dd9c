"""Nested folders as a labelled data set: photos/animal/pet/cat/1.jpg is animal > pet > cat."""

import os
from pathlib import Path

from lexjax._base import warn
from lexjax._io import scan_folder

_NAMED_IN_A_WARNING = 5


def read_folder(root: str | os.PathLike[str]) -> tuple[list[Path], list[tuple[str, ...]]]:
    """The image files below `root`, sorted, and for each the folders that lead to it.

    An image in an inner folder has a short label, and one in `root` itself the label `()`. Links
    are followed, and each folder is read once. A warning names whatever was passed over.
    """
    files, labels, skipped = scan_folder(root)
    if skipped:
        named = [f"{path} ({reason})" for path, reason in skipped.items()][:_NAMED_IN_A_WARNING]
        more = ", ..." if len(skipped) > len(named) else ""
        warn(f"Passed over {len(skipped):,}: {', '.join(named)}{more}")
    return files, labels
