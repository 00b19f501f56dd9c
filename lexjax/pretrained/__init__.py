"""Pretrained image and text networks as Flax modules, and folders of images as labelled data."""

from lexjax.pretrained._backbone import load_backbone
from lexjax.pretrained._embed import DEFAULT_IMAGE_ENCODER, Encoder, open_encoder
from lexjax.pretrained._extra import require
from lexjax.pretrained._folders import read_folder
from lexjax.pretrained._images import thumbnail

__all__ = ["load_backbone", "read_folder"]
