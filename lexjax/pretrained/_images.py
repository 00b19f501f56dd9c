"""Any picture as a person sees it: upright, in eight-bit RGB, on a white page."""

from __future__ import annotations

import contextlib
import io
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lexjax.pretrained._extra import require

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow hands these to other programs to draw, whatever the file is called.
_PROGRAM_FORMATS = ("EPS", "WMF")


class UnreadableImageError(ValueError):
    """An item that is no picture. `reason` says why, without naming the item."""

    def __init__(self, reason: str, path: object = None) -> None:
        super().__init__(f"Cannot read {path or 'an image'}: {reason}.")
        self.reason = reason


def read_image(item: Any, *, at_least: int | None = None) -> Image:
    """A path, a PIL image or an array of bytes as an upright RGB image; of several, the first.

    Args:
        item: The picture.
        at_least: Lets a JPEG file be decoded faster, at no less than this size.
    """
    pil = require("PIL.Image")
    path = image_path(item)
    try:
        with warnings.catch_warnings():
            # Pillow warns of odd metadata, and of sizes that cameras now reach. It refuses
            # twice that size by itself.
            warnings.simplefilter("ignore")
            if path is None:
                return _as_seen(item if isinstance(item, pil.Image) else _from_array(item))
            pil.init()
            with pil.open(path, formats=[f for f in pil.ID if f not in _PROGRAM_FORMATS]) as image:
                if at_least:
                    image.draft(None, (at_least, at_least))
                return _as_seen(image)
    except UnreadableImageError:
        raise
    except pil.DecompressionBombError:
        reason = f"it has more than {2 * pil.MAX_IMAGE_PIXELS:,} pixels; make it smaller"
    except pil.UnidentifiedImageError:
        is_heif = path is not None and path.suffix.lower() in (".heic", ".heif")
        reason = "HEIC is not read; convert it to JPEG" if is_heif else "it is not an image"
    except Exception as error:  # Each of Pillow's decoders fails in its own way.
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
    raise UnreadableImageError(reason, path)


def image_path(item: Any) -> Path | None:
    """The file that `item` names, or None if it is not a path."""
    if not isinstance(item, str | os.PathLike):
        return None
    # Unlike Path's methods, these take any string; and opening a pipe would wait for ever.
    path = os.path.expanduser(item)  # noqa: PTH111
    if not os.path.isfile(path):  # noqa: PTH113
        exists = os.path.exists(path)  # noqa: PTH110
        raise UnreadableImageError("it is not a file" if exists else "there is no such file", path)
    return Path(path)


def thumbnail(path: str | os.PathLike[str], size: int) -> bytes:
    """A JPEG of the image that fits in `size` × `size` pixels, with none of its metadata."""
    image = read_image(path, at_least=2 * size)
    image.thumbnail((size, size))
    image.info.clear()
    image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return jpeg.getvalue()


def _from_array(item: Any) -> Image:
    pixels = np.asarray(item)
    has_channels = pixels.ndim == 3 and pixels.shape[2] <= 4
    if pixels.dtype != np.uint8 or not (pixels.ndim == 2 or has_channels) or not pixels.size:
        got = f"{pixels.dtype} {list(pixels.shape)}" if pixels.ndim else f"{item!r:.40}"
        raise UnreadableImageError(
            f"it must be a path, a PIL image or uint8 [height, width, channels], but is {got}"
        )
    return require("PIL.Image").fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _as_seen(image: Image) -> Image:
    pil = require("PIL.Image")
    image.load()
    with contextlib.suppress(Exception):  # Damaged EXIF data is no reason to lose the picture.
        image = require("PIL.ImageOps").exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255, to nearly all white.
        image = pil.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = pil.alpha_composite(pil.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _eight_bits(grey: np.ndarray) -> np.ndarray:
    """White is 1 for reals, and for integers the top of the fewest bits, from 8, that hold them.

    A camera's 10 or 12 bits come in a type of 16 or 32. Values that fit neither are stretched.
    """
    is_real, grey = grey.dtype.kind == "f", np.nan_to_num(grey.astype(float), posinf=0, neginf=0)
    low, high = (
        0.0,
        1.0 if is_real else min(max(2 ** int(grey.max()).bit_length(), 2**8), 2**16) - 1,
    )
    if grey.min() < low or grey.max() > high:
        low, high = grey.min(), grey.max()
    return np.round((grey - low) * (255 / ((high - low) or 1))).astype(np.uint8)
