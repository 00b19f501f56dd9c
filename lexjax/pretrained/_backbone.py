"""The network that an encoder's files describe."""

import os
import re

from lexjax._base import Option, OptionError
from lexjax.pretrained import _bert, _vit
from lexjax.pretrained._resnet import ResNet
from lexjax.pretrained._source import Source, locate

Backbone = _vit.VisionTransformer | ResNet | _bert.Bert

_WHAT_WORKS = (
    "For images it runs DINOv2, ViT and ResNet, such as facebook/dinov2-small. For texts it runs "
    "BERT (with MiniLM and E5), DistilBERT, MPNet, RoBERTa and XLM-RoBERTa, such as "
    "sentence-transformers/all-MiniLM-L6-v2."
)


def load_backbone(
    name_or_folder: str | os.PathLike[str], *, image_size: int | None = None
) -> Backbone:
    """A pretrained network as a Flax NNX module, to be trained on under `LexHeads`.

    `backbone.prepare(items)` makes one array of a list of images or texts, `backbone(array)` gives
    their features `[rows, backbone.width]`, and `backbone.blocks` lists its layers. There is no
    dropout, and batch norm's statistics stay fixed.

    Args:
        name_or_folder: "owner/name" or "owner/name@revision" on Hugging Face, or a folder with
            the same files.
        image_size: The side of the square that images are resized to; by default the publisher's.
    """
    source = locate(name_or_folder)
    backbone = build(source, image_size)
    if image_size is not None and backbone.kind == "text":
        raise OptionError(f"{source.name} encodes texts, so leave ", Option("image_size"), " out.")
    return backbone


def build(source: Source, image_size: int | None) -> Backbone:
    """The network with its weights. One for texts has no use for `image_size`."""
    config = source.read("config.json", required=True)
    try:
        family = config.get("model_type") or config.get("architecture", "")
        if config.get("auto_map"):
            raise NotImplementedError("code of its own")
        if family in _bert.LAYOUTS:
            return _bert.Bert(source)
        if family in _vit.LAYOUTS:
            return _vit.VisionTransformer(source, image_size)
        if re.fullmatch(r"resnet(18|34|50|101|152)?", family):
            return ResNet(source, image_size)
        raise NotImplementedError(f"the architecture {family!r}")
    except NotImplementedError as feature:
        raise ValueError(
            f"The encoder {source.name} uses {feature}, which lexjax does not run. {_WHAT_WORKS}"
        ) from None
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(
            f"The encoder {source.name} has a setting that is missing or of the wrong type "
            f"({error!r}). Use the JSON files that its publisher gives."
        ) from error
