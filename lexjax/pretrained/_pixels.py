"""From a picture to a network's input, as its publisher's files prescribe."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from flax import nnx
from jaxtyping import Array, Float, UInt8

from lexjax._base import Option, OptionError, check_count
from lexjax.pretrained._images import read_image
from lexjax.pretrained._source import Source

# Attention's memory grows with the fourth power of the size.
_SIZES = range(16, 1025)
_MOST_ELONGATED = 32
_PILLOW_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3}


@dataclasses.dataclass(frozen=True)
class Framing:
    """How pictures are resized, cropped and normalised.

    Attributes:
        size: The side of the square that the network sees.
        kept: The share of the shorter side that the central square keeps; None squeezes the
            whole picture into the square.
        resample: The number of Pillow's filter.
        mean: Subtracted from each channel's bytes.
        std: Then divides them.
        rounded: Halves an odd margin: transformers rounds down, and timm to even.
    """

    size: int
    kept: float | None
    resample: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    rounded: Callable[[np.ndarray], np.ndarray] = np.floor

    def __call__(self, item: Any) -> UInt8[np.ndarray, "size size 3"]:
        image = read_image(item)
        if self.kept is None:
            return np.asarray(image.resize((self.size, self.size), self.resample))
        # The ends of a strip would be cropped anyway, but only after growing to gigabytes.
        image = self._centre(image, np.minimum(image.size, _MOST_ELONGATED * min(image.size)))
        short = int(self.size / self.kept + 1e-6)
        width, height = (short * side // min(image.size) for side in image.size)
        return np.asarray(self._centre(image.resize((width, height), self.resample), self.size))

    def settings(self) -> dict[str, object]:
        """What the publisher's files decide."""
        return {"kept": self.kept, "resample": self.resample, "mean": self.mean, "std": self.std}

    def _centre(self, image: Any, sides: int | np.ndarray) -> Any:
        corner = self.rounded(np.subtract(image.size, sides) / 2).astype(int)
        return image.crop((*corner, *(corner + sides)))


class ImageBackbone(nnx.Module):
    """What the image networks share. They take bytes, which keeps a training set small."""

    kind = "image"
    framing: Framing
    width: int

    def prepare(self, images: Iterable[Any]) -> UInt8[np.ndarray, "rows size size 3"]:
        """The input for these paths, PIL images or arrays of bytes, each of any size."""
        if isinstance(images, str) or not (rows := [self.framing(image) for image in images]):
            raise ValueError(f"`images` must be a list of one or more images; got {images!r:.60}.")
        return np.stack(rows)

    def _normalised(self, pixels: Array) -> Float[Array, "rows size size 3"]:
        size = self.framing.size
        if pixels.shape[1:] != (size, size, 3) or pixels.dtype != np.uint8:
            raise ValueError(
                f"The backbone takes uint8 [rows, {size}, {size}, 3], but got {pixels.dtype} "
                f"{list(pixels.shape)}. Pass the result of its `prepare`."
            )
        mean, std = np.array([self.framing.mean, self.framing.std], np.float32)[:, None, None, None]
        return (pixels.astype(np.float32) - mean) / std


def read_framing(source: Source, image_size: int | None) -> Framing:
    """The publisher's framing, scaled to `image_size` if there is one."""
    config = source.read("config.json")
    if config.get("num_channels", 3) != 3:
        raise NotImplementedError("images that are not RGB")
    if "pretrained_cfg" in config:
        framing = _timm_framing(config["pretrained_cfg"])
    else:
        settings = source.read("preprocessor_config.json", required=True)
        framing = _transformers_framing(settings, config["model_type"])
    if image_size is None:
        return framing
    check_count("image_size", image_size, least=_SIZES[0], meaning="a number of pixels")
    if image_size not in _SIZES:
        raise OptionError(Option("image_size"), f" must be at most {_SIZES[-1]}; got {image_size}.")
    return dataclasses.replace(framing, size=int(image_size))


def _timm_framing(settings: dict[str, Any]) -> Framing:
    if settings.get("crop_mode", "center") != "center":
        raise NotImplementedError(f"the crop mode {settings['crop_mode']}")
    mean, std = (_channels(settings[name], 255) for name in ("mean", "std"))
    resample = _PILLOW_FILTERS[settings["interpolation"]]
    return Framing(settings["input_size"][-1], settings["crop_pct"], resample, mean, std, np.round)


def _transformers_framing(settings: dict[str, Any], family: str) -> Framing:
    size, kept = _side(settings["size"]), None
    if settings.get("do_center_crop"):
        resized, size = size, _side(settings["crop_size"])
        is_bare = isinstance(settings["size"], int)  # Which ViT's processor takes for a square.
        squeezes = family == "vit" if is_bare else "height" in settings["size"]
        if size > resized or (squeezes and size < resized):
            raise NotImplementedError("an unusual way of cropping")
        kept = None if squeezes else size / resized
    elif family == "resnet" and size < 384:  # The rule of the processor that ResNets name.
        kept = settings.get("crop_pct") or 0.875
    scale = 1 / settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    mean, std = 0.0, 1.0
    if settings.get("do_normalize", True):
        mean, std = settings["image_mean"], settings["image_std"]
    resample = settings.get("resample", _PILLOW_FILTERS["bilinear"])
    return Framing(size, kept, resample, _channels(mean, scale), _channels(std, scale))


def _side(size: int | dict[str, int]) -> int:
    if isinstance(size, int):
        return size
    if size.get("height") != size.get("width"):
        raise NotImplementedError("images that are not square")
    return size.get("shortest_edge") or size["height"]


def _channels(values: Any, scale: float) -> tuple[float, ...]:
    return tuple(round(float(value) * scale, 6) for value in np.broadcast_to(values, 3))
