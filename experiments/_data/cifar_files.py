"""CIFAR from its official binary files: the archive, its folder, or the folder above."""

import gzip
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from experiments._data.dataset import Split

_PIXELS = 3 * 32 * 32  # After the labels come the red, green and blue planes.


class _Layout(NamedTuple):
    name: str
    folder: str
    rows: dict[str, int]  # Of each official file. The last is the test set.
    labels: int  # Bytes in a record, of which the last is the class.
    classes: int
    pickles: tuple[str, str]  # The Python version's folder, and a file in it.

    @property
    def archive(self) -> str:
        return f"{self.name}-binary.tar.gz"

    @property
    def fix(self) -> str:
        site = "https://www.cs.toronto.edu/~kriz/cifar.html"
        return f"Get {self.archive} from {site}, and pass it as --data-dir."


_CIFAR10 = _Layout(
    "cifar-10",
    "cifar-10-batches-bin",
    {**{f"data_batch_{number}.bin": 10_000 for number in range(1, 6)}, "test_batch.bin": 10_000},
    labels=1,
    classes=10,
    pickles=("cifar-10-batches-py", "data_batch_1"),
)
_CIFAR100 = _Layout(
    "cifar-100",
    "cifar-100-binary",
    {"train.bin": 50_000, "test.bin": 10_000},
    labels=2,
    classes=100,
    pickles=("cifar-100-python", "meta"),
)


def read_cifar10(location: Path) -> tuple[Split, Split]:
    """The training and the test split of CIFAR-10."""
    return _read(location, _CIFAR10)


def read_cifar100(location: Path) -> tuple[Split, Split]:
    """The training and the test split of CIFAR-100."""
    return _read(location, _CIFAR100)


def _read(location: Path, layout: _Layout) -> tuple[Split, Split]:
    source, fix, record = _locate(location, layout), layout.fix, layout.labels + _PIXELS
    contents = _read_folder(source, layout) if source.is_dir() else _read_archive(source, layout)
    if missing := [name for name in layout.rows if name not in contents]:
        raise FileNotFoundError(f"{source} lacks {', '.join(missing)}. {fix}")
    # A small copy is allowed, but a short file beside one of the official size was cut.
    is_official = any(len(contents[name]) >= rows * record for name, rows in layout.rows.items())
    files = []
    for name, rows in layout.rows.items():
        size = len(contents[name])
        if not size or size % record or (is_official and size != rows * record):
            expected = f"{rows * record:,}" if is_official else f"a multiple of {record:,}"
            raise ValueError(
                f"{name} in {source} is cut short or damaged: it has {size:,} bytes, "
                f"not {expected}. {fix}"
            )
        records = np.frombuffer(contents[name], np.uint8).reshape(-1, record)
        files.append(records[:, layout.labels - 1 :])
        if files[-1][:, 0].max() >= layout.classes:
            raise ValueError(
                f"{name} in {source} is damaged: it has a class above {layout.classes - 1}. {fix}"
            )
    return _to_split(np.concatenate(files[:-1])), _to_split(files[-1])


def _locate(location: Path, layout: _Layout) -> Path:
    if not location.exists():
        raise FileNotFoundError(f"{location} does not exist. {layout.fix}")
    if location.is_file():
        return location
    # Some programs unpack into a folder named after the archive, and some browsers unzip it.
    nested = location / f"{layout.name}-binary" / layout.folder
    for folder in (location, location / layout.folder, nested):
        if any((folder / name).exists() for name in layout.rows):
            return folder
    for archive in (location / layout.archive, location / layout.archive.removesuffix(".gz")):
        if archive.is_file():
            return archive
    others = (*layout.pickles, f"{layout.name}-python.tar.gz")
    if any((location / name).exists() for name in others):
        raise _pickled(location, layout)
    raise FileNotFoundError(
        f"{location} holds neither {layout.folder} nor {layout.archive}. {layout.fix}"
    )


def _read_folder(folder: Path, layout: _Layout) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in layout.rows if (folder / name).is_file()}


def _read_archive(archive: Path, layout: _Layout) -> dict[str, bytes]:
    contents = {}
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                name = PurePosixPath(member.name).name
                if name in layout.pickles:
                    raise _pickled(archive, layout)
                if name in layout.rows and (file := tar.extractfile(member)):
                    contents[name] = file.read()
            tar.fileobj.read(-1)  # gzip compares its checksum only at the very end.
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile):
        raise ValueError(
            f"{archive} is cut short, damaged or not a tar archive. {layout.fix}"
        ) from None
    return contents


def _pickled(location: Path, layout: _Layout) -> ValueError:
    return ValueError(
        f"{location} holds CIFAR's Python version, whose pickles could run code; "
        f"the binary version is needed. {layout.fix}"
    )


def _to_split(records: np.ndarray) -> Split:
    images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return Split(np.ascontiguousarray(images), records[:, 0].astype(np.int32))
