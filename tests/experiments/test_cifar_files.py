import pytest

from experiments._data.cifar_files import read_cifar10, read_cifar100
from tests.experiments.cifar_files import assert_whole, write_archive, write_cifar100, write_folder


@pytest.mark.parametrize("write", [write_folder, write_archive])
def test_the_archive_its_folder_or_the_folder_above(tmp_path, write):
    for location in (write(tmp_path), tmp_path):
        assert_whole(*read_cifar10(location))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.unlink(), "lacks data_batch_3.bin"),
        (lambda file: file.write_bytes(file.read_bytes()[:-1]), "data_batch_3.bin .* cut short"),
        (lambda file: file.write_bytes(b""), "data_batch_3.bin .* cut short"),
        (lambda file: file.write_bytes(b"\x0a" + file.read_bytes()[1:]), "a class above 9"),
        (lambda file: file.write_bytes(bytes(30_730_000)), "data_batch_1.bin .* not 30,730,000"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, damage, message):
    damage(write_folder(tmp_path) / "data_batch_3.bin")
    with pytest.raises((ValueError, OSError), match=f"{message}.*--data-dir"):
        read_cifar10(tmp_path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: content[:-4],
        lambda content: content[:30_000] + bytes([content[30_000] ^ 1]) + content[30_001:],
        lambda content: b"<html>Not found</html>",
    ],
)
def test_a_damaged_archive(tmp_path, damage):
    archive = write_archive(tmp_path)
    archive.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(ValueError, match="cut short, damaged or not a tar archive"):
        read_cifar10(archive)


def test_folders_without_the_binary_files(tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        read_cifar10(tmp_path / "typo")
    with pytest.raises(FileNotFoundError, match="holds neither"):
        read_cifar10(tmp_path)
    (tmp_path / "cifar-10-batches-py").mkdir()
    with pytest.raises(ValueError, match="the binary version is needed"):
        read_cifar10(tmp_path)


def test_cifar100_takes_the_fine_label_and_is_not_mistaken_for_cifar10(tmp_path):
    archive = write_cifar100(tmp_path)
    for location in (archive, tmp_path):
        assert_whole(*read_cifar100(location), first_class=90)
    with pytest.raises(FileNotFoundError, match=r"lacks data_batch_1.bin"):
        read_cifar10(archive)
    with pytest.raises(FileNotFoundError, match=r"lacks train.bin.*cifar-100-binary"):
        read_cifar100(write_archive(tmp_path))
