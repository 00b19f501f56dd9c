"""A small CIFAR-10 in the official layout."""

import shutil
from pathlib import Path

import numpy as np

NAMES = [f"data_batch_{number}.bin" for number in range(1, 6)] + ["test_batch.bin"]
IMAGES = np.random.default_rng(0).integers(256, size=(6, 4, 32, 32, 3), dtype=np.uint8)
CLASSES = np.arange(24).reshape(6, 4) % 10


def write_folder(parent):
    folder = parent / "cifar-10-batches-bin"
    folder.mkdir(parents=True)
    for name, images, classes in zip(NAMES, IMAGES, CLASSES.tolist(), strict=True):
        with (folder / name).open("wb") as file:
            for image, label in zip(images, classes, strict=True):
                file.write(bytes([label]) + b"".join(image[..., c].tobytes() for c in range(3)))
    (folder / "batches.meta.txt").write_text("\n".join("abcdefghij"))
    return folder


def write_archive(parent):
    folder = write_folder(parent)
    shutil.make_archive(parent / "cifar-10-binary", "gztar", parent, folder.name)
    shutil.rmtree(folder)
    return parent / "cifar-10-binary.tar.gz"


def assert_whole(train, test, first_class=0):
    assert np.array_equal(train.images, np.concatenate(IMAGES[:5]))
    assert np.array_equal(train.classes - first_class, CLASSES[:5].ravel())
    assert np.array_equal(test.images, IMAGES[5])
    assert np.array_equal(test.classes - first_class, CLASSES[5])


def write_cifar100(parent):
    """The same images as CIFAR-100's archive, under the classes 90 to 99."""
    folder = parent / "cifar-100-binary"
    folder.mkdir(parents=True)
    labels = np.stack([CLASSES // 5, CLASSES + 90], axis=-1).astype(np.uint8)
    records = np.concatenate([labels, np.moveaxis(IMAGES, 4, 2).reshape(6, 4, -1)], axis=-1)
    records[:5].tofile(folder / "train.bin")
    records[5].tofile(folder / "test.bin")
    for kind, count in (("coarse", 20), ("fine", 100)):
        (folder / f"{kind}_label_names.txt").write_text("\n".join(map(str, range(count))))
    return Path(shutil.make_archive(folder, "gztar", parent, folder.name))
