"""Arrays and a JSON description in one safetensors file, with a version and a checksum."""

import hashlib
import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray
from safetensors.numpy import save_file

from lexjax._base import atomic_path

FORMAT, VERSION = "lexjax-classifier", 1

File = str | os.PathLike[str]
Arrays = dict[str, NDArray[Any]]

_DESCRIPTION = "description"  # As bytes among the arrays, since a header's length is limited.
_LONGEST_HEADER = 2**24


def write(path: File, description: dict[str, Any], arrays: Arrays) -> None:
    """Write the file, whole or not at all."""
    text = np.frombuffer(json.dumps(description).encode(), np.uint8)
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    arrays[_DESCRIPTION] = text
    metadata = {"format": FORMAT, "format_version": str(VERSION), "checksum": _checksum(arrays)}
    with atomic_path(path) as partial:
        try:
            if partial.is_file():
                save_file(arrays, partial, metadata)
            else:  # safetensors would put a file in the place of a pipe.
                partial.write_bytes(safetensors.numpy.save(arrays, metadata))
        except safetensors.SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from None


def read(path: File) -> tuple[dict[str, Any], Arrays]:
    """What `write` was given. Nothing in the file is run."""
    path = Path(path).expanduser()
    with path.open("rb") as raw:
        try:
            with safetensors.safe_open(path, "numpy") as file:
                metadata = file.metadata() or {}
                _check_format(path, metadata)
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (safetensors.SafetensorError, TypeError):
            raise _unreadable(path, raw.read(_LONGEST_HEADER)) from None
    if metadata.get("checksum") != _checksum(arrays):
        raise _altered(path)
    return json.loads(arrays.pop(_DESCRIPTION).tobytes()), arrays


def _checksum(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.ravel().view(np.uint8).data)
    return digest.hexdigest()


def _check_format(path: Path, metadata: dict[str, str]) -> None:
    version = metadata.get("format_version", "")
    if metadata.get("format") != FORMAT:
        raise _altered(path) if "checksum" in metadata and version else _foreign(path)
    if version.isdecimal() and int(version) > VERSION:
        raise ValueError(
            f"{path} is from a newer lexjax: its format is version {version}, and this one reads "
            f"up to {VERSION}. Upgrade lexjax."
        )
    if version != str(VERSION):
        raise _altered(path)


def _unreadable(path: Path, start: bytes) -> ValueError:
    """Tell why safetensors refused a file from its `start`: a length, then a JSON header."""
    length, header = int.from_bytes(start[:8], "little"), start[8:]
    size, is_ours = path.stat().st_size, FORMAT.encode() in header or b"format_version" in header
    try:
        entries, end = json.JSONDecoder().raw_decode(header.decode("latin-1"))
        spans = [entry["data_offsets"] for name, entry in entries.items() if name != "__metadata__"]
        is_padded = length == end + -end % 8
        is_cut = is_padded and size < 8 + length + max(stop for _, stop in spans)
        is_cut &= is_ours and _spans_fit_shapes(entries)
    except (ValueError, KeyError, TypeError, AttributeError):
        is_cut = size < 8 + length < _LONGEST_HEADER and b'{"'.startswith(header[:2])
    if is_cut:
        return ValueError(f"{path} is cut short, at {size:,} bytes. Copy or download it again.")
    return _altered(path) if is_ours else _foreign(path)


def _spans_fit_shapes(entries: dict[str, Any]) -> bool:
    """Whether the header agrees with itself, which one with an altered offset would not."""
    return all(
        8 * (entry["data_offsets"][1] - entry["data_offsets"][0])
        == math.prod(entry["shape"]) * int(entry["dtype"].lstrip("FIUBOL") or 8)
        for name, entry in entries.items()
        if name != "__metadata__"
    )


def _altered(path: Path) -> ValueError:
    return ValueError(
        f"{path} is damaged: it was altered after it was saved, and fails its checksum. Copy it "
        "again, or fit the model again."
    )


def _foreign(path: Path) -> ValueError:
    return ValueError(
        f"{path} is not a lexjax model file. Pass one from `lexjax fit` or LexClassifier.save."
    )
