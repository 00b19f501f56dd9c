"""CIFAR-10 from its official binary files: the archive, its folder, or the folder above."""

import gzip
import tarfile
import zlib
from pathlib import Path, PurePosixPath

import numpy as np

from experiments._data import Split

_ARCHIVE = "cifar-10-binary.tar.gz"
_FOLDER = "cifar-10-batches-bin"
_TRAIN_FILES = [f"data_batch_{number}.bin" for number in range(1, 6)]
_TEST_FILE = "test_batch.bin"
_FILES = [*_TRAIN_FILES, _TEST_FILE]
_RECORD = 1 + 3 * 32 * 32  # The class, then the red, green and blue planes.
_ROWS_PER_FILE = 10_000
_CLASSES = 10
_FIX = (
    f"Get {_ARCHIVE} from https://www.cs.toronto.edu/~kriz/cifar.html, and pass it as --data-dir."
)


def read_cifar10(location: Path) -> tuple[Split, Split]:
    """The training and the test split."""
    source = _locate(location)
    contents = _read_folder(source) if source.is_dir() else _read_archive(source)
    if missing := [name for name in _FILES if name not in contents]:
        raise FileNotFoundError(f"{source} lacks {', '.join(missing)}. {_FIX}")
    # A small copy is allowed, but one file shorter than the others was cut.
    size = min(max(map(len, contents.values())), _ROWS_PER_FILE * _RECORD)
    is_official = size == _ROWS_PER_FILE * _RECORD
    records = {}
    for name in _FILES:
        content = contents[name]
        if not content or len(content) % _RECORD or (is_official and len(content) != size):
            expected = f"{size:,}" if is_official else f"a multiple of {_RECORD:,}"
            raise ValueError(
                f"{name} in {source} is cut short or damaged: it has {len(content):,} bytes, "
                f"not {expected}. {_FIX}"
            )
        records[name] = np.frombuffer(content, np.uint8).reshape(-1, _RECORD)
        if records[name][:, 0].max() >= _CLASSES:
            raise ValueError(f"{name} in {source} is damaged: it has a class above 9. {_FIX}")
    train = np.concatenate([records[name] for name in _TRAIN_FILES])
    return _to_split(train), _to_split(records[_TEST_FILE])


def _locate(location: Path) -> Path:
    if not location.exists():
        raise FileNotFoundError(f"{location} does not exist. {_FIX}")
    if location.is_file():
        return location
    # Some programs unpack into a folder named after the archive, and some browsers unzip it.
    for folder in (location, location / _FOLDER, location / "cifar-10-binary" / _FOLDER):
        if any((folder / name).exists() for name in _FILES):
            return folder
    for archive in (location / _ARCHIVE, location / _ARCHIVE.removesuffix(".gz")):
        if archive.is_file():
            return archive
    others = ("cifar-10-batches-py", "cifar-10-python.tar.gz", "data_batch_1")
    if any((location / name).exists() for name in others):
        raise _pickled(location)
    raise FileNotFoundError(f"{location} holds neither {_FOLDER} nor {_ARCHIVE}. {_FIX}")


def _read_folder(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in _FILES if (folder / name).is_file()}


def _read_archive(archive: Path) -> dict[str, bytes]:
    contents = {}
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                name = PurePosixPath(member.name).name
                if name == "data_batch_1":
                    raise _pickled(archive)
                if name in _FILES and (file := tar.extractfile(member)):
                    contents[name] = file.read()
            tar.fileobj.read(-1)  # gzip compares its checksum only at the very end.
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile):
        raise ValueError(f"{archive} is cut short, damaged or not a tar archive. {_FIX}") from None
    return contents


def _pickled(location: Path) -> ValueError:
    return ValueError(
        f"{location} holds CIFAR's Python version, whose pickles could run code; "
        f"the binary version is needed. {_FIX}"
    )


def _to_split(records: np.ndarray) -> Split:
    images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return Split(np.ascontiguousarray(images), records[:, 0].astype(np.int32))
