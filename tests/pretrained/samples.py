"""The inputs for which the publishers' outputs are recorded."""

import numpy as np
from PIL import Image

TEXTS = [
    "my bike has a flat tyre",
    "  Où est la GARE, s'il vous plaît?\n",
    "",
    "自転車 🚲 42",
    "the quick brown fox jumps over the lazy dog, " * 60,  # Longer than any encoder takes.
]
REAL = [
    "facebook/dinov2-small",
    "facebook/dinov2-base",
    "google/vit-base-patch16-224",
    "microsoft/resnet-50",
    "timm/resnet18.a1_in1k",
    "intfloat/e5-small-v2",
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-MiniLM-L12-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]


def images():
    """Waves of colour: one small and square, one wide, one tall."""
    pictures = []
    for height, width in [(20, 20), (301, 450), (97, 40)]:
        y, x, channel = np.ogrid[:height, :width, 1:4]
        waves = np.sin(x * channel * 9 / width + (y * 4 / height) ** 2 + channel + height)
        pictures.append(Image.fromarray(np.round(127.5 + 127.5 * waves).astype(np.uint8)))
    return pictures
