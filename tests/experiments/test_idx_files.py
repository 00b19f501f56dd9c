import gzip

import numpy as np
import pytest

from experiments._data.idx_files import read_fashion_mnist
from tests.experiments.idx_files import CLASSES, IMAGES, idx, write_folder


@pytest.mark.parametrize(
    ("rename", "pack"),
    [
        ("{}.gz".format, gzip.compress),
        ("{}.gz".format, bytes),
        ("{}.gz".format, lambda content: gzip.compress(gzip.compress(content))),
        ("FashionMNIST/raw/{}".format, bytes),
        (lambda name: name.replace("-idx", ".idx"), bytes),
        (lambda name: f"{name}/{name}", bytes),
    ],
)
def test_the_files_as_programs_leave_them(tmp_path, rename, pack):
    train, test = read_fashion_mnist(write_folder(tmp_path, rename, pack))
    assert np.array_equal([train.images, test.images], IMAGES[..., None])
    assert np.array_equal([train.classes, test.classes], CLASSES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "lacks t10k-labels-idx1-ubyte.gz"),
        (b"", "not an IDX file of labels"),
        (b"<html>Not found</html>", "not an IDX file of labels"),
        (idx(IMAGES[0]), "not an IDX file of labels"),
        (gzip.compress(idx(CLASSES[0]))[:-4], "cut short"),
        (idx(CLASSES[0])[:-1], "19 bytes, not 20"),
        (idx(CLASSES[0, :5]), "12 images, but .* 5 labels"),
        (idx(CLASSES[0] + 1), "a class above 9"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_named(tmp_path, content, message):
    file = write_folder(tmp_path) / "t10k-labels-idx1-ubyte.gz"
    file.unlink() if content is None else file.write_bytes(content)
    with pytest.raises((ValueError, OSError), match=f"{message}.*--data-dir") as error:
        read_fashion_mnist(tmp_path)
    assert file.name in str(error.value)


def test_mnists_digits_are_not_taken_for_clothes(tmp_path):
    digits = [5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, 5851, 5949]
    images = write_folder(tmp_path) / "train-images-idx3-ubyte.gz"
    images.write_bytes(idx(np.zeros((60_000, 28, 28), np.uint8)))
    labels = tmp_path / "train-labels-idx1-ubyte.gz"
    labels.write_bytes(idx(np.arange(10, dtype=np.uint8).repeat(6_000)))
    assert len(read_fashion_mnist(labels)[0].classes) == 60_000
    labels.write_bytes(idx(np.arange(10, dtype=np.uint8).repeat(digits)))
    with pytest.raises(ValueError, match="MNIST's digits"):
        read_fashion_mnist(tmp_path)
