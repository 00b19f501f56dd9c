"""Items as batches of a few fixed shapes, so that little is compiled.

On a given device an item's own length decides its batch's shape, so its vector does not depend on
the other items.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import jax
import numpy as np

from lexjax.pretrained._bert import padded
from lexjax.pretrained._images import UnreadableImageError
from lexjax.pretrained._pixels import Framing
from lexjax.pretrained._tokens import Reading

Batch = tuple[list[bytes], np.ndarray]  # Keys, and at least as many rows.

# Batches of this size stay in a CPU's caches. An accelerator takes one for each GiB of its memory.
_PIXELS_PER_BATCH, _TOKENS_PER_BATCH = 4 * 224**2, 1024
_MOST_AT_ONCE = 32
_TEXTS_AT_ONCE = 16_384
_SHORTEST = 16


def image_batches(
    framing: Framing, images: Mapping[bytes, Any], on_problem: Callable[[bytes, str], None]
) -> Iterator[Batch]:
    """Batches of the images that can be read, each decoded only when its turn comes."""

    def rows() -> Iterator[tuple[bytes, np.ndarray]]:
        for key, image in images.items():
            try:
                yield key, framing(image)
            except UnreadableImageError as error:
                on_problem(key, error.reason)

    pixels = max(framing.size**2, _PIXELS_PER_BATCH // 32)  # At most 32 small images on a CPU.
    return _stacked(rows(), _scale() * _PIXELS_PER_BATCH // pixels or 1)


def text_batches(reading: Reading, texts: Mapping[bytes, str]) -> Iterator[Batch]:
    """Batches of texts of like length, padded to a power of two."""
    for chunk in _chunks(texts, _TEXTS_AT_ONCE):
        by_length = defaultdict(list)
        for key, tokens in zip(chunk, reading([texts[key] for key in chunk]), strict=True):
            length = min(max(2 ** (len(tokens) - 1).bit_length(), _SHORTEST), reading.length)
            by_length[length].append((key, padded(tokens, length)))
        for length, rows in by_length.items():
            yield from _stacked(rows, _scale() * _TOKENS_PER_BATCH // length or 1)


def _scale() -> int:
    """How many of a CPU's batches make one here. All memory counts, so that it does not vary."""
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0)  # A CPU has none.
    return min(2 ** max(memory.bit_length() - 31, 0), _MOST_AT_ONCE)


def _stacked(rows: Iterable[tuple[bytes, np.ndarray]], size: int) -> Iterator[Batch]:
    for chunk in _chunks(rows, size):
        keys, arrays = zip(*chunk, strict=True)
        yield list(keys), np.stack(arrays + arrays[:1] * (size - len(arrays)))


def _chunks(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    items = iter(items)
    while chunk := list(islice(items, size)):
        yield chunk
