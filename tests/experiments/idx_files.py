"""A small Fashion-MNIST in the official layout."""

import gzip
import struct

import numpy as np

IMAGES = np.random.default_rng(0).integers(256, size=(2, 12, 28, 28), dtype=np.uint8)
CLASSES = (np.arange(24, dtype=np.uint8) % 10).reshape(2, 12)


def idx(array):
    return struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


def write_folder(folder, rename=lambda name: f"{name}.gz", pack=gzip.compress):
    for part, images, classes in zip(("train", "t10k"), IMAGES, CLASSES, strict=True):
        for kind, array in (("images-idx3", images), ("labels-idx1", classes)):
            file = folder / rename(f"{part}-{kind}-ubyte")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(pack(idx(array)))
    return folder
