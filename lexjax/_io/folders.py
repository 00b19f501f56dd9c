"""The pictures in nested folders: photos/animal/pet/cat/1.jpg is animal > pet > cat."""

import os
import unicodedata
from collections import deque
from pathlib import Path

# Pillow reads HEIC only with a plug-in. Such files count as images so that they are reported.
_NAMES = "avif bmp gif heic heif jfif jp2 jpe jpeg jpg pbm pgm png pnm ppm tif tiff webp"
IMAGE_SUFFIXES = frozenset(f".{name}" for name in _NAMES.split())
Label = tuple[str, ...]

# What systems leave in folders. Nobody put it there, so nobody needs to be told of it.
_LITTER = {".ds_store", "thumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"}


def scan_folder(root: str | os.PathLike[str]) -> tuple[list[Path], list[Label], dict[Path, str]]:
    """The image files, sorted; the folders that lead to each; and why others were passed over."""
    root = Path(root).expanduser()
    if not root.is_dir():
        raise ValueError(f"{root} is not a folder." if root.exists() else f"{root} does not exist.")
    files, skipped = [], {}
    # A link to a folder above the root would bring in all its neighbours.
    seen = set(root.resolve().parents)
    waiting = deque([root])
    while waiting:
        folder = waiting.popleft()
        if (target := folder.resolve()) in seen:
            skipped[folder] = "a link back, or to a folder that is already read"
            continue
        seen.add(target)
        try:
            entries = sorted(folder.iterdir())
        except OSError as error:
            skipped[folder] = error.strerror or "cannot be opened"
            continue
        for entry in entries:
            if entry.name.lower() in _LITTER or entry.name.startswith("._"):
                continue
            if entry.name.startswith("."):
                skipped[entry] = "hidden"
            elif os.path.isdir(entry):  # noqa: PTH112, since Path.is_dir can raise.
                # Links wait, so that a folder with two names is read under its own.
                (waiting.append if entry.is_symlink() else waiting.appendleft)(entry)
            elif entry.suffix.lower() in IMAGE_SUFFIXES:
                files.append(entry)
            else:
                skipped[entry] = "not named as an image"
    files.sort(key=lambda file: (_label(file, root), file.name))
    if not files:
        raise ValueError(
            f"{root} holds no images. Put files such as .jpg or .png in a folder for each class, "
            f"as in {root / 'animal' / 'cat' / '1.jpg'}."
        )
    return files, [_label(file, root) for file in files], dict(sorted(skipped.items()))


def _label(file: Path, root: Path) -> Label:
    return tuple(map(_class_name, file.relative_to(root).parts[:-1]))


def _class_name(folder: str) -> str:
    try:
        folder.encode()
    except UnicodeEncodeError:  # A name from an archive that was made on Windows.
        folder = os.fsencode(folder).decode("cp1252", "replace")
    # macOS stores é as two characters, and keyboards type it as one.
    return unicodedata.normalize("NFC", folder).strip() or folder
