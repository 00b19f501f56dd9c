"""A small CIFAR-10 in the official layout."""

import shutil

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


def assert_whole(train, test):
    assert np.array_equal(train.images, np.concatenate(IMAGES[:5]))
    assert np.array_equal(train.classes, CLASSES[:5].ravel())
    assert np.array_equal(test.images, IMAGES[5])
    assert np.array_equal(test.classes, CLASSES[5])
