"""Fashion-MNIST from its official IDX files, gzipped or not."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from experiments._data.dataset import Split

# Where the authors' repository, Debian, Keras and torchvision keep the files.
_FOLDERS = (".", "data/fashion", "fashion", "fashion-mnist", "FashionMNIST/raw", "raw")
_CLASSES, _TRAINING_ROWS = 10, 60_000
_FIX = (
    "Get the four files from https://github.com/zalandoresearch/fashion-mnist, "
    "and pass their folder as --data-dir."
)


def read_fashion_mnist(location: Path) -> tuple[Split, Split]:
    """The training and the test split, from their folder, one above it, or one of its files."""
    if not location.exists():
        raise FileNotFoundError(f"{location} does not exist. {_FIX}")
    top = location.parent if location.is_file() else location
    folder = next((top / name for name in _FOLDERS if any((top / name).glob("*-ubyte*"))), top)
    train, test = _read_split(folder, "train"), _read_split(folder, "t10k")
    # MNIST's files have the same names and sizes, but not as many rows of each class.
    if len(train.classes) == _TRAINING_ROWS and np.ptp(np.bincount(train.classes)):
        raise ValueError(
            f"{folder} holds another data set, such as MNIST's digits: Fashion-MNIST has "
            f"6,000 training images of each class. {_FIX}"
        )
    return train, test


def _read_split(folder: Path, part: str) -> Split:
    image_file, label_file = _find(folder, f"{part}-images", 3), _find(folder, f"{part}-labels", 1)
    images, classes = _read_array(image_file, (28, 28)), _read_array(label_file, ())
    if len(images) != len(classes):
        raise ValueError(
            f"{image_file} has {len(images):,} images, but {label_file.name} has "
            f"{len(classes):,} labels. {_FIX}"
        )
    if classes.max() >= _CLASSES:
        raise ValueError(f"{label_file} is damaged: it has a class above 9. {_FIX}")
    return Split(images[..., None], classes.astype(np.int32))


def _find(folder: Path, stem: str, axes: int) -> Path:
    # Some programs unpack to a name with a dot, or into a folder named after the file.
    names = [f"{stem}{mark}idx{axes}-ubyte{end}" for end in (".gz", "") for mark in "-."]
    for place in (folder, folder / names[2]):
        for name in names:
            if (place / name).is_file():
                return place / name
    raise FileNotFoundError(f"{folder} lacks {names[0]}. {_FIX}")


def _read_array(file: Path, row_shape: tuple[int, ...]) -> NDArray[np.uint8]:
    content = file.read_bytes()
    try:
        while content.startswith(b"\x1f\x8b"):  # Browsers unzip, or zip again, and keep the name.
            content = gzip.decompress(content)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise ValueError(f"{file} is cut short or damaged. {_FIX}") from None
    axes = 1 + len(row_shape)
    start = 4 + 4 * axes  # The type and the number of axes, and then each one's length.
    shape = tuple(int.from_bytes(content[at : at + 4]) for at in range(4, start, 4))
    if content[:4] != bytes([0, 0, 8, axes]) or shape[1:] != row_shape or not shape[0]:
        kind = "28 × 28 images" if row_shape else "labels"
        raise ValueError(f"{file} is not an IDX file of {kind}. {_FIX}")
    if len(content) != start + math.prod(shape):
        raise ValueError(
            f"{file} is cut short or damaged: it has {len(content):,} bytes, "
            f"not {start + math.prod(shape):,}. {_FIX}"
        )
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)
