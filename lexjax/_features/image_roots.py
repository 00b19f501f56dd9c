"""The folders in which a string may name a picture.

A string may come from a stranger's table or request, so it is no permission to read any file.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lexjax._base import File, Option, OptionError
from lexjax._features.inputs import Column, Data
from lexjax._features.kinds import Kind


def check_inside(cells: Iterable[tuple[Any, Any]], roots: Sequence[File], *, here: bool) -> None:
    """Refuse a string that leads out of all `roots`, whether or not such a file exists.

    Args:
        cells: Each row's number and cell. A `Path` comes from a program, and may lead anywhere.
        roots: The folders.
        here: Whether the working folder is one too.
    """
    allowed = [_real(root) for root in roots] + _unless_everything(Path.cwd()) * here
    for row, cell in cells:
        is_path = isinstance(cell, str) and cell.strip()
        if is_path and not any(map(_real(cell).is_relative_to, allowed)):
            raise OptionError(
                f"Row {row} names the picture {cell!r:.100}, which lies outside the folder of the "
                "pictures. If it may be read, name a folder that holds it with ",
                Option("image_root"),
                ".",
            )


def common_folder(x: Data, kinds: Mapping[Column, Kind]) -> list[Path]:
    """The deepest folder that holds all pictures that `x` names, if they have one."""
    cells = (cell for name in kinds if kinds[name] == "image" for cell in x[name])
    paths = (cell for cell in cells if isinstance(cell, str | os.PathLike) and str(cell).strip())
    try:
        return _unless_everything(Path(os.path.commonpath({_real(path).parent for path in paths})))
    except ValueError:  # There are none, or they lie on several drives.
        return []


def _unless_everything(folder: Path) -> list[Path]:
    return [folder] if folder != folder.parent else []


def _real(path: File) -> Path:
    # Unlike pathlib, os.path takes an unknown user's ~ and a loop of links.
    return Path(os.path.realpath(os.path.expanduser(path).replace("\0", "")))  # noqa: PTH111
